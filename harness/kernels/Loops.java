import java.util.Random;

/** Thirty kernels for the emulator and for counting. Each gives the same result however often it runs. */
public final class Loops {
    static int countPrimes(int limit) {
        boolean[] isComposite = new boolean[limit];
        int count = 0;
        for (int number = 2; number < limit; number++) {
            if (isComposite[number]) continue;
            count++;
            for (int multiple = 2 * number; multiple < limit; multiple += number) isComposite[multiple] = true;
        }
        return count;
    }

    static int computeFibonacci(int index) {
        return index < 2 ? index : computeFibonacci(index - 1) + computeFibonacci(index - 2);
    }

    static int computeAckermann(int first, int second) {
        if (first == 0) return second + 1;
        return computeAckermann(first - 1, second == 0 ? 1 : computeAckermann(first, second - 1));
    }

    static int countQueens(int full, int columns, int left, int right) {
        if (columns == full) return 1;
        int count = 0;
        for (int free = full & ~(columns | left | right); free != 0; free &= free - 1) {
            int bit = free & -free;
            count += countQueens(full, columns | bit, (left | bit) << 1, (right | bit) >> 1);
        }
        return count;
    }

    static long countCollatzSteps(int limit) {
        long count = 0;
        for (int start = 1; start < limit; start++) {
            for (long value = start; value != 1; count++) value = (value & 1) == 0 ? value >> 1 : 3 * value + 1;
        }
        return count;
    }

    static long sumDivisors(int[] values) {
        long sum = 0;
        for (int index = 1; index < values.length; index++) {
            int first = values[index - 1], second = values[index];
            while (second != 0) {
                int remainder = first % second;
                first = second;
                second = remainder;
            }
            sum += first;
        }
        return sum;
    }

    static int sortByInsertion(int[] values, int length) {
        int[] sorted = new int[length];
        for (int index = 0; index < length; index++) {
            int slot = index;
            for (; slot > 0 && sorted[slot - 1] > values[index]; slot--) sorted[slot] = sorted[slot - 1];
            sorted[slot] = values[index];
        }
        return sorted[length / 2];
    }

    static int buildHeap(int[] values) {
        int[] heap = new int[values.length];
        for (int index = 0; index < values.length; index++) {
            int slot = index;
            for (; slot > 0 && heap[(slot - 1) / 2] > values[index]; slot = (slot - 1) / 2) heap[slot] = heap[(slot - 1) / 2];
            heap[slot] = values[index];
        }
        return heap[0];
    }

    static int countBytes(byte[] bytes) {
        int[] counts = new int[256];
        for (byte value : bytes) counts[value & 0xff]++;
        return counts[7];
    }

    static int encodeRuns(byte[] bytes) {
        byte[] output = new byte[2 * bytes.length];
        int length = 0;
        for (int start = 0, end; start < bytes.length; start = end) {
            for (end = start + 1; end < bytes.length && (bytes[end] & 1) == (bytes[start] & 1); ) end++;
            output[length++] = (byte) (end - start);
            output[length++] = bytes[start];
        }
        return length;
    }

    static int encodeVarints(int[] values) {
        byte[] output = new byte[5 * values.length];
        int length = 0;
        for (int value : values) {
            for (value >>>= value & 15; value >= 128; value >>>= 7) output[length++] = (byte) (value | 128);
            output[length++] = (byte) value;
        }
        return length;
    }

    static int computeCrc(byte[] bytes) {
        int crc = -1;
        for (byte value : bytes) {
            crc ^= value & 0xff;
            for (int bit = 0; bit < 8; bit++) crc = crc >>> 1 ^ -(crc & 1) & 0xedb88320;
        }
        return crc;
    }

    static int computeAdler(byte[] bytes) {
        int low = 1, high = 0;
        for (byte value : bytes) {
            low = (low + (value & 0xff)) % 65521;
            high = (high + low) % 65521;
        }
        return high << 16 | low;
    }

    static int computeEditDistance(byte[] bytes, int length) {
        int[] row = new int[length + 1];
        for (int first = 0; first < length; first++) {
            int diagonal = row[0]++;
            for (int second = 0; second < length; second++) {
                int replaced = diagonal + ((bytes[first] & 3) == (bytes[length + second] & 3) ? 0 : 1);
                diagonal = row[second + 1];
                row[second + 1] = Math.min(replaced, Math.min(row[second], diagonal) + 1);
            }
        }
        return row[length];
    }

