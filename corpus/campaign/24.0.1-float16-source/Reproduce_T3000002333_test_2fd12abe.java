// A reproducer that `reheat fuzz` wrote.
//
// It calls the method interpreted and then compiled, and exits 1 if the outcomes differ. The finding is
// `wrong-result`. Run it on the same JDK, with the options and the class path of the captured JVM:
//
//     java -Xbatch '-XX:CompileCommand=dontinline,T3000002333::test' -cp CLASS_PATH Reproduce_T3000002333_test_2fd12abe.java [MAIN_CLASS [ARGUMENT...]]
//
// MAIN_CLASS replaces the warm-up below, and gives the compiler the original profile. A method or an
// object of the JDK needs --add-opens for its package.

import java.lang.invoke.MethodType;
import java.lang.reflect.*;
import java.net.*;
import java.util.*;

public class Reproduce_T3000002333_test_2fd12abe {
    static final String HOLDER = "T3000002333", NAME = "test", DESCRIPTOR = "([F[F[F)V";

    static Object[] buildFailingInput() throws Exception {
        var value0 = new float[] {0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f};
        var value1 = new float[] {0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 1.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f};
        return new Object[] {value0, value0, value1};
    }

    static Object[] buildWarmupInput0() throws Exception {
        var value0 = new float[] {104.0f, 57.0f, 82.0f, 37.0f, 83.0f, 90.0f, 100.0f, 113.0f, 117.0f, 92.0f, 49.0f, 97.0f, 108.0f, 121.0f, 101.0f, 66.0f, 125.0f, 109.0f, 34.0f, 117.0f, 124.0f, 65.0f, 91.0f, 53.0f, 98.0f, 112.0f, 51.0f, 71.0f, 41.0f, 34.0f, 115.0f};
        var value1 = new float[] {2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f};
        var value2 = new float[] {33.514614f, 7.5f, -2.7273255e-37f, -0.00082321884f, 0.0f, 7.90686e-24f, -1.8661847e-30f, -1.0f, 12.0f, 21.0f, 3.8535306f, 0.0f, 1.0f, 12.5f, 0.0f, 12.951816f, 1.0f, -0.0f, Float.NEGATIVE_INFINITY, 4398046500000.0f, Float.NaN, -2.2084922e-7f, -2147483600.0f, 0.0f, -2147483600.0f, -8.299618f, 2147483600.0f, -11.546594f, -0.24189335f, 11.892862f, 3.4028235e38f, 8.1271556e18f, 2.0f, 3.243372e-25f, 11.465219f, Float.NEGATIVE_INFINITY, -5.7003774e18f, 15.852457f, 9.15472f, -31.372728f, -1.9734851e18f, 2.295116e-8f, 2.0f, 1.1754944e-38f, 82.47957f, 44.229782f, 98.6484f, 61.538795f, 7.5f, 21.5f, 0.0f, 0.0f, Float.NaN, 57.415195f, 17.0f, -0.5f, -2.613377e16f, Float.NaN, -63.71696f, -47.914707f, -1.6141113e-15f, Float.POSITIVE_INFINITY, -0.0f, 42.0f, 8.0f, 84.76329f, -128.0f, 0.0f, 9.223372e18f, 4294967300.0f, -0.0f, -36.56945f, 12.0f, -0.0f, 84.267296f, 2147483600.0f, 5.0334533e-37f, 4294967300.0f, 0.0f, -0.12896295f, -29.189262f, 1e-45f, -0.0f, 55.0f, 0.5f, 72.7757f, 6.5f, -128.0f, 46.49397f, 9.0f, Float.POSITIVE_INFINITY, -8.179942e32f, 0.0022350687f, 0.0f, -9.53952e-38f, 31.0f, 39.313236f, 0.0f, 82.49295f, 3.4028235e38f, 0.0f, 9.223372e18f, 2.0057305e23f, 22.584274f, 0.0f, 0.0f, 76.27181f, 0.0f, 0.0f, -0.0f, Float.POSITIVE_INFINITY, -7.63089e17f};
        return new Object[] {value0, value1, value2};
    }

