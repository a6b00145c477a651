/** Methods that end in every way a replay can, and that need each thing a scenario can give. */
public class Control {
    static final class Link { int value; Link next; }

    static int calls;
    static long seed = 42;
    static final int[] WEIGHTS = {3, 1, 4, 1, 5};

    static long next() { calls++; return seed = seed * 6364136223846793005L + 1442695040888963407L; }

    static int weigh(int i) { return WEIGHTS[i] * 10; }

    static int ratio(int a, int b) { return a / b; }

    static int depth(int n) { return n == 0 ? 0 : 1 + depth(n - 1); }

    static int outer(int[] a, int i) { return inner(a, i) + 1; }

    static int inner(int[] a, int i) { return a[i]; }

    static int cycleLength(Link start) {
        int n = 1;
        for (Link link = start.next; link != start; link = link.next) n++;
        return n;
    }

    static double scaled(int x) { return factor() * x; }

    static double factor() { return 1.5; }

    static long spin(int n) {
        long sum = 0;
        for (int i = 0; i < n; i++) sum += i ^ (sum >> 3);
        return sum;
    }

    public static void main(String[] args) {
        Link a = new Link(), b = new Link();
        a.next = b;
        b.next = a;
        long sink = spin(300_000);
        for (int i = 0; i < 7000; i++) {
            sink += next() + weigh(i % 5) + ratio(i, 1 + (i & 3)) + depth(i & 3) + outer(WEIGHTS, i % 5) + cycleLength(a) + (long) scaled(i);
        }
        seed = 42;
        System.err.println(next() + " " + spin(1000) + " " + sink);
    }
}
