import java.lang.ref.WeakReference;

/**
 * One reference access of each kind, for the tests that remove GC barriers from compiled code. No
 * method has the exact bytecode of a getter or a setter, which C2 does not compile.
 */
public class Barriers {
    static Object root;
    Object field;

    static void storeField(Object value, Barriers holder) {
        holder.field = value;
    }

    static void storeStatic(Object value) {
        root = value;
    }

    static void storeElement(Object[] array, int index, Object value) {
        array[index] = value;
    }

    static void storeNull(Barriers holder) {
        holder.field = null;
    }

    static Barriers initializeField(Object value) {
        Barriers holder = new Barriers();
        holder.field = value;
        return holder;
    }

    static Object loadField(Barriers holder) {
        Object value = holder.field;
        return value;
    }

    static Object loadElement(Object[] array, int index) {
        return array[index];
    }

    static Object loadReferent(WeakReference<Object> reference) {
        return reference.get();
    }

    public static void main(String[] arguments) {
        Barriers holder = new Barriers();
        Object[] array = new Object[4];
        WeakReference<Object> reference = new WeakReference<>(holder);
        for (int count = 0; count < 20_000; count++) {
            storeField(array, holder);
            storeStatic(holder);
            storeElement(array, count & 3, holder);
            loadField(holder);
            storeNull(holder);
            initializeField(holder);
            loadElement(array, count & 3);
            loadReferent(reference);
        }
    }
}
