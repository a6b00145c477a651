import java.util.ArrayList;
import java.util.List;

// Methods whose cold paths leave compiled code. Prints the method, argument and result of each call.
// A negative argument takes a path that the warm-up never does.
public class Transfers {
    static class Base {
        byte tag;
        long total;
    }

    static final class Record extends Base {
        Record self;
        short count;
        double mean;
        int flags;
    }

    static class Shape {
        int countSides() { return 1; }
    }

    static final class Square extends Shape {
        @Override int countSides() { return 4; }
    }

    static final class Late {
        static int offset = 40 + 2;
    }

    static final Object LOCK = new Object();
    static int counter;

    static long inlinedStep(long total, double scale, int value) {
        return value < 0 ? (long) (total * scale) - value : total + value;
    }

    static long nestFrames(int value) {
        return 7L * value + inlinedStep(1L << 40, 0.5 * value, value);
    }

    static long replaceScalars(int value) {
        Record record = new Record();
        long[] pair = {value, 1L << 35};
        record.tag = (byte) value;
        record.total = 1000L * value;
        record.count = -3;
        record.mean = value / 4.0;
        record.flags = 77;
        if (value < 0) {
            record.self = record;
            return record.self.tag + 3 * record.total + 5 * record.count + (long) (8 * record.mean)
                    + 11 * record.flags + pair[0] + pair[1];
        }
        return record.total + pair[0];
    }

    static long holdLocks(int value) {
        synchronized (LOCK) {
            synchronized (new Object()) {
                if (value < 0) counter = value;
            }
        }
        return Thread.holdsLock(LOCK) ? -1 : value + 1;
    }

    static long uncompiled(int value) {
        return value <= 0 ? 1 : 2 + bounce(value - 1);
    }

    static long bounce(int value) {
        int[] kept = {value};
        return uncompiled(value % 50) * 3 + kept[0];
    }

    static int opaqueDivide(int value) {
        return 100 / (value + 1);
    }

    static long catchException(int value) {
        try {
            return opaqueDivide(value);
        } catch (ArithmeticException exception) {
            return -5;
        }
    }

    static Shape opaqueShape(int value) {
        return value < 0 ? new Square() : new Shape();
    }

    // The compiled code assumes that `Shape` has no subclass.
    static long loadSubclass(int value) {
        return opaqueShape(value).countSides() + value;
    }

    static long initializeClass(int value) {
        return value < 0 ? Late.offset : value;
    }

    static long useLibrary(int value) {
        if (value >= 0) return value;
        List<Long> squares = new ArrayList<>();
        for (long index = value; index < 0; index++) squares.add(index * index);
        return squares.toString().hashCode() + (long) (1e9 * Math.sin(value));
    }

    static void callAll(int value, boolean prints) {
        long[] results = {nestFrames(value), replaceScalars(value), holdLocks(value), bounce(Math.abs(value)),
            catchException(value), loadSubclass(value), initializeClass(value), useLibrary(value)};
        if (!prints) return;
        String[] names = {"nestFrames", "replaceScalars", "holdLocks", "bounce",
            "catchException", "loadSubclass", "initializeClass", "useLibrary"};
        for (int index = 0; index < names.length; index++) {
            int argument = names[index].equals("bounce") ? Math.abs(value) : value;
            System.out.println(names[index] + " " + argument + " " + results[index]);
        }
    }

    public static void main(String[] args) {
        if (args.length == 0) {
            for (int round = 0; round < 20000; round++) callAll(round & 3, false);
        }
        for (String argument : args) callAll(Integer.parseInt(argument), true);
    }
}
