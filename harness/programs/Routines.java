import java.math.BigInteger;
import java.util.Arrays;
import java.util.concurrent.locks.ReentrantLock;
import jdk.incubator.vector.IntVector;
import jdk.incubator.vector.VectorMask;

// Methods whose compiled code uses the VM's thread, its C++ routines or its vector boxes. Prints the
// method, argument and result of each call.
public class Routines {
    static final ReentrantLock LOCK = new ReentrantLock();
    static final ThreadLocal<int[]> LOCAL = ThreadLocal.withInitial(() -> new int[] {41});
    static final BigInteger MODULUS = BigInteger.ONE.shiftLeft(256).subtract(BigInteger.valueOf(189));

    static long useThread(int value) {
        LOCK.lock();
        try {
            return LOCAL.get()[0] + value + LOCK.getHoldCount();
        } finally {
            LOCK.unlock();
        }
    }

    static long readClock(int value) {
        long start = System.nanoTime();
        return (System.nanoTime() - start >>> 63) + value;
    }

    static long sortNumbers(int length) {
        int[] integers = new int[length];
        float[] floats = new float[length];
        for (int index = 0, state = 1; index < length; index++) {
            state = state * 1103515245 + 12345;
            integers[index] = state >> 24;
            floats[index] = (state >> 8) / 7.0f;
        }
        Arrays.sort(integers);
        Arrays.sort(floats);
        return 31L * Arrays.hashCode(integers) + Arrays.hashCode(floats);
    }

    static long raisePower(int value) {
        BigInteger base = MODULUS.subtract(BigInteger.valueOf(value));
        return base.modPow(BigInteger.valueOf(0x7654321fedcbaL), MODULUS).hashCode();
    }

    static long unboxVectors(int value) {
        IntVector vector = IntVector.fromArray(IntVector.SPECIES_128, new int[] {1, 2, 3, 4}, 0).mul(value);
        VectorMask<Integer> mask = vector.lt(-12);
        return value < 0 ? 100 * vector.lane(3) + 10 * vector.lane(0) + mask.toLong() : value;
    }

    public static void main(String[] args) {
        for (int round = 0; round < 3000; round++) {
            useThread(round);
            readClock(round);
            sortNumbers(200);
            raisePower(7);
            unboxVectors(round);
        }
        System.out.println("useThread 3 " + useThread(3));
        System.out.println("readClock 3 " + readClock(3));
        System.out.println("sortNumbers 200 " + sortNumbers(200));
        System.out.println("raisePower 7 " + raisePower(7));
        if (args.length > 0) System.out.println("unboxVectors -5 " + unboxVectors(-5));
    }
}
