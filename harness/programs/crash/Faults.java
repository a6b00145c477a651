import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import sun.misc.Unsafe;

/** Crashes the JVM in the way that its argument names. Tests find lines by the comments on them. */
public class Faults {
    static final Unsafe UNSAFE = getUnsafe();
    static final int WARMUP_COUNT = 20_000;
    static final long UNMAPPED_ADDRESS = 0x1dead0000000L;
    /** A heap string that the compilers embed as a constant, and that no report may quote. */
    static final String SECRET = System.getenv("FAULTS_SECRET");
    static Object sink;

    static final class Cell {
        int weight;
        Cell next;
        long address;
    }

    static Unsafe getUnsafe() {
        try {
            Field field = Unsafe.class.getDeclaredField("theUnsafe");
            field.setAccessible(true);
            return (Unsafe) field.get(null);
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    static void callOutOfLine() {}

    static int getWeight(Cell cell) {
        return cell.weight; // reference: fault
    }

    static int testReference(Cell cell) {
        Cell next = cell.next;
        sink = SECRET;
        callOutOfLine();
        return getWeight(next); // reference: caller
    }

    static long testUnsafe(Cell cell) {
        return UNSAFE.getLong(cell.address + 16); // unsafe: caller
    }

    static void testStub(Cell cell, byte[] bytes) {
        UNSAFE.copyMemory(null, cell.address, bytes, Unsafe.ARRAY_BYTE_BASE_OFFSET, 64); // stub: caller
    }

    static int testCollector(Cell cell, boolean collects) {
        Cell next = cell.next;
        collectOutOfLine(collects); // collector: caller
        return next.weight;
    }

    static void collectOutOfLine(boolean collects) {
        if (collects) System.gc();
    }

    static native int recurse(int depth);

    static int testOverflow(int depth) {
        return recurse(depth) + 1; // overflow: caller
    }

    static int testMemory(List<byte[]> arrays, int size) {
        arrays.add(new byte[size]);
        return arrays.size();
    }

    static void corruptNext(Cell cell) throws Exception {
        UNSAFE.putInt(cell, UNSAFE.objectFieldOffset(Cell.class.getDeclaredField("next")), 0x7bad0008);
    }

    /** Starts a thread that stays parked, so that a core file has a second Java stack. */
    static void startBystander() throws InterruptedException {
        CountDownLatch started = new CountDownLatch(1);
        Thread thread = new Thread(new Runnable() {
            public void run() {
                started.countDown();
                while (true) UNSAFE.park(false, 0); // bystander: caller
            }
        }, SECRET);
        thread.setDaemon(true);
        thread.start();
        started.await();
        while (thread.getState() != Thread.State.WAITING) Thread.yield();
    }

    public static void main(String[] args) throws Exception {
        startBystander();
        Thread.currentThread().setName(SECRET);
        Cell cell = new Cell();
        cell.next = new Cell();
        cell.address = UNSAFE.allocateMemory(64);
        byte[] bytes = new byte[64];
        List<byte[]> arrays = new ArrayList<>();
        if (args[0].equals("overflow")) System.load(args[1]);
        for (int count = 0; count <= WARMUP_COUNT; count++) {
            boolean isLast = count == WARMUP_COUNT;
            if (isLast) cell.address = UNMAPPED_ADDRESS;
            if (isLast && args[0].matches("reference|collector")) corruptNext(cell);
            switch (args[0]) {
                case "reference": testReference(cell); break;
                case "unsafe": testUnsafe(cell); break;
                case "stub": testStub(cell, bytes); break;
                case "collector": testCollector(cell, isLast); break;
                case "overflow": testOverflow(isLast ? Integer.MAX_VALUE : 1); break;
                default: testMemory(arrays, isLast ? 900 << 20 : 1);
            }
        }
    }
}
