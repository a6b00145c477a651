// A reproducer that `reheat fuzz` wrote.
//
// It calls the method interpreted and then compiled, and exits 1 if the outcomes differ. The finding is
// `wrong-result`. Run it on the same JDK, with the options and the class path of the captured JVM:
//
//     java -Xbatch '-XX:CompileCommand=dontinline,T3000000625::test' -cp CLASS_PATH Reproduce_T3000000625_test_4082ed0f.java [MAIN_CLASS [ARGUMENT...]]
//
// MAIN_CLASS replaces the warm-up below, and gives the compiler the original profile. A method or an
// object of the JDK needs --add-opens for its package.

import java.lang.invoke.MethodType;
import java.lang.reflect.*;
import java.net.*;
import java.util.*;

public class Reproduce_T3000000625_test_4082ed0f {
    static final String HOLDER = "T3000000625", NAME = "test", DESCRIPTOR = "([I[I)V";

    static Object[] buildFailingInput() throws Exception {
        var value0 = new int[] {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 33554431, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0};
        var value1 = new int[] {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0};
        return new Object[] {value0, value1};
    }

    static Object[] buildWarmupInput0() throws Exception {
        var value0 = new int[] {10, 9, 5, 7, 6, 8, 11, 1, 2, 3, 4};
        var value1 = new int[] {-2128109121, 338074506, 350490178, -1342311767, -327598920, -1767288286, 478160962, -2078440211, 196052151, 700564448, -1078073755, -1509741593, 986769515, -494471886, 819050720, -872595004, -80731639, 1225653407, -1077113786, 350818544, 970248975, -416791592, -822506702, 691184510, 358320009, 208314267, 803671794};
        return new Object[] {value0, value1};
    }

    static Object[] buildWarmupInput1() throws Exception {
        var value0 = new int[] {79, 91, 125, 61, 50, 126, 82, 113};
        return new Object[] {value0, null};
    }

    static Object[] buildWarmupInput2() throws Exception {
        var value0 = new int[] {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17};
        var value1 = new int[] {45, 58, 72, 105, 42, 120, 92, 97, 97, 32, 58, 120, 48, 92, 34, 79, 124, 49, 99, 34, 40};
        return new Object[] {value0, value1};
    }

    static Object[] buildWarmupInput3() throws Exception {
        var value0 = new int[] {-1044846447, -857030011, 906470215, -1365805900, -1585602913, 466238570, 140566293, 426025441, -1013352482, -795214448, -992631, -1862567542, -45130556, 849762787, -2109103665, -147975141, -1359932306, -953724824, 272533062, -1792523252, 1059721808, -845031730, 687064167, 1690797199, -766578354, -2124422712, -2045577242, -213226217, 404035899, 793997381, 628906754, 249180610, 858782585, 1971881111, 40740869, 1827817934, 726369308, -141187607, -1308766385, -365193307};
        return new Object[] {value0, value0};
    }

    static Object[] buildWarmupInput4() throws Exception {
        var value0 = new int[] {108, 75, 57, 97, 66, 56, 35, 85, 73, 42, 101, 105, 116, 88, 48, 100, 73, 111, 82, 62, 54, 52, 52, 123, 96, 122, 39};
        var value1 = new int[] {126, 61, 72, 69, 39, 68, 66, 113, 124, 88, 103, 68, 69, 69, 124, 50, 47, 76, 71, 107, 35, 58, 61, 40, 70, 42, 99};
        return new Object[] {value0, value1};
    }

    static Object[] buildWarmupInput5() throws Exception {
        var value0 = new int[] {108, 75, 57, 97, 66, 56, 35, 85, 73, 42, 101, 105, 116, 88, 48, 100, 73, 111, 82, 62, 54, 52, 52, 123, 96, 122, 39, -2, -1, 1048576, 735326116};
        var value1 = new int[] {126, 61, 72, 69, 39, 68, 66, 113, 124, 88, 103, 68, 69, 69, 124, 50, 47, 76, 71, 107, 35, 58, 61, 40, 70, 42, 99, -46948299, -574570365, 2124882755, -74417097};
        return new Object[] {value0, value1};
    }

    static Object[] buildWarmupInput6() throws Exception {
        var value0 = new int[] {126, 61, 72, 69, 39, 68, 66, 113, 124, 88, 103, 68, 69, 69, 124, 50, 47, 76, 71, 107, 35, 58, 61, 40, 70, 42, 99, -46948299, -574570365, 2124882755, -74417097};
        return new Object[] {value0, value0};
    }

    static Object[] buildWarmupInput7() throws Exception {
        var value0 = new int[] {-8, -8, -8, -8, -8, -8, -8, -8, -8, -8, -8, -8};
        var value1 = new int[] {79, 91, 125, 61, 50, 126, 82, 113};
        return new Object[] {value0, value1};
    }

    static Object[] buildWarmupInput8() throws Exception {
        var value0 = new int[] {-1044846447, -857030011, 906470215, -1365805900, -1585602913, 466238570, 140566293, 426025441, -1013352482, -795214448, -992631, -1862567542, -45130556, 849762787, -2109103665, -147975141, -1359932306, -953724824, 272533062, -1792523252, -1, -845031730, 687064167, 1690797199, -766578354, -2124422712, -2045577242, -213226217, 404035899, 793997381, 628906754, 249180610, 858782585, 1971881111, 40740869, 1827817934, 726369308, -141187607, -1308766385, -365193307};
        var value1 = new int[] {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39};
        return new Object[] {value0, value1};
    }

    static Object[] buildWarmupInput9() throws Exception {
        var value0 = new int[] {-8, -8, -8, -8, -8, -8, -8, -8, -8, -8, -8, -8, -23038982};
        var value1 = new int[] {79, 91, 125, 61, 50, 126, 82, 113};
        return new Object[] {value0, value1};
    }

