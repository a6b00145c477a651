import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;

/** Leaves code in the states that only a live JVM has. Run it with -Xbatch -XX:TieredStopAtLevel=1. */
public class Linking {
    static int count;

    /** Its site for {@code Late}'s mirror is patched while that class is being initialised. */
    static int early(boolean reads) {
        return reads ? Late.seed + count : count;
    }

    static final class Late {
        static int seed = 5;

        static {
            count = early(true);
        }
    }

    /** Compiled before its call is linked, which then goes to a static adapter. */
    static Object relay(MethodHandle handle, Object one, Object other) throws Throwable {
        return handle == null ? one : (Object) handle.invokeExact(one, other);
    }

    static Object second(Object one, Object other) {
        return other;
    }

    public static void main(String[] arguments) throws Throwable {
        MethodHandle handle = MethodHandles.lookup().findStatic(Linking.class, "second", MethodType.genericMethodType(2));
        for (int round = 0; round < 30_000; round++) {
            early(false);
            relay(null, "one", "other");
        }
        relay(handle, "one", "other");
        System.out.println(Late.seed + count);
    }
}
