import java.lang.invoke.*;
import java.util.*;
import java.util.function.*;

/** What the JVM itself does: its exceptions and their messages, dispatch, initialization and linking. */
public class Semantics {
    static Link shared;
    static final int[][] ROWS = {{1, 2}, null};

    static String describeFailure(Supplier<Object> action) {
        try {
            return "value " + action.get();
        } catch (RuntimeException exception) {
            return exception.toString();
        }
    }

    static Link getNull(String text, int[] numbers, StringBuilder builder) { return null; }

    public static String describeNulls(int selector) {
        Link link = new Link();
        long[] longs = null;
        Object lock = null;
        RuntimeException missing = null;
        List<Supplier<Object>> actions = List.of(
                () -> link.next.next, () -> link.next.weight = 2, () -> shared.next, () -> ROWS[1][0], () -> longs[selector & 1] = 3,
                () -> longs.length, () -> getNull("", null, null).toString(), () -> link.names[0].length(), () -> ((String) lock).trim(),
                () -> { synchronized (lock) { return 1; } }, () -> { throw missing; }, () -> { throw new NullPointerException(); },
                () -> (selector > 0 ? link.next : shared).weight, () -> ((Function<String, Integer>) String::length).apply(null),
                () -> link.readNext(null), () -> Objects.requireNonNull(lock, "given"));
        StringBuilder messages = new StringBuilder();
        for (Supplier<Object> action : actions) messages.append(describeFailure(action)).append('\n');
        return messages.toString();
    }

    public static String describeBounds(int[] numbers, int index) {
        return describeFailure(() -> numbers[index]) + describeFailure(() -> new int[index % 100].length)
                + describeFailure(() -> new long[2][index % 5][1].length) + describeFailure(() -> 10L / (index & 1));
    }

    public static String describeCasts(Object value) {
        Object link = new Link();
        Object[] numbers = new Integer[1];
        return describeFailure(() -> ((String) value).length()) + describeFailure(() -> (Link) value)
                + describeFailure(() -> (Runnable) link) + describeFailure(() -> numbers[0] = value) + (value instanceof Object[]);
    }

    public static String describeCopies(Object value, int start, int count) {
        StringJoiner messages = new StringJoiner("\n");
        for (Object target : new Object[] {new int[4], new Object[4], new Integer[4], "text", null}) {
            messages.add(describeFailure(() -> { System.arraycopy(value, start % 3, target, 1, count % 6); return 0; }));
        }
        String[] strings = new String[2];
        return messages + describeFailure(() -> { System.arraycopy(new Object[] {"a", value}, 0, strings, 0, 2); return 0; }) + strings[0];
    }

    public static int recurse(int depth) {
        try {
            return (depth & 3) == 3 ? recurseForever(0) : depth;
        } catch (StackOverflowError error) {
            return -1;
        }
    }

    static int recurseForever(int depth) { return recurseForever(depth + 1) + 1; }

    public static String unwind(int depth) {
        StringBuilder trace = new StringBuilder();
        Object lock = new Object();
        try {
            throwFrom(depth & 7, trace, lock);
        } catch (IllegalStateException | IllegalArgumentException exception) {
            trace.append(exception.getMessage()).append(exception.getSuppressed().length);
        }
        return trace.append(Thread.holdsLock(lock)).toString();
    }

    static void throwFrom(int depth, StringBuilder trace, Object lock) {
        try (Resource resource = new Resource()) {
            synchronized (lock) {
                if (depth > 0) throwFrom(depth - 1, trace, lock);
                throw new IllegalStateException("held " + Thread.holdsLock(lock));
            }
        } finally {
            trace.append(depth);
        }
    }

    public static int selectCase(int key, String text) {
        int dense = switch (key % 5) { case -1 -> 4; case 0 -> 9; case 1 -> 2; case 3 -> 7; default -> 0; };
        int sparse = switch (key) { case Integer.MIN_VALUE -> 10; case 31 -> 20; case 64 -> 30; case Integer.MAX_VALUE -> 40; default -> 50; };
        return dense + sparse + switch (text) { case "a" -> 100; case "reheat" -> 200; default -> 300; };
    }

    public static String dispatch(int selector) {
        Greeter greeter = switch (selector & 3) { case 0 -> new Base(); case 1 -> new Derived(); case 2 -> new Polite() { }; default -> () -> "lambda"; };
        return greeter.greet() + greeter.getName();
    }

    /** Classes that the warm-up may never have loaded. */
    public static String initializeClasses(int selector) {
        return switch (selector & 3) { case 0 -> "none"; case 1 -> LateChild.describe(); case 2 -> new LateChild().name + LateParent.SQUARES[3]; default -> Season.valueOf("FALL").next().name(); };
    }

    public static long useFields(long value) {
        Fields fields = new Fields();
        fields.wide = fields.word = fields.small = fields.tiny = (byte) value;
        fields.letter = (char) value;
        fields.real = fields.single = value;
        fields.flag = value > 0;
        Fields copy = fields.clone();
        return copy.wide++ + copy.word + copy.small + copy.tiny + copy.letter + (long) copy.real + (copy.flag ? 1 : 0) + copy.wide;
    }

