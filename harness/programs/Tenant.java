import java.io.File;
import java.util.HashMap;
import java.util.Map;

/**
 * Compiles methods that use statics, handlers and removed objects, then ends as its argument says.
 * Run it with -Xbatch. It is written for JDK 8 and later.
 */
public class Tenant {
    static final int[] TABLE = {11, 22, 33, 44};
    static final Map<String, String> NAMES = new HashMap<>();
    static long counter = 0x1122334455667788L;
    static String password = new StringBuilder("retnuh").reverse().append(2).toString();
    static Link chain = new Link(0x7a7a0001, new Link(0x7a7a0002, new Link(0x7a7a0003, new Link(0x7a7a0004, null))));
    static byte[] large = new byte[100_000];
    static Object litter;

    static final class Link {
        final int value;
        final Link next;

        Link(int value, Link next) {
            this.value = value;
            this.next = next;
        }
    }

    static long usesStatics(int index) {
        return counter + TABLE[index & 3] + chain.value + large.length;
    }

    static int parse(String text) {
        try {
            return Integer.parseInt(text);
        } catch (NumberFormatException e) {
            return -1;
        } catch (RuntimeException e) {
            return -2;
        }
    }

    /** C2 removes the link and its lock, and must describe both where the branch is never taken. */
    static int removed(int value, long wide) {
        Link link = new Link(value, null);
        double constant = 2.5;
        synchronized (link) {
            if (value < 0) {
                return link.value + (int) (wide * constant);
            }
        }
        return link.value;
    }

    static String greet(String key) {
        String name = NAMES.get(key);
        return name == null ? "nobody \u20ac" : name;
    }

    static int size(int[] values) {
        return values.length;
    }

    static int size(String text) {
        return parse(text) + text.length();
    }

    public static void main(String[] arguments) throws Exception {
        NAMES.put("key", "somebody");
        for (int round = 0; round < 30_000; round++) {
            usesStatics(round);
            // Too rare for C2, whose handlers test the class themselves.
            if (round % 30 == 0) {
                size(round % 900 == 0 ? "x" : "12");
            }
            size(TABLE);
            removed(round, round);
            greet(round % 2 == 0 ? "key" : "other");
        }
        // Moves the constants, which some collectors then leave stale in the code.
        for (int round = 0; round < 2000; round++) {
            litter = new byte[20_000];
        }
        System.gc();
        System.out.println("ready");
        switch (arguments.length == 0 ? "" : arguments[0]) {
            case "echo":
                for (int read; (read = System.in.read()) >= 0; System.out.flush()) {
                    System.out.write(read);
                }
                break;
            case "exit":
                System.exit(7);
                break;
            case "crash":
                java.lang.reflect.Field field = Class.forName("sun.misc.Unsafe").getDeclaredField("theUnsafe");
                field.setAccessible(true);
                field.getType().getMethod("putAddress", long.class, long.class).invoke(field.get(null), 0L, 0L);
                break;
            case "fork":
                String java = new File(System.getProperty("java.home"), "bin/java").getPath();
                new ProcessBuilder(java, "-Xbatch", "-cp", System.getProperty("java.class.path"), "Tenant")
                        .inheritIO().start().waitFor();
                break;
            default:
        }
    }
}
