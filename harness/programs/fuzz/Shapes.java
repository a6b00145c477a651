import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import sun.misc.Unsafe;

/** Correctly compiled methods for the tests of {@code fuzz}. Each ends up with C2 code. */
public class Shapes {
    /** Methods over numbers and arrays, whose instructions a test mutates. */
    static class Numeric {
        static int mix(int x, int y) {
            int hash = x * 31 + (y >>> 3);
            return (hash ^ hash << 7) + 12345;
        }

        static int clamp(int x, int low) {
            return x < low ? low : x > 1000 ? 1000 - low : x + 3;
        }

        static long divide(long x, int y) {
            return x / 10 + y % 7 + (x >> 33 & 0xff0);
        }

        static int classify(int x, int y) {
            return switch (x & 15) {
                case 0 -> y + 17;
                case 1, 2 -> y << 4;
                case 5 -> y & 0x7070;
                case 9 -> y == 77 ? 1 : 2;
                default -> -y;
            };
        }

        static int sum(int[] values, int bias) {
            int total = 0;
            for (int index = 0; index < values.length; index++) total += values[index] * 3 + bias;
            return total;
        }

        static void shift(int[] source, int[] target) {
            int length = Math.min(source.length, target.length);
            for (int index = 0; index < length; index++) target[index] = (source[index] >> 2) + 9;
        }

        static int search(int[] sorted, int key) {
            int low = 0, high = sorted.length - 1;
            while (low <= high) {
                int middle = low + high >>> 1;
                if (sorted[middle] < key) low = middle + 1;
                else if (sorted[middle] > key) high = middle - 1;
                else return middle;
            }
            return -low - 1;
        }

        static void pack(byte[] bytes, int offset, int value) {
            bytes[offset] = (byte) (value >> 16);
            bytes[offset + 1] = (byte) (value >> 8);
            bytes[offset + 2] = (byte) value;
        }

        static long checksum(byte[] bytes, long seed) {
            for (byte element : bytes) seed = seed * 131 + (element & 0x7f) ^ seed >>> 29;
            return seed;
        }

        static int[] differences(int[] values, int first) {
            int[] result = new int[values.length];
            for (int index = 0; index < values.length; index++) {
                result[index] = values[index] - first;
                first = values[index];
            }
            return result;
        }
    }

    static class Node {
        int weight;
        Node next;

        Node(int weight, Node next) {
            this.weight = weight;
            this.next = next;
        }

        int getCost() {
            return weight;
        }
    }

    /** It is loaded after the compiler has assumed that no class overrides {@code getCost}. */
    static class FreeNode extends Node {
        FreeNode() {
            super(0, null);
        }

        @Override
        int getCost() {
            return 0;
        }
    }

    record Point(int x, int y) {}

    static final int[] TABLE = new int[16];
    static final Unsafe UNSAFE = findUnsafe();
    static int callCount;
    static Node head;

    static int cost(Node node) {
        return node.getCost() + 1;
    }

    static Node push(int weight) {
        callCount++;
        TABLE[weight & 15] += weight;
        return head = new Node(weight, head == null ? null : head.next);
    }

    static int area(int x, int y) {
        Point point = new Point(x, y);
        return x == 123_456 ? point.x() - point.y() : point.x() * point.y();
    }

    static synchronized int locked(Node node) {
        synchronized (node) {
            return node.weight++;
        }
    }

    static String describe(String name, int count) {
        return new StringBuilder().append(name).append(':').append(count).toString();
    }

    static int find(String text, String pattern, int codePoint) {
        return text.indexOf(pattern) + text.indexOf(codePoint) + text.compareTo(pattern);
    }

    static char last(StringBuilder builder) {
        return builder.append('x').charAt(builder.length() / 2);
    }

    static int count(Map<Integer, Integer> counts, List<Integer> keys) {
        return counts.getOrDefault(keys.get(0), -1);
    }

    static boolean same(byte[] left, byte[] right) {
        return Arrays.equals(left, right);
    }

    static int nanBits(float x, float y) {
        return Float.floatToRawIntBits(Math.max(x, y) * (y + x));
    }

    static double wave(double x) {
        return Math.sin(x) + Math.pow(x, 2);
    }

    static boolean hasMessage(int x, int y) {
        try {
            return x / y > 0;
        } catch (ArithmeticException exception) {
            return exception.getMessage() != null;
        }
    }

    static long peek(byte[] bytes, int offset) {
        return UNSAFE.getLong(bytes, (long) Unsafe.ARRAY_BYTE_BASE_OFFSET + offset);
    }

    static long spin(int count, double scale) {
        long total = 0;
        for (int index = 0; index < count; index++) total += (long) (index * scale) ^ total >> 3;
        return total;
    }

    static Unsafe findUnsafe() {
        try {
            Field field = Unsafe.class.getDeclaredField("theUnsafe");
            field.setAccessible(true);
            return (Unsafe) field.get(null);
        } catch (ReflectiveOperationException exception) {
            throw new IllegalStateException(exception);
        }
    }

    public static void main(String[] args) throws Exception {
        spin(200_000, 1.5);
        int[] numbers = new int[100];
        Arrays.setAll(numbers, index -> 3 * index);
        byte[] bytes = new byte[40];
        Map<Integer, Integer> counts = new HashMap<>(Map.of(1, 2, 300, 4));
        List<Integer> keys = new ArrayList<>(List.of(1));
        for (int round = 0; round < 20_000; round++) {
            Numeric.mix(round, 5);
            Numeric.clamp(round % 2000, 500);
            Numeric.divide(round, round);
            Numeric.classify(round, round % 100);
            Numeric.sum(numbers, round);
            Numeric.shift(numbers, new int[100]);
            Numeric.search(numbers, round % 300);
            Numeric.pack(bytes, round % 30, round);
            Numeric.checksum(bytes, round);
            Numeric.differences(numbers, round);
            cost(push(round));
            area(round, 3);
            locked(head);
            describe("name", round);
            find(round % 2 == 0 ? "a text with several words" : "\u0394 text with several words", "words", 'w');
            last(new StringBuilder(round % 2 == 0 ? "text" : "\u0394t"));
            count(counts, keys);
            same(bytes, bytes.clone());
            nanBits(round, 2);
            wave(round);
            hasMessage(round, round & 1);
            peek(bytes, round & 31);
        }
        Class.forName("Shapes$FreeNode");
    }
}
