/** Makes both compilers call as many runtime routines as they can. Compiles on JDK 8. */
public class SlowPaths {
    static Object sink;

    static long divide(long a, int b) {
        return a / b + a % b;
    }

    static int[][] grid(int n) {
        return new int[2][n & 3];
    }

    static synchronized int cast(Object[] items, Object item, int index) {
        items[0] = item;
        return ((CharSequence) items[index]).length();
    }

    static Object[] copy(Object[] items, int length) {
        Object[] copy = new Object[length];
        System.arraycopy(items, 0, copy, 0, length);
        sink = new StringBuilder();
        sink = new byte[length];
        return copy;
    }

    static int rethrow(int value) {
        if (value % 100 == 0) {
            throw new IllegalStateException();
        }
        return value;
    }

    public static void main(String[] args) {
        Object[] items = new String[] {"a", "b"};
        for (int i = 1; i < 30_000; i++) {
            divide(i, i);
            sink = grid(i);
            cast(items, "c", i & 1);
            sink = copy(items, i & 1);
            try {
                rethrow(i);
            } catch (IllegalStateException expected) {
                sink = expected;
            }
        }
    }
}
