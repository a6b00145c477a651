import java.util.Arrays;

/** Loops over arrays, many of which C2 vectorises, and the array intrinsics. */
public class Loops {
    public static int sum(int[] a) { int s = 0; for (int x : a) s += x; return s; }
    public static long sumLong(long[] a) { long s = 0; for (long x : a) s ^= x * 3; return s; }
    public static int hash(byte[] a) { int h = 1; for (byte x : a) h = 31 * h + x; return h; }
    public static int largest(int[] a) { int m = Integer.MIN_VALUE; for (int x : a) m = Math.max(m, x); return m; }
    public static int dot(int[] a, int[] b) { int s = 0; for (int i = 0; i < a.length; i++) s += a[i] * b[i]; return s; }
    public static double dotDouble(double[] a, double[] b) { double s = 0; for (int i = 0; i < a.length; i++) s += a[i] * b[i]; return s; }
    public static void add(int[] a, int[] b, int[] c) { for (int i = 0; i < a.length; i++) c[i] = a[i] + b[i]; }
    public static void saxpy(float[] x, float[] y, float k) { for (int i = 0; i < x.length; i++) y[i] += k * x[i]; }
    public static void roots(double[] a) { for (int i = 0; i < a.length; i++) a[i] = Math.sqrt(Math.abs(a[i])); }
    public static void xorBytes(byte[] a, byte[] b) { for (int i = 0; i < a.length; i++) a[i] ^= b[i]; }
    public static void scaleShorts(short[] a, short k) { for (int i = 0; i < a.length; i++) a[i] = (short) (a[i] * k >> 2); }
    public static void shiftLongs(long[] a, int s) { for (int i = 0; i < a.length; i++) a[i] = a[i] << s | a[i] >>> 7; }
    public static void upper(char[] a) { for (int i = 0; i < a.length; i++) a[i] &= ~32; }
    public static void fill(int[] a, int x) { for (int i = 0; i < a.length; i++) a[i] = x; }
    public static void prefix(long[] a) { for (int i = 1; i < a.length; i++) a[i] += a[i - 1]; }
    public static void reverse(int[] a) { for (int i = 0, j = a.length - 1; i < j; i++, j--) { int t = a[i]; a[i] = a[j]; a[j] = t; } }
    public static int count(boolean[] a) { int n = 0; for (boolean x : a) if (x) n++; return n; }
    public static int pick(int[] a, int i) { return a[(i & 63) - 2]; }
    public static void sort(int[] a) {
        for (int i = 1; i < Math.min(a.length, 20); i++) {
            int x = a[i], j = i;
            for (; j > 0 && a[j - 1] > x; j--) a[j] = a[j - 1];
            a[j] = x;
        }
    }
    public static int[] histogram(byte[] a) { int[] bins = new int[16]; for (byte x : a) bins[x & 15]++; return bins; }
    public static long[] widen(int[] a) { long[] b = new long[a.length]; for (int i = 0; i < a.length; i++) b[i] = a[i]; return b; }
    public static double[] toDoubles(int[] a) { double[] b = new double[a.length]; for (int i = 0; i < a.length; i++) b[i] = a[i]; return b; }
    public static int[][] grid(int n) { int[][] g = new int[(n & 3) + 1][(n >>> 30) + 2]; for (int i = 0; i < g.length; i++) g[i][1] = i + n; return g; }
    public static long trace(long[][] m) { long s = 0; for (int i = 0; i < m.length; i++) s += m[i][i]; return s; }
    public static void slide(int[] a, int by) { int n = by & 1; System.arraycopy(a, 0, a, n, a.length - n); }
    public static byte[] join(byte[] a, byte[] b) { byte[] c = new byte[a.length + b.length]; System.arraycopy(a, 0, c, 0, a.length); System.arraycopy(b, 0, c, a.length, b.length); return c; }
    public static long[] grow(long[] a) { return Arrays.copyOf(a, a.length + 3); }
    public static short[] twin(short[] a) { return a.clone(); }
    public static boolean same(byte[] a, byte[] b) { return Arrays.equals(a, b); }
    public static void halveLongs(long[] a, int by) { for (int i = 0; i < a.length; i++) a[i] >>= by; }
    public static double[] cloneDoubles(double[] a) { for (int i = 0; i < a.length % 4; i++) { a = a.clone(); a[0] += i; } return a; }
}
