/** C2 hoists the addresses of two array elements out of a loop, so they cross a call as derived pointers. */
public class Derived {
    static int count;

    static void pause() {
        count++;
    }

    static void store(Object[] first, Object[] second, int index, Object value, int repeats) {
        for (int i = 0; i < repeats; i++) {
            first[index] = value;
            pause();
            second[index] = value;
        }
    }

    public static void main(String[] args) {
        for (int i = 0; i < 20_000; i++) {
            store(new Object[4], new Object[4], i & 3, args, 10);
        }
    }
}