    static Object[] buildWarmupInput1() throws Exception {
        var value0 = new float[] {104.0f, 57.0f, 82.0f, 37.0f};
        var value1 = new float[] {2147483600.0f, 2147483600.0f, 2147483600.0f, 2147483600.0f};
        var value2 = new float[] {33.514614f, 7.5f, -2.7273255e-37f, -0.00082321884f, 0.0f, 7.90686e-24f, -1.8661847e-30f, -1.0f, 12.0f, 21.0f, 3.8535306f, 0.0f, 1.0f, 12.5f, 0.0f, 12.951816f, 1.0f, -0.0f, Float.NEGATIVE_INFINITY, 4398046500000.0f, Float.NaN, -2.2084922e-7f, -2147483600.0f, 0.0f, -2147483600.0f, -8.299618f, 2147483600.0f, -11.546594f, -0.24189335f, 11.892862f, 3.4028235e38f, 8.1271556e18f, 2.0f, 3.243372e-25f, 11.465219f, Float.NEGATIVE_INFINITY, -5.7003774e18f, 15.852457f, 9.15472f, -31.372728f, -1.9734851e18f, 2.295116e-8f, 2.0f, 1.1754944e-38f, 82.47957f, 44.229782f, 98.6484f, 61.538795f, 7.5f, 21.5f, 0.0f, 0.0f, Float.NaN, 57.415195f, 17.0f, -0.5f, -2.613377e16f, Float.NaN, -63.71696f, -47.914707f, -1.6141113e-15f, Float.POSITIVE_INFINITY, -0.0f, 42.0f, 8.0f, 84.76329f, -128.0f, 0.0f, 9.223372e18f, 4294967300.0f, -0.0f, -36.56945f, 12.0f, -0.0f, 84.267296f, 2147483600.0f, 5.0334533e-37f, 4294967300.0f, 0.0f, -0.12896295f, -29.189262f, 1e-45f, -0.0f, 55.0f, 0.5f, 72.7757f, 6.5f, -128.0f, 46.49397f, 9.0f, Float.POSITIVE_INFINITY, -8.179942e32f, 0.0022350687f, 0.0f, -9.53952e-38f, 31.0f, 39.313236f, 0.0f, 82.49295f, 3.4028235e38f, 0.0f, 9.223372e18f, 2.0057305e23f, 22.584274f, 0.0f, 0.0f, 76.27181f, 0.0f, 0.0f, -0.0f, Float.POSITIVE_INFINITY, -7.63089e17f};
        return new Object[] {value0, value1, value2};
    }

    static void callWithWarmupInputs() throws Exception {
        call(buildWarmupInput0());
        call(buildWarmupInput1());
    }

    /** More than C2's invocation threshold. */
    static final int WARMUP_COUNT = 20_000;
    static final int ATTEMPT_COUNT = 32;

    static long[] padding;
    static ClassLoader loader;
    static Method method;
    /** The static fields that are set before a call, and compared after it. */
    static final Set<Field> inputFields = new LinkedHashSet<>();
    /** The values that the primitive static fields of HOLDER have before each of the two calls. */
    static final Map<String, Object> initialValues = new HashMap<>();

    public static void main(String[] args) {
        try {
            // A copy of the classes gives the expected outcome, so that the input stays out of the profile.
            List<URL> classPath = new ArrayList<>();
            for (String entry : System.getProperty("java.class.path").split(java.io.File.pathSeparator)) {
                classPath.add(new java.io.File(entry).toURI().toURL());
            }
            selectLoader(new URLClassLoader(classPath.toArray(new URL[0]), ClassLoader.getPlatformClassLoader()));
            String expected = describeFailingCall();
            System.out.println("interpreted: ".concat(expected));

            selectLoader(ClassLoader.getSystemClassLoader());
            if (args.length > 0) {
                Method main = load(args[0]).getDeclaredMethod("main", String[].class);
                main.setAccessible(true);
                main.invoke(null, (Object) Arrays.copyOfRange(args, 1, args.length));
            } else {
                for (int index = 0; index < WARMUP_COUNT; index++) callWithWarmupInputs();
            }
            // Which iterations of a loop are vectorized depends on the alignment of its arrays.
            String actual = expected;
            for (int attempt = 0; attempt < ATTEMPT_COUNT && actual.equals(expected); attempt++) {
                padding = new long[attempt * attempt % 11];
                actual = describeFailingCall();
            }
            System.out.println("compiled:    ".concat(actual));
            System.out.println(expected.equals(actual) ? "the outcomes are equal" : "the outcomes differ");
            System.exit(expected.equals(actual) ? 0 : 1);
        } catch (Exception | LinkageError error) {
            error.printStackTrace();
            System.exit(2);
        }
    }