    /** C2 replaces the objects by scalars, and the warm-up may never take the branch. */
    public static long escapeRarely(int selector, long value) {
        Fields fields = new Fields();
        fields.wide = value;
        fields.tiny = (byte) selector;
        fields.real = value / 3.0;
        int[] pair = {selector, 7};
        synchronized (fields) {
            if ((selector & 3) == 3) return fields.clone().wide + Arrays.hashCode(pair) + fields.tiny + (long) fields.real;
        }
        return fields.wide + pair[1];
    }

    public static String matchPatterns(Object value, int selector) {
        Object subject = (selector & 1) == 0 ? value : (selector & 2) == 0 ? new Pair(selector, "x") : Season.values()[selector >>> 31];
        return switch (subject) {
            case String text when text.isEmpty() -> "empty";
            case String text -> "text " + text;
            case int[] numbers -> "ints " + numbers.length;
            case Pair(int number, String label) -> label + number;
            case Season season -> switch (season) { case SPRING -> "first"; case Season other -> other.toString(); };
            default -> subject.getClass().getSimpleName();
        };
    }

    public static String useRecord(int number, String label) {
        Pair pair = new Pair(number, label);
        return (number & 1) == 0 ? pair.label() : pair + " " + pair.hashCode() + pair.equals(new Pair(1, label));
    }

    public static String concatenate(int selector, long wide, double real, char letter, String text) {
        return switch (selector & 3) { case 0 -> text + wide; case 1 -> "<" + real + "|" + (int) letter + ">"; case 2 -> text + null + (float) real + true; default -> "\1" + selector + text + wide; };
    }

    public static String invokeHandles(int selector, String text) throws Throwable {
        MethodHandles.Lookup lookup = MethodHandles.lookup();
        if ((selector & 1) == 0) return (String) lookup.findVirtual(String.class, "concat", MethodType.methodType(String.class, String.class)).invokeExact(text, "!");
        MethodHandle maximum = lookup.findStatic(Math.class, "max", MethodType.methodType(long.class, long.class, long.class));
        Object pair = lookup.findConstructor(Pair.class, MethodType.methodType(void.class, int.class, String.class)).invoke(3, text);
        return MethodHandles.insertArguments(maximum, 0, 9L).invoke(selector) + " " + lookup.findGetter(Pair.class, "label", String.class).getClass().isHidden() + ((Pair) pair).label();
    }

    public static long useVarHandles(int selector, long value) throws ReflectiveOperationException {
        if ((selector & 1) == 0) return value;
        VarHandle weight = MethodHandles.lookup().findVarHandle(Link.class, "weight", long.class);
        Link link = new Link();
        weight.compareAndSet(link, 0L, value);
        return (long) weight.getAndAdd(link, 5L) + link.weight;
    }

    public static String reflect(int selector, String text) throws ReflectiveOperationException {
        if ((selector & 1) == 0) return Pair.class.getName() + int[][].class.getTypeName() + Map.Entry.class.getSimpleName() + Derived.class.getSuperclass();
        Object link = Class.forName("Link").getDeclaredConstructor().newInstance();
        Link.class.getDeclaredField("weight").setLong(link, selector);
        return ((Link) link).weight + " " + String.class.getMethod("toUpperCase").invoke(text) + java.lang.reflect.Array.newInstance(Link.class, 2, 3).getClass();
    }

    public static boolean internStrings(String text) {
        String built = new StringBuilder("re").append("heat").toString();
        return built != "reheat" && built.intern() == "reheat" && (text + "?").intern() == (text + "?").intern();
    }

    public static int checkAssertion(int selector) { return (selector & 1) == 0 ? 0 : Asserting.halve(selector); }
}

class Link {
    Link next;
    long weight;
    String[] names = new String[1];

    Link readNext(Link other) { return other.next; }
}

class Resource implements AutoCloseable {
    public void close() { throw new IllegalArgumentException("closed"); }
}

interface Greeter {
    String getName();

    default String greet() { return "hello " + decorate(); }

    private String decorate() { return "*"; }
}

interface Polite extends Greeter {
    default String getName() { return "polite"; }

    default String greet() { return Greeter.super.greet() + " please"; }
}

class Base implements Greeter {
    public String getName() { return getTitle(); }

    synchronized String getTitle() { return "base"; }
}

class Derived extends Base implements Polite {
    String getTitle() { return super.getTitle() + " derived"; }
}

class LateParent {
    static final int[] SQUARES = {0, 1, 4, 9};
    static final StringBuilder ORDER = new StringBuilder("parent");
}

class LateChild extends LateParent {
    static { ORDER.append(" child"); }

    final String name = "late" + ORDER.length();

    static synchronized String describe() { return ORDER.toString(); }
}

class Fields implements Cloneable {
    byte tiny;
    long wide;
    boolean flag;
    double real;
    char letter;
    short small;
    int word;
    float single;

    public Fields clone() {
        try {
            return (Fields) super.clone();
        } catch (CloneNotSupportedException exception) {
            throw new AssertionError(exception);
        }
    }
}

class Asserting {
    static int halve(int number) {
        assert number % 2 == 0;
        return number / 2;
    }
}

enum Season {
    SPRING, SUMMER, FALL;

    Season next() { return values()[(ordinal() + 1) % 3]; }
}

record Pair(int number, String label) { }
