/** The base class of generated tests. It warms one up with arguments that depend only on its name. */
abstract class Test {
    /** The number of elements at the end of an array that a generated loop leaves to its offsets. */
    static final int MARGIN = 12;

    private static final int INPUT_COUNT = 16;
    private static final int CALL_COUNT = Integer.getInteger("calls", 320);
    private static final int ARRAY_LENGTH = 96;
    private static final String LATIN1_TEXT = "abcabcabd0123456789abcdefg\u00e9 and more text than one vector holds";

    private long state;

    interface Weighted {
        int getWeight();
    }

    static class Node implements Cloneable {
        int count;
        long total;
        Node next;

        Node() {}

        Node(int count) { this.count = count; }

        Node copy() {
            try {
                return (Node) clone();
            } catch (CloneNotSupportedException exception) {
                throw new AssertionError(exception);
            }
        }

        public int getWeight() { return count; }
    }

    static final class Leaf extends Node implements Weighted {
        byte mark;

        Leaf() {}

        Leaf(int count) { super(count); }

        @Override
        public int getWeight() { return mark + 1; }
    }

    static final class Branch extends Node implements Weighted {
        short mark;

        Branch() {}

        Branch(int count) { super(count); }
    }

    /** Calls the method under test once. */
    abstract void call();

    /** The campaign forbids inlining this method, so {@code value} escapes. */
    static void consume(Object value) {}

    static void consume(int value) {}

    /** Repeats a few inputs, so that the profile is complete before the method is compiled. */
    final void warmUp() {
        int seed = getClass().getName().hashCode();
        for (int index = 0; index < CALL_COUNT; index++) {
            state = seed * 31L + index % INPUT_COUNT;
            try {
                call();
            } catch (RuntimeException expected) {
                // Exceptions are part of the profile.
            }
        }
    }

    /** A value of any magnitude. */
    final long nextLong() {
        state = state * 6364136223846793005L + 1442695040888963407L;
        long bits = (state ^ state >>> 29) * 0xBF58476D1CE4E5B9L;
        return bits >> (bits >>> 20);
    }

    final int nextInt(int bound) {
        nextLong();
        return (int) ((state >>> 33) % bound);
    }

    final boolean nextBoolean() { return nextInt(2) == 0; }

    final double nextDouble() { return (int) nextLong() / 16.0; }

    final String nextString(boolean isLatin1) {
        return LATIN1_TEXT.substring(nextInt(4), 8 + nextInt(40)).concat(isLatin1 ? "a" : "\u20ac");
    }

    final Node nextNode() {
        return switch (nextInt(3)) {
            case 0 -> new Node(nextInt(9));
            case 1 -> new Leaf(nextInt(9));
            default -> new Branch(nextInt(9));
        };
    }

    final Node[] nextNodes() { return new Node[] {nextNode(), null, nextNode(), nextNode(), null, nextNode()}; }

    /** An array of primitives. All have one length, so that a loop over one can index the others. */
    final <A> A next(Class<A> type) {
        Object array = java.lang.reflect.Array.newInstance(type.getComponentType(), ARRAY_LENGTH);
        for (int index = 0; index < ARRAY_LENGTH; index++) {
            long value = nextLong() | 1;
            if (array instanceof int[] elements) elements[index] = (int) value;
            else if (array instanceof long[] elements) elements[index] = value;
            else if (array instanceof byte[] elements) elements[index] = (byte) value;
            else if (array instanceof short[] elements) elements[index] = (short) value;
            else if (array instanceof char[] elements) elements[index] = (char) value;
            else if (array instanceof float[] elements) elements[index] = (int) value / 16f;
            else ((double[]) array)[index] = (int) value / 16.0;
        }
        return type.cast(array);
    }
}
