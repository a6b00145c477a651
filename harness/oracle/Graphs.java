/** Objects: fields, barriers, allocation, type checks, locks, strings, calls and exceptions. */
public class Graphs {
    static final class Node { int key; long weight; Node next; }
    static final class Tree { byte colour; double value; Tree left, right; }
    interface Round { }
    abstract static class Shape { int size; abstract long area(); }
    static class Square extends Shape { long area() { return (long) size * size; } }
    static final class Tile extends Square { short gap; long area() { return (long) size * size - gap; } }
    static final class Disc extends Shape implements Round { long area() { return 3L * size * size; } }

    public static long total(Node n) { long s = 0; for (; n != null; n = n.next) s += n.weight ^ n.key; return s; }
    public static int fifth(Node n) { return n.next.next.next.next.key; }
    public static Node last(Node n) { while (n.next != null) n = n.next; return n; }
    public static Node flip(Node n) { Node r = null; while (n != null) { Node t = n.next; n.next = r; r = n; n = t; } return r; }
    public static Node chain(int[] keys) { Node h = null; for (int i = 0; i < Math.min(keys.length, 12); i++) { Node n = new Node(); n.key = keys[i]; n.weight = i; n.next = h; h = n; } return h; }
    public static double descend(Tree t, int path) { double s = 0; for (; t != null; path >>= 1) { s += t.value + t.colour; t = (path & 1) == 0 ? t.left : t.right; } return s; }
    public static int depth(Tree t) { return t == null ? 0 : 1 + Math.max(depth(t.left), depth(t.right)); }
    public static void rotate(Node[] a) { Node first = a[0]; for (int i = 1; i < a.length; i++) a[i - 1] = a[i]; a[a.length - 1] = first; }
    public static int locked(Node n, int x) { synchronized (n) { synchronized (n.next) { n.next.key += x; } return n.key ^= x; } }
    public static int squares(Shape[] all) { int n = 0; for (Shape s : all) if (s instanceof Square) n += s.size & 255; return n; }
    public static int rounds(Shape[] all) { int n = 0; for (Shape s : all) if (s instanceof Round) n++; return n; }
    public static int cast(Shape s) { return ((Square) s).size; }
    public static long areas(Shape[] all) { long sum = 0; for (Shape s : all) sum += s.area(); return sum; }
    public static int kind(Object o) { return o instanceof String ? 1 : o instanceof int[] ? ((int[]) o).length : o instanceof Object[] ? -2 : -3; }
    public static int scalar(int a, int b) { Node n = new Node(); n.key = a; n.weight = b; return (int) (n.key * n.weight); }
    public static int guarded(int[] a, int i) { try { return a[i & 63]; } catch (ArrayIndexOutOfBoundsException e) { return -1; } }
    public static int vowels(String s) { int n = 0; for (int i = 0; i < s.length(); i++) if (s.charAt(i) == 'e') n++; return n; }
    public static int length(String a, String b) { return a.isEmpty() ? b.length() : a.length(); }
    public static boolean equal(String a, String b) { return a.equals(b); }
    public static int compare(String a, String b) { return a.compareTo(b); }
    public static int find(String s) { return s.indexOf('t'); }
    public static String either(boolean first, String other) { return first ? "first" : other; }
}