    static int solveKnapsack(int[] values, int capacity) {
        int[] best = new int[capacity + 1];
        for (int item = 0; item < 40; item++) {
            int weight = values[item] % 50 + 1;
            for (int used = capacity; used >= weight; used--) best[used] = Math.max(best[used], best[used - weight] + values[item + 40] % 99);
        }
        return best[capacity];
    }

    static int findMatches(byte[] bytes) {
        int count = 0;
        for (int start = 0; start < bytes.length - 8; start++) {
            int length = 0;
            while (length < 8 && (bytes[start + length] & 1) == (bytes[length] & 1)) length++;
            count += length;
        }
        return count;
    }

    static int runStackMachine(byte[] code) {
        int[] stack = new int[16];
        int top = 0;
        for (byte opcode : code) {
            switch (opcode & 7) {
                case 0 -> stack[++top & 15] = opcode;
                case 1 -> stack[top & 15] += stack[--top & 15];
                case 2 -> stack[top & 15] *= 3;
                case 3 -> stack[top & 15] ^= top;
                case 4 -> top--;
                case 5 -> stack[top & 15] >>= 1;
                case 6 -> stack[top & 15] = -stack[top & 15];
                default -> top += 2;
            }
        }
        return stack[0];
    }

    static int fillHashTable(int[] values) {
        int[] table = new int[2 * values.length];
        int probeCount = 0;
        for (int value : values) {
            int slot = value & table.length - 1;
            for (; table[slot] != 0; slot = slot + 1 & table.length - 1) probeCount++;
            table[slot] = value;
        }
        return probeCount;
    }

    static int countComponents(int[] values) {
        int[] parents = new int[values.length];
        int count = values.length;
        for (int value : values) {
            int first = value & values.length - 1, second = value >> 14 & values.length - 1;
            while (parents[first] != 0) first = parents[first] - 1;
            while (parents[second] != 0) second = parents[second] - 1;
            if (first != second) {
                parents[Math.min(first, second)] = Math.max(first, second) + 1;
                count--;
            }
        }
        return count;
    }

    static int chaseIndexes(int[] values, int count) {
        int index = 0;
        for (int step = 0; step < count; step++) index = values[index] + step & values.length - 1;
        return index;
    }

    static int countBits(int[] values) {
        int count = 0;
        for (int value : values) {
            for (; value != 0; value &= value - 1) count++;
        }
        return count;
    }

    static long sumDigits(int[] values) {
        long sum = 0;
        for (int value : values) {
            for (; value != 0; value /= 10) sum += value % 10;
        }
        return sum;
    }

    static long raisePowers(int[] values, int count) {
        long sum = 0;
        for (int index = 0; index < count; index++) {
            long power = 1, base = values[index];
            for (int exponent = values[index + 1]; exponent != 0; exponent >>= 1, base = base * base % 1_000_000_007) {
                if ((exponent & 1) != 0) power = power * base % 1_000_000_007;
            }
            sum += power;
        }
        return sum;
    }

    static int stepAutomaton(byte[] cells) {
        byte[] next = new byte[cells.length];
        for (int index = 1; index < cells.length - 1; index++) {
            next[index] = (byte) (110 >> ((cells[index - 1] & 1) << 2 | (cells[index] & 1) << 1 | cells[index + 1] & 1) & 1);
        }
        return next[9];
    }

    static int transposeMatrix(int[] values, int size) {
        int[] transposed = new int[size * size];
        for (int row = 0; row < size; row++) {
            for (int column = 0; column < size; column++) transposed[column * size + row] = values[row * size + column];
        }
        return transposed[5];
    }

    static double multiplyMatrices(double[] values, int size) {
        double trace = 0;
        for (int row = 0; row < size; row++) {
            for (int column = 0; column < size; column++) {
                double sum = 0;
                for (int index = 0; index < size; index++) sum += values[row * size + index] * values[index * size + column];
                trace += sum;
            }
        }
        return trace;
    }

    static int countMandelbrotSteps(int size) {
        int count = 0;
        for (int point = 0; point < size * size; point++) {
            double real = 0, imaginary = 0, x = 3.0 * (point % size) / size - 2, y = 2.0 * (point / size) / size - 1;
            for (int step = 0; step < 50 && real * real + imaginary * imaginary < 4; step++, count++) {
                double next = real * real - imaginary * imaginary + x;
                imaginary = 2 * real * imaginary + y;
                real = next;
            }
        }
        return count;
    }

    static double evaluatePolynomial(double[] coefficients, double x) {
        double value = 0;
        for (double coefficient : coefficients) value = value * x + coefficient;
        return value;
    }

