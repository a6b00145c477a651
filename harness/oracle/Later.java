import java.util.Arrays;

/** A mixed bag: hashes, codecs, searches and small data structures, as programs really have them. */
public class Later {
    static final class Cell { short tag; float score; boolean seen; char mark; Cell next; int[] data; }
    interface Sized { }
    abstract static class Animal { long age; String name; }
    static final class Cat extends Animal implements Sized { byte lives; }
    static final class Dog extends Animal { double weight; }

    public static int murmur(byte[] data, int seed) {
        int h = seed;
        for (int i = 0; i + 4 <= data.length; i += 4) {
            int k = data[i] & 255 | (data[i + 1] & 255) << 8 | (data[i + 2] & 255) << 16 | data[i + 3] << 24;
            k *= 0xcc9e2d51; k = k << 15 | k >>> 17; h ^= k * 0x1b873593; h = (h << 13 | h >>> 19) * 5 + 0xe6546b64;
        }
        return h ^ h >>> 16;
    }
    public static int crc(byte[] data) { int c = -1; for (byte b : data) { c ^= b & 255; for (int k = 0; k < 8; k++) c = c >>> 1 ^ 0xedb88320 & -(c & 1); } return ~c; }
    public static byte[] varint(long value) { byte[] out = new byte[10]; int n = 0; for (; (value & ~127L) != 0; value >>>= 7) out[n++] = (byte) (value | 128); out[n] = (byte) value; return out; }
    public static void putLong(byte[] out, long v) { if (out.length < 8) return; out[0] = (byte) v; out[1] = (byte) (v >> 8); out[2] = (byte) (v >> 16); out[3] = (byte) (v >> 24); out[4] = (byte) (v >> 32); out[5] = (byte) (v >> 40); out[6] = (byte) (v >> 48); out[7] = (byte) (v >> 56); }
    public static int search(long[] sorted, long key) { int low = 0, high = sorted.length - 1; while (low <= high) { int mid = low + high >>> 1; if (sorted[mid] < key) low = mid + 1; else if (sorted[mid] > key) high = mid - 1; else return mid; } return ~low; }
    public static int distance(String a, String b) {
        int[] row = new int[b.length() + 1];
        for (int j = 0; j < row.length; j++) row[j] = j;
        for (int i = 1; i <= a.length(); i++) {
            int diagonal = row[0]++;
            for (int j = 1; j < row.length; j++) { int above = row[j]; row[j] = Math.min(Math.min(above, row[j - 1]) + 1, diagonal + (a.charAt(i - 1) == b.charAt(j - 1) ? 0 : 1)); diagonal = above; }
        }
        return row[b.length()];
    }
    public static long power(long base, int exponent) { long r = 1, m = 1_000_000_007L; base %= m; for (int e = exponent & 1023; e > 0; e >>= 1) { if ((e & 1) != 0) r = r * base % m; base = base * base % m; } return r; }
    public static int sieve(int n) { boolean[] composite = new boolean[(n & 255) + 2]; int primes = 0; for (int i = 2; i < composite.length; i++) if (!composite[i]) { primes++; for (int j = 2 * i; j < composite.length; j += i) composite[j] = true; } return primes; }
    public static double[][] multiply(double[][] a, double[][] b) { int n = a.length; double[][] c = new double[n][n]; for (int i = 0; i < n; i++) for (int k = 0; k < n; k++) for (int j = 0; j < n; j++) c[i][j] += a[i][k] * b[k][j]; return c; }
    public static void brighten(byte[] pixels, int by) { for (int i = 0; i < pixels.length; i++) pixels[i] = (byte) (pixels[i] * 3 + by); }
    public static void narrow(int[] from, short[] to) { for (int i = 0; i < from.length; i++) to[i] = (short) from[i]; }
    public static void truncate(float[] from, int[] to) { for (int i = 0; i < from.length; i++) to[i] = (int) from[i]; }
    public static float smallest(float[] a) { float m = Float.POSITIVE_INFINITY; for (float x : a) m = Math.min(m, -x); return m; }
    public static long nearest(double x) { return Math.round(x) + (long) Math.signum(x) + (long) Math.copySign(3.0, x); }
    public static int exact(int a, int b) { return Math.addExact(a >> 2, b >> 2) + Math.floorMod(a, 10); }
    public static char[] slice(char[] a, int n) { return Arrays.copyOfRange(a, n & 1, a.length); }
    public static String[] shift(String[] words) { String[] out = new String[words.length + 1]; System.arraycopy(words, 0, out, 1, words.length); out[0] = "start"; return out; }
    public static void swapEnds(Animal[] all) { Animal t = all[0]; all[0] = all[all.length - 1]; all[all.length - 1] = t; }
    public static double census(Animal[] all) { double s = 0; for (Animal a : all) s += a instanceof Sized ? ((Cat) a).lives : ((Dog) a).weight + a.name.length(); return s; }
    public static int visit(Cell c) { int n = 0; for (; c != null; c = c.next) { c.seen = !c.seen; c.score *= c.tag; c.mark++; if (c.data != null) n += c.data[1]; } return n; }
}
