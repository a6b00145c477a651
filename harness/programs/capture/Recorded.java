import java.util.*;

/**
 * Has one method for each way in which a recorded call starts or ends. Its argument selects a group
 * of them. Under -Xcomp with CompileOnly, the first call of each is one of compiled code.
 */
public class Recorded {
    static class Node {
        int value;
        Node next;
        Node(int value, Node next) { this.value = value; this.next = next; }
    }

    static class Unloaded { static long square(int number) { return (long) number * number; } }
    static class UnloadedException extends RuntimeException {}
    static class Shape { int getSides() { return 0; } }
    static class Square extends Shape { int getSides() { return 4; } }

    static final ThreadLocal<int[]> DEPTH = ThreadLocal.withInitial(() -> new int[1]);
    static Map<String, Integer> prices = new HashMap<>();
    static int counter;
    static byte[] garbage;
    static volatile long ticks;

    static String testConcat(String text, int number) { return text + number; }

    static double testManyArguments(int a, long b, float c, double d, byte e, char f, short g, boolean h, int[] i, int j) {
        return a + b * c - d + e * f + g + (h ? i[0] : j);
    }

    static int testStatic(String name) { return prices.get(name) + ++counter; }

    static Node testMutation(Node node) {
        node.value++;
        return new Node(node.value, node);
    }

    static int testThrow(int number) { throw new IllegalStateException("number " + number); }

    static int testRecursion(int depth) { return depth == 0 ? 0 : testRecursion(depth - 1) + depth; }

    static String testThread() { return Thread.currentThread().getName() + ++DEPTH.get()[0]; }

    static int testOldHash(Object object) { return System.identityHashCode(object); }

    /** Allocates more than a small young generation holds. */
    static int[] testCollection(Node node, int count) {
        int[] result = { node.value, count };
        for (int i = 0; i < count; i++) garbage = new byte[100_000];
        garbage = null;
        return result;
    }

    static long testDeoptimizedReturn(int number) {
        long first = number + 1, second = first + 1;
        return Unloaded.square(number) + first * second;
    }

    static int testDeoptimizedThrow(int number) { throw new UnloadedException(); }

    /** Its callee loads a subclass, which invalidates this code. */
    static int testInvalidatedCaller(Shape shape) { return shape.getSides() + testLoading().getSides(); }

    static Shape testLoading() { return Factory.create(); }

    static class Factory {
        static Shape create() {
            try {
                return (Shape) Class.forName("Recorded$Square").getDeclaredConstructor().newInstance();
            } catch (ReflectiveOperationException e) {
                throw new AssertionError(e);
            }
        }
    }

    static int testNewHash() { return System.identityHashCode(new Object()); }

    static long testClock() { return System.nanoTime(); }

    static boolean testCallerLock(Object lock) { return Thread.holdsLock(lock); }

    static long testRace() { return ticks; }

    static int testLargeArray(int[] numbers) { return numbers[numbers.length - 1]; }

    /** Is never compiled, and prints each result. */
    static void callExactMethods(int round, Node node) {
        prices.put("pen", 10 * round);
        System.out.println(testConcat("x", round));
        System.out.println(testManyArguments(round, -round, 0.5f, 1.25, (byte) -3, 'c', (short) -9, round % 2 == 0, new int[] { round }, 7));
        System.out.println(testStatic("pen"));
        System.out.println(testMutation(node).value);
        try { testThrow(round); } catch (IllegalStateException e) { System.out.println(e.getMessage()); }
        System.out.println(testRecursion(round + 2));
        System.out.println(testThread());
        System.out.println(testOldHash(node) == System.identityHashCode(node));
        System.out.println(testCollection(node, 100)[0]);
    }

    /** Without entry barriers, one method at a time has a breakpoint, for about 2 ms of CPU time. */
    static final int ROUND_COUNT = 30;

    public static void main(String[] arguments) throws Exception {
        Node node = new Node(0, null);
        System.identityHashCode(node);
        switch (arguments[0]) {
            case "exact":
                for (int round = 0; round < ROUND_COUNT; round++) callExactMethods(round, node);
                break;
            case "deoptimized":
                System.out.println(testDeoptimizedReturn(5));
                try { testDeoptimizedThrow(5); } catch (RuntimeException e) { System.out.println(e); }
                System.out.println(testInvalidatedCaller(new Shape()));
                break;
            case "uncertain":
                testNewHash();
                testClock();
                Object lock = new Object();
                synchronized (lock) { testCallerLock(lock); }
                testLargeArray(new int[100_000]);
                Thread thread = new Thread(() -> { while (true) ticks++; });
                thread.setDaemon(true);
                thread.start();
                while (ticks == 0) Thread.yield();
                testRace();
                break;
            default:
                System.out.println(testConcat("x", 0));
                System.in.read();
                for (int round = 0; round < ROUND_COUNT; round++) callExactMethods(round, node);
                System.out.println("done");
        }
    }
}
