/** Runs one loop in four methods, whose costs are in the ratio 8 : 4 : 2 : 1. */
public class KnownCosts {
    static final class Generator {
        static int callCount;
        long state = 1;

        long advance(int count) {
            long value = state;
            for (int index = 0; index < count; index++) {
                value = (value ^ value >>> 29) * 0x9e3779b97f4a7c15L + index;
            }
            callCount++;
            return state = value;
        }
    }

    static final int UNIT = 1000;

    static long costEight(Generator generator, int count) { return generator.advance(count); }
    static long costFour(Generator generator, int count) { return generator.advance(count); }
    static long costTwo(Generator generator, int count) { return generator.advance(count); }
    static long costOne(Generator generator, int count) { return generator.advance(count); }

    public static void main(String[] args) {
        Generator generator = new Generator();
        for (int index = 0; index < 20_000; index++) {
            costEight(generator, 8);
            costFour(generator, 8);
            costTwo(generator, 8);
            costOne(generator, 8);
        }
        long start = System.nanoTime();
        for (int round = Integer.parseInt(args[0]); round > 0; round--) {
            costEight(generator, 8 * UNIT);
            costFour(generator, 4 * UNIT);
            costTwo(generator, 2 * UNIT);
            costOne(generator, UNIT);
        }
        System.out.println((System.nanoTime() - start) / 1_000_000 + " ms");
    }
}
