import java.io.PrintWriter;
import java.lang.reflect.*;
import java.util.*;

/**
 * Runs every public static method of the given classes until C2 has compiled it, and writes what
 * this JVM returns for a few inputs, as one JSON scenario per line.
 *
 * <p>Usage: {@code Recorder OUTPUT CLASS...}. Inputs follow from the parameter types and a fixed seed.
 * The system properties {@code cases} and {@code calls} set the number of recorded and warm-up calls,
 * and {@code inputs} the number of different inputs among the latter.
 */
public class Recorder {
    static final int CASES = Integer.getInteger("cases", 4), WARM_UP_CALLS = Integer.getInteger("calls", 9000);
    static final int WARM_UP_INPUTS = Integer.getInteger("inputs", 60);

    public static void main(String[] args) throws Exception {
        Layouts layouts = (Layouts) Class.forName(System.getProperty("layouts", "Layouts")).getDeclaredConstructor().newInstance();
        try (PrintWriter out = new PrintWriter(args[0], "UTF-8")) {
            for (String name : Arrays.copyOfRange(args, 1, args.length)) {
                Method[] methods = Class.forName(name).getDeclaredMethods();
                Arrays.sort(methods, Comparator.comparing(Method::getName));
                for (Method method : methods) {
                    if (Modifier.isPublic(method.getModifiers())) out.println(record(method, layouts));
                }
            }
        }
    }

    static String record(Method method, Layouts layouts) throws Exception {
        for (int call = 0; call < WARM_UP_CALLS; call++) {
            try {
                method.invoke(null, Inputs.of(method, call % WARM_UP_INPUTS));
            } catch (InvocationTargetException expected) {
                // Methods that throw are compiled too.
            }
        }
        Json json = new Json();
        StringJoiner cases = new StringJoiner(",", "[", "]");
        for (int seed = 0; seed < CASES; seed++) {
            Object[] inputs = Inputs.of(method, seed);
            String before = json.arguments(inputs, method), expect;
            try {
                Object value = method.invoke(null, inputs);
                expect = "\"outcome\":\"returned\",\"value\":" + json.of(value, method.getReturnType());
            } catch (InvocationTargetException thrown) {
                expect = "\"outcome\":\"threw\",\"exception\":\"" + thrown.getCause().getClass().getName() + "\"";
            }
            cases.add("{\"name\":\"seed " + seed + "\",\"args\":" + before
                    + ",\"expect\":{" + expect + ",\"args\":" + json.arguments(inputs, method) + "}}");
        }
        return "{\"version\":1,\"method\":\"" + method.getDeclaringClass().getName() + "::" + method.getName()
                + "\",\"classes\":" + layouts.describeClasses(method.getDeclaringClass()) + ",\"case\":" + cases + "}";
    }
}
