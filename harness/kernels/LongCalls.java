import java.util.Random;

/** Calls of over a billion instructions each, for the cost of counting. */
public final class LongCalls {
    static int repeatSieve(int limit, int count) {
        int sum = 0;
        for (int round = 0; round < count; round++) sum += Loops.countPrimes(limit + round % 2);
        return sum;
    }

    static int computeFibonacci(int index) {
        return Loops.computeFibonacci(index);
    }

    static int countQueens(int size) {
        return Loops.countQueens((1 << size) - 1, 0, 0, 0);
    }

    static long countCollatzSteps(int limit) {
        return Loops.countCollatzSteps(limit);
    }

    static int countMandelbrotSteps(int size) {
        return Loops.countMandelbrotSteps(size);
    }

    static int repeatBitCount(int[] values, int count) {
        int sum = 0;
        for (int round = 0; round < count; round++) sum += Loops.countBits(values);
        return sum;
    }

    static int repeatStackMachine(byte[] code, int count) {
        int sum = 0;
        for (int round = 0; round < count; round++) sum += Loops.runStackMachine(code);
        return sum;
    }

    public static void main(String[] args) throws Exception {
        Random random = new Random(3);
        int[] ints = random.ints(1000).toArray(), fewInts = {5, 0, 77, -1};
        byte[] bytes = new byte[1000], fewBytes = {0, 1, 2, 3, 4, 5, 6, 7, 0, 3};
        random.nextBytes(bytes);
        for (int round = 0; round < 30_000; round++) {
            repeatSieve(50, 3);
            computeFibonacci(5);
            countQueens(4);
            countCollatzSteps(5);
            countMandelbrotSteps(4);
            repeatBitCount(fewInts, 3);
            repeatStackMachine(fewBytes, 3);
        }
        Suite suite = new Suite();
        suite.add("repeatSieve", count -> { while (count-- > 0) repeatSieve(200_000, 300); }, 200_000, 300);
        suite.add("computeFibonacci", count -> { while (count-- > 0) computeFibonacci(40); }, 40);
        suite.add("countQueens", count -> { while (count-- > 0) countQueens(14); }, 14);
        suite.add("countCollatzSteps", count -> { while (count-- > 0) countCollatzSteps(800_000); }, 800_000);
        suite.add("countMandelbrotSteps", count -> { while (count-- > 0) countMandelbrotSteps(2000); }, 2000);
        suite.add("repeatBitCount", count -> { while (count-- > 0) repeatBitCount(ints, 15_000); }, ints, 15_000);
        suite.add("repeatStackMachine", count -> { while (count-- > 0) repeatStackMachine(bytes, 70_000); }, bytes, 70_000);
        suite.run(args[0]);
    }
}
