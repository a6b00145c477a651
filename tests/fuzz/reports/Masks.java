/** JDK 25.0.2 folds {@code Integer.compress(MIN_VALUE, mask)} to a wrong constant, and JDK 26 does not. */
public class Masks {
    static int offset;

    private int mask;
    private Masks next;

    static int compress(int mask) {
        return Integer.compress(Integer.MIN_VALUE, mask);
    }

    /** Its wrong result is a store, and depends on a field and a static field. */
    private void store(int[] output) {
        output[0] = Integer.compress(Integer.MIN_VALUE, next.mask + offset);
    }

    static int add(int left, int right) {
        return left + right;
    }

    public static void main(String[] args) {
        Masks masks = new Masks();
        masks.next = masks;
        masks.mask = -1;
        for (int index = 0; index < 20_000; index++) {
            add(compress(-1), index);
            masks.store(new int[1]);
        }
    }
}
