// A reproducer that `reheat fuzz` wrote.
//
// It calls the method interpreted and then compiled, and exits 1 if the outcomes differ. The finding is
// `wrong-result`. Run it on the same JDK, with the options and the class path of the captured JVM:
//
//     java -Xbatch '-XX:CompileCommand=dontinline,T2000001528::test' -cp CLASS_PATH Reproduce_T2000001528_test_c9f60a83.java [MAIN_CLASS [ARGUMENT...]]
//
// MAIN_CLASS replaces the warm-up below, and gives the compiler the original profile. A method or an
// object of the JDK needs --add-opens for its package.

import java.lang.invoke.MethodType;
import java.lang.reflect.*;
import java.net.*;
import java.util.*;

public class Reproduce_T2000001528_test_c9f60a83 {
    static final String HOLDER = "T2000001528", NAME = "test", DESCRIPTOR = "([I)V";

    static Object[] buildFailingInput() throws Exception {
        var value0 = new int[] {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 33554431, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0};
        return new Object[] {value0};
    }

    static Object[] buildWarmupInput0() throws Exception {
        var value0 = new int[] {};
        return new Object[] {value0};
    }

    static Object[] buildWarmupInput1() throws Exception {
        var value0 = new int[] {50, 99, 69, 94, 47, 86, 90, 82, 63, 67, 120, 96, 83};
        return new Object[] {value0};
    }

    static Object[] buildWarmupInput2() throws Exception {
        var value0 = new int[] {-2147483648, 34471163, 73988800, 1, 5, 17, 33, -17, 33, 4, 15, 2, 10, 1, 127, 2, 1, -128, 255, 16, -2049207512, 2, 0, -2, 524288, -13854, -11, 0, -236024998, 13, 2108974478, 1073741816, 2141050472, -1, -1, -2083458327};
        return new Object[] {value0};
    }

    static Object[] buildWarmupInput3() throws Exception {
        var value0 = new int[] {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68, 69, 70, 71, 72, 73, 74, 75, 76, 77, 78, 79, 80, 81, 82, 83, 84, 85, 86, 87, 88, 89, 90, 91};
        return new Object[] {value0};
    }

    static Object[] buildWarmupInput4() throws Exception {
        var value0 = new int[] {50, 99, 69, 94, 47, 86, 90, 82, 63, 67, 120, 96, 83, 198025140, 1183848539, -111472578, -886318400, -1810406851, 40818294, 742734387, -1297937220, 183351964, 1826390150, 1488048616, 1889820151, 1431718517, 1981747474, -1322049071, 856244862, -1980332151, -618945430, -2855202, 620862825, -1296405538, -407444253, 966236407, 771352492, -166650222, 1538967283, 793890037, 1658000845, -1746431450, -2107703772, 1064386223, -1799163300, -605521766, -306207527, 2126911156, -1365116034, -2058145675, 895640370, 1516305839, 1663069917, 5440222, 399579991, -982410098, 1411135613, 403593527, -819231370, -1930260193, 1543285716, -2048461824, 1172686845, 726481816, 1427172529, -655382825, -829135388, -1540142523, 1116526651, -773354131, 1024289306, 2080448451, 2115440747, -984166497, 529750684, -692841078, 1426041727, 1889499477, -1109138534, 2061295792, 275385940, -2145364836, 77292262, -957325829, 398836038, 226355169, 267205552, 742438931, 27860034, -1149610705, 1578573049, 1290431850, 292745466, 2007909243, -770914112, -1724792689, -1661812648, 735423534, -769000123, -171079665, 386396977, 1058654921, 1690850324, 2048209209, 1305918739, -889340252, -1178370212, -652984872, -1585648713, -1761606795, 1758327390, 1418437172, -1478378406, -1725362754, -505272513, 1712668581, -730803060, -1575023558, -740289399, -67782447, -1016969050, 895460255, -52997789, 100957618, -1890331704, 245960285, 896843510, -1870498688, -1318777643, 1431986519, -1666665155};
        return new Object[] {value0};
    }

    static Object[] buildWarmupInput5() throws Exception {
        var value0 = new int[] {8, 127, 22, -1789, 2, -502701485, -9, 1, 1556412155, 20, 3, 3, 10, 3, 223374643, 15, 1073741824, -7, 7, 32767, 5, 1436988253};
        return new Object[] {value0};
    }

    static void callWithWarmupInputs() throws Exception {
        call(buildWarmupInput0());
        call(buildWarmupInput1());
        call(buildWarmupInput2());
        call(buildWarmupInput3());
        call(buildWarmupInput4());
        call(buildWarmupInput5());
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