    static Object[] buildWarmupInput10() throws Exception {
        var value0 = new int[] {77, 21, 176, 13, 100, 155, 156, 49, 194, 152, 116, 170, 179, 65, 118, 200, 88, 139, 182, 242, 230, 100, 154, 55, 36, 61, 67, 116, 134, 119, 91, 146, 73, 56, 17, 141, 103, 223, 82, 30, 239, 116, 140, 251, 211, 1, 0, 92, 146, 134, 143, 203, 94, 37, 192, 115, 215, 100, 173, 81, 146, 147, 194, 173, 187, 54, 197, 3, 35, 103, 126, 40, 20, 40, 123, 122, 18, 192, 31, 141, 118, 97, 254, 186, 156, 164, 88, 158, 89, 92, 44, 56, 37, 117, 124, 70, 36, 138, 134, 74, 145, 119, 162, 190, 112, 35, 222, 140, 15, 150, 193, 115, 149, 49, 187, 164, 155, 9, 253, 228, 158, 59, 19, 5, 58, 159, 165, 195, 65, 35, 145, 121, 222, 162, 101, 247, 203, 186, 93, 22, 5, 102, 77, 152, 215, 133, 6, 93, 255, 54, 236, 143, 48, 111, 224, 223, 245, 111, 159, 196, 86, 133, 54, 163, 54, 19, 210, 171, 25, 69, 179, 74, 35, 255, 240, 74, 48, 102, 151, 112, 246, 212, 115, 136, 125, 180, 124, 193, 35, 201, 92, 132, 244, 90, 189, 135, 216, 73, 5, 226, 112, 83, 9, 95, 44, 135, 66, 125, 83, 152, 130, 111, 67, 48, 132, 146, 223, 143, 153, 142, 176, 253, 87, 64, 133, 146, 116, 44, 44, 214, 133, 60, 91, 88, 119, 99, 202, 140, 49, 134, 186, 191, 208, 247, 182, 46, 30, 87, 137, 59, 125, 219, 112, 85, 90, 71};
        var value1 = new int[] {1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1476411407, 1342193679, 1476411407, 1610629135, 1342193679, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1342193679, 1342193679, 1342193679, 1476411407, 1610629132, 1744830488, 1744830488, 671088664, 671113242, 671088664, 1744830488, 1744830488, -402653163, -402653162, 1744830488, 536870937, 939524120, 536870932, 939524120, 939524120, 402667017, 402667017, 402667017, 402667017, 402667017, 402667017, 402667017, 402667017, 402667017, 402667017, 939524120, 1744830488, -402653159, 1744830489, -402653159, 1744830488, 1744830488, 8552417, 8552417, 8552417, 8552417, 8552417, 8552417, 8552417, 8552417, 8552417, 8552417, 8552417, 8552417, 8552417, 8552417, 8552417, 8552417, 8552417, 8552417, 8552417, 8552417, 8552417, 8552417, 8552417, 8552417, 8552417, 8552417, -402653163, 1744830488, -402653162, 1744830491, 1744850967, 1744830491, 8486882, 8486882, 8486882, 8486882, 8486882, 8486882, 8486882, 8486882, 8486882, 8486882, 8486882, 8486882, 8486882, 8486882, 8486882, 8486882, 8486882, 8486882, 8486882, 8486882, 8486882, 8486882, 8486882, 8486882, 8486882, 8486882, -402653163, 1744830489, -402653162, 1744830489, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1342181391, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 1207963663, 939524108, 1744830488, 671113242, 671113242, 671113242, 671113242, 1744830492, 1744830488, 1744830491, 1744830492, 28677, -402653155, 1744830489, 1207963664, 1744830492, 1744830491, 671088668, 671088665, 402654731, 402654731, 1744830491, 134049794, 1744830488, 1744830488, 1744830491, 402654475, 28677, -402653154, 1744832523, 1744832523, 1744832523, 1744830488, 8548353, 8548353, 8548353, 8548353, 8548353, 8548353, 8548353, 8548353, 8548353, 8548353, 8548353, 8548353, 8548353, 8548353, 8548353, 8548353, 8548353, 8548353, 8548353, 8548353, 8548353, 8548353, 8548353, 1744830489, 8548353, 8548353, 8548353, 8548353, 8548353, 8548353, 8548353, 134049794, 8482818, 8482818, 8482818, 8482818, 8482818, 8482818, 8482818, 8482818, 8482818, 8482818, 8482818, 8482818, 8482818, 8482818, 8482818, 8482818, 8482818, 8482818, 8482818, 8482818, 8482818, 8482818, 8482818, 1744830489, 8482818, 8482818, 8482818, 8482818, 8482818, 8482818, 8482818, 102592514};
        return new Object[] {value0, value1};
    }

    static Object[] buildWarmupInput11() throws Exception {
        var value0 = new int[] {125, 83, 121, 48, 72, 89, 53, 85, 54, 66, 100, 39, 87, 112, 118, 87, 93};
        var value1 = new int[] {1, -1, -1, 2, 2, -1, 0, -2, 2, 1, 2, -3, -2, 0, 3, 0, 3};
        return new Object[] {value0, value1};
    }

    static void callWithWarmupInputs() throws Exception {
        call(buildWarmupInput0());
        call(buildWarmupInput1());
        call(buildWarmupInput2());
        call(buildWarmupInput3());
        call(buildWarmupInput4());
        call(buildWarmupInput5());
        call(buildWarmupInput6());
        call(buildWarmupInput7());
        call(buildWarmupInput8());
        call(buildWarmupInput9());
        call(buildWarmupInput10());
        call(buildWarmupInput11());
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
