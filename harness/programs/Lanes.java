// Loops that C2 vectorizes, with polls in them, for the AArch64 corpus.
public class Lanes {
    static int scale(int[] values, int[] output, int factor) {
        int sum = 0;
        for (int index = 0; index < values.length; index++) {
            output[index] = values[index] * factor;
            sum += output[index];
        }
        return sum;
    }

    static byte[] widenAndCopy(byte[] bytes, long[] output, int length) {
        for (int index = 0; index < bytes.length; index++) output[index] = bytes[index] + 1;
        return java.util.Arrays.copyOf(bytes, length);
    }

    public static void main(String[] args) {
        for (int round = 0; round < 6000; round++) {
            scale(new int[300], new int[300], round);
            widenAndCopy(new byte[300], new long[300], round & 31);
        }
    }
}
