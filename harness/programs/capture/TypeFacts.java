import java.lang.invoke.*;
import java.net.*;
import java.util.function.IntSupplier;

/** Has one method for each kind of fact that a type proof takes from bytecode or dependencies. */
public class TypeFacts {
    abstract static class Shape { abstract int getArea(); }
    static class Square extends Shape { int side = 3; int getArea() { return side * side; } }
    static class Unresolved { static long[] table; String name; }
    static class OnlyInStatic { Object payload; }
    static final class Twice { int value; }

    static OnlyInStatic onlyInStatic = new OnlyInStatic();
    static MethodHandle handle;
    static Class<?> secondTwice;

    static int callUniqueMethod(Shape shape) { return shape.getArea(); }

    static String callHandle(long value) throws Throwable { return (String) handle.invokeExact(value); }

    static Object skipUnresolved(int selector, Unresolved object, double value) throws Throwable {
        switch (selector) {
            case 1: return object.name;
            case 2: return Unresolved.table;
            case 3: return new Unresolved[2];
            case 4: return (IntSupplier) () -> (int) value;
            case 5: return (Integer) handle.invokeExact(value, "text");
            default: return null;
        }
    }

    static synchronized long loop(int count, String[] names) {
        long sum = 0;
        Object either = count > 0 ? names[0] : new int[1];
        Object absent = null;
        float scale = 2;
        synchronized (names) {
            for (int i = 0; i < count; i++) {
                Square inner = new Square();
                try { sum += inner.getArea() / (i + 1); } catch (ArithmeticException e) { either = e; }
            }
        }
        return either == absent ? 0 : (long) (sum * scale);
    }

    public static void main(String[] arguments) throws Throwable {
        handle = MethodHandles.lookup().findStatic(Long.class, "toString", MethodType.methodType(String.class, long.class));
        URL[] path = { TypeFacts.class.getProtectionDomain().getCodeSource().getLocation() };
        secondTwice = new URLClassLoader(path, null).loadClass(Twice.class.getName());
        Shape shape = new Square();
        for (int i = 0; i < 20_000; i++) {
            callUniqueMethod(shape);
            callHandle(i);
            skipUnresolved(0, null, 0);
        }
        loop(300_000, new String[] { "name" });
    }
}