    static void selectLoader(ClassLoader newLoader) throws Exception {
        loader = newLoader;
        Class<?>[] parameters = MethodType.fromMethodDescriptorString(DESCRIPTOR, loader).parameterArray();
        method = load(HOLDER).getDeclaredMethod(NAME, parameters);
        method.setAccessible(true);
    }

    /** Returns the result, or the name of the exception's class. */
    static Object call(Object[] input) throws Exception {
        try {
            if (Modifier.isStatic(method.getModifiers())) return method.invoke(null, input);
            return method.invoke(input[0], Arrays.copyOfRange(input, 1, input.length));
        } catch (InvocationTargetException exception) {
            return "threw ".concat(exception.getCause().getClass().getName());
        }
    }

    static String describeFailingCall() throws Exception {
        inputFields.clear();
        for (Field field : load(HOLDER).getDeclaredFields()) {
            boolean isVariable = (field.getModifiers() & (Modifier.STATIC | Modifier.FINAL)) == Modifier.STATIC;
            if (isVariable && field.getType().isPrimitive() && field.trySetAccessible()) {
                initialValues.putIfAbsent(field.getName(), field.get(null));
                setStatic(HOLDER, field.getName(), initialValues.get(field.getName()));
            }
        }
        Object[] input = buildFailingInput();
        StringBuilder text = new StringBuilder();
        Map<Object, Integer> ids = new IdentityHashMap<>();
        describe(call(input), text, ids);
        describe(input, text.append("; arguments "), ids);
        for (Field field : inputFields) describe(field.get(null), text.append("; ").append(field.getName()).append(' '), ids);
        return text.toString();
    }

    /** Appends {@code value} and every accessible object that it refers to. */
    static void describe(Object value, StringBuilder text, Map<Object, Integer> ids) throws Exception {
        if (value == null || value instanceof Class || value instanceof Enum || isJdkClass(value.getClass())
                && (value instanceof Number || value instanceof CharSequence || value instanceof Boolean)) {
            text.append(value);
        } else if (value instanceof Character character) {
            text.append((int) character);
        } else if (ids.putIfAbsent(value, ids.size()) != null) {
            text.append('#').append(ids.get(value));
        } else if (value.getClass().isArray()) {
            text.append('[');
            for (int index = 0; index < Array.getLength(value); index++) {
                describe(Array.get(value, index), text.append(index == 0 ? "" : ", "), ids);
            }
            text.append(']');
        } else {
            text.append(value.getClass().isHidden() ? "hidden" : value.getClass().getName()).append(" {");
            for (Class<?> type = value.getClass(); type != null; type = type.getSuperclass()) {
                for (Field field : type.getDeclaredFields()) {
                    if (Modifier.isStatic(field.getModifiers()) || !field.trySetAccessible()) continue;
                    describe(field.get(value), text.append(' ').append(field.getName()).append('='), ids);
                }
            }
            text.append(" }");
        }
    }

    static boolean isJdkClass(Class<?> type) { return type.getClassLoader() == null; }

    static Class<?> load(String name) throws Exception { return Class.forName(name, true, loader); }

    static Field findField(Class<?> type, String name) {
        for (Field field : type.getDeclaredFields()) {
            if (field.getName().equals(name)) {
                field.setAccessible(true);
                return field;
            }
        }
        return findField(type.getSuperclass(), name);
    }

    /** An instance whose fields are zero. No constructor runs. */
    static Object allocate(String className) throws Exception {
        Class<?> unsafe = Class.forName("sun.misc.Unsafe");
        return unsafe.getMethod("allocateInstance", Class.class).invoke(findField(unsafe, "theUnsafe").get(null), load(className));
    }

    static void set(Object holder, String name, Object value) throws Exception {
        findField(holder.getClass(), name).set(holder, value);
    }

    static Object getStatic(String className, String name) throws Exception {
        return findField(load(className), name).get(null);
    }

    /** A final field is an array, which gets the elements of {@code value}. */
    static void setStatic(String className, String name, Object value) throws Exception {
        Field field = findField(load(className), name);
        inputFields.add(field);
        if (Modifier.isFinal(field.getModifiers())) System.arraycopy(value, 0, field.get(null), 0, Array.getLength(value));
        else field.set(null, value);
    }
}