    static double smoothValues(double[] values) {
        double[] smoothed = new double[values.length];
        for (int index = 1; index < values.length - 1; index++) smoothed[index] = (values[index - 1] + values[index] + values[index + 1]) / 3;
        return smoothed[9];
    }

    static final class Node {
        int key;
        Node left, right;
    }

    static int buildSearchTree(int[] keys) {
        Node root = new Node();
        int depthSum = 0;
        for (int key : keys) {
            Node parent = root, added = new Node();
            added.key = key;
            for (Node child; (child = key < parent.key ? parent.left : parent.right) != null; parent = child) depthSum++;
            if (key < parent.key) parent.left = added;
            else parent.right = added;
        }
        return depthSum;
    }

    public static void main(String[] args) throws Exception {
        Random random = new Random(1);
        int[] ints = random.ints(4096, 1, Integer.MAX_VALUE).toArray();
        double[] doubles = random.doubles(4096).toArray();
        byte[] bytes = new byte[16384];
        random.nextBytes(bytes);
        Suite suite = new Suite();
        suite.add("countPrimes", count -> { while (count-- > 0) countPrimes(50000); }, 50000);
        suite.add("computeFibonacci", count -> { while (count-- > 0) computeFibonacci(20); }, 20);
        suite.add("computeAckermann", count -> { while (count-- > 0) computeAckermann(2, 100); }, 2, 100);
        suite.add("countQueens", count -> { while (count-- > 0) countQueens(255, 0, 0, 0); }, 255, 0, 0, 0);
        suite.add("countCollatzSteps", count -> { while (count-- > 0) countCollatzSteps(500); }, 500);
        suite.add("sumDivisors", count -> { while (count-- > 0) sumDivisors(ints); }, ints);
        suite.add("sortByInsertion", count -> { while (count-- > 0) sortByInsertion(ints, 500); }, ints, 500);
        suite.add("buildHeap", count -> { while (count-- > 0) buildHeap(ints); }, ints);
        suite.add("countBytes", count -> { while (count-- > 0) countBytes(bytes); }, bytes);
        suite.add("encodeRuns", count -> { while (count-- > 0) encodeRuns(bytes); }, bytes);
        suite.add("encodeVarints", count -> { while (count-- > 0) encodeVarints(ints); }, ints);
        suite.add("computeCrc", count -> { while (count-- > 0) computeCrc(bytes); }, bytes);
        suite.add("computeAdler", count -> { while (count-- > 0) computeAdler(bytes); }, bytes);
        suite.add("computeEditDistance", count -> { while (count-- > 0) computeEditDistance(bytes, 150); }, bytes, 150);
        suite.add("solveKnapsack", count -> { while (count-- > 0) solveKnapsack(ints, 1000); }, ints, 1000);
        suite.add("findMatches", count -> { while (count-- > 0) findMatches(bytes); }, bytes);
        suite.add("runStackMachine", count -> { while (count-- > 0) runStackMachine(bytes); }, bytes);
        suite.add("fillHashTable", count -> { while (count-- > 0) fillHashTable(ints); }, ints);
        suite.add("countComponents", count -> { while (count-- > 0) countComponents(ints); }, ints);
        suite.add("chaseIndexes", count -> { while (count-- > 0) chaseIndexes(ints, 20000); }, ints, 20000);
        suite.add("countBits", count -> { while (count-- > 0) countBits(ints); }, ints);
        suite.add("sumDigits", count -> { while (count-- > 0) sumDigits(ints); }, ints);
        suite.add("raisePowers", count -> { while (count-- > 0) raisePowers(ints, 300); }, ints, 300);
        suite.add("stepAutomaton", count -> { while (count-- > 0) stepAutomaton(bytes); }, bytes);
        suite.add("transposeMatrix", count -> { while (count-- > 0) transposeMatrix(ints, 64); }, ints, 64);
        suite.add("multiplyMatrices", count -> { while (count-- > 0) multiplyMatrices(doubles, 32); }, doubles, 32);
        suite.add("countMandelbrotSteps", count -> { while (count-- > 0) countMandelbrotSteps(40); }, 40);
        suite.add("evaluatePolynomial", count -> { while (count-- > 0) evaluatePolynomial(doubles, 0.5); }, doubles, 0.5);
        suite.add("smoothValues", count -> { while (count-- > 0) smoothValues(doubles); }, doubles);
        suite.add("buildSearchTree", count -> { while (count-- > 0) buildSearchTree(ints); }, ints);
        suite.run(args[0]);
    }
}
