// Compares strings that were built at run time with literals that the warm-up never loads.
// Prints the method, argument and result of each call. A negative argument takes the cold path.
public class Interning {
    static String interned = reverse("emit nur ta denretni").intern();
    static final String COPY = reverse("ypoc");
    // A literal of the JDK, which a shared archive has interned already.
    static final String ARCHIVED = reverse("snoitcelloC.litu.avaj").intern();
    static final String ARCHIVED_MESSAGE = reverse("tnemele etacilpud").concat(": ").intern();

    static String reverse(String text) {
        return new StringBuilder(text).reverse().toString();
    }

    // HotSpot loads every literal of a class before C2 compiles one of its methods.
    static class Literals {
        static String get(int index) {
            return switch (index) {
                case 0 -> "interned at run time";
                case 1 -> "copy";
                case 2 -> "java.util.Collections";
                default -> "duplicate element: ";
            };
        }
    }

    static long compareInterned(int value) {
        return value >= 0 ? System.identityHashCode(interned) : interned == Literals.get(0) ? 1 : 0;
    }

    static long compareCopy(int value) {
        return value >= 0 ? System.identityHashCode(COPY) : COPY == Literals.get(1) ? 1 : 0;
    }

    static long compareArchived(int value) {
        if (value >= 0) return value;
        return (ARCHIVED == Literals.get(2) ? 1 : 0) + (ARCHIVED_MESSAGE == Literals.get(3) ? 2 : 0);
    }

    static long internAgain(int value) {
        return value >= 0 ? value : reverse("emit nur ta denretni").intern() == interned ? 1 : 0;
    }

    public static void main(String[] args) {
        for (int round = 0; args.length == 0 && round < 20000; round++) {
            compareInterned(round);
            compareCopy(round);
            compareArchived(round);
            internAgain(round);
        }
        for (String argument : args) {
            int value = Integer.parseInt(argument);
            System.out.println("internAgain " + value + " " + internAgain(value));
            System.out.println("compareInterned " + value + " " + compareInterned(value));
            System.out.println("compareCopy " + value + " " + compareCopy(value));
            System.out.println("compareArchived " + value + " " + compareArchived(value));
        }
    }
}
