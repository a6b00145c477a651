// A reproducer that `reheat fuzz` wrote.
//
// It calls the method interpreted and then compiled, and exits 1 if the outcomes differ. The finding is
// `wrong-result`. Run it on the same JDK, with the options and the class path of the captured JVM:
//
//     java -Xbatch '-XX:CompileCommand=dontinline,T3000000937::test' -cp CLASS_PATH Reproduce_T3000000937_test_3956ee2c.java [MAIN_CLASS [ARGUMENT...]]
//
// MAIN_CLASS replaces the warm-up below, and gives the compiler the original profile. A method or an
// object of the JDK needs --add-opens for its package.

import java.lang.invoke.MethodType;
import java.lang.reflect.*;
import java.net.*;
import java.util.*;

public class Reproduce_T3000000937_test_3956ee2c {
    static final String HOLDER = "T3000000937", NAME = "test", DESCRIPTOR = "(D)J";

    static Object[] buildFailingInput() throws Exception {
        return new Object[] {-0.0};
    }

    static Object[] buildWarmupInput0() throws Exception {
        return new Object[] {-83.17970310666091};
    }

    static Object[] buildWarmupInput1() throws Exception {
        return new Object[] {Double.NaN};
    }

    static void callWithWarmupInputs() throws Exception {
        call(buildWarmupInput0());
        call(buildWarmupInput1());
    }

    /** More than C2's invocation threshold. */
    static final int WARMUP_COUNT = 20_000;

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
            String actual = describeFailingCall();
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
