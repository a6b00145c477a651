/** Scalar arithmetic: what the integer and floating-point units do, and where Java differs from x86. */
public class Numbers {
    public static int mix(int a, int b) { return (a * 31 + b) ^ (a >>> 7) - (b << 3); }
    public static long mixLong(long a, long b, int s) { return (a << s) + (b >> s) - (a >>> (s & 15)) * 0x9e3779b97f4a7c15L; }
    public static int divide(int a, int b) { return a / (b & 3) + a % 7; }
    public static long divideLong(long a, long b) { return a / (b | 1) + a % (b | 1) + a / 1000; }
    public static int gcd(int a, int b) { while (b != 0) { int r = a % b; a = b; b = r; } return a; }
    public static int bits(int a, long b) { return Integer.bitCount(a) + Long.numberOfLeadingZeros(b) * 64 + Integer.numberOfTrailingZeros(a) * 4096; }
    public static long swap(int a, long b, short c) { return Integer.reverseBytes(a) + Long.reverseBytes(b) + Short.reverseBytes(c); }
    public static long rotate(long a, int b, int s) { return Long.rotateLeft(a, s) ^ Integer.rotateRight(b, 5); }
    public static long lowBits(long a, int b, int s) { return (a & -a) + (b & (b - 1)) + (~a & b) + (b ^ (b - 1)) + (a & ((1L << s) - 1)); }
    public static long high(long a, long b) { return Math.multiplyHigh(a, b); }
    public static int clamp(int x, int a, int b) { return Math.max(Math.min(a, b), Math.min(x, Math.abs(a))); }
    public static int order(long a, long b, double c, double d) { return Long.compare(a, b) * 9 + (c < d ? 3 : 0) + (c >= d ? 1 : 0); }
    public static boolean unsigned(int a, int b) { return Integer.compareUnsigned(a, b) < 0; }
    public static byte narrow(int a, char c, short s, byte b, boolean flip) { return (byte) (flip ? a + c : s * b); }
    public static char letter(int a) { return (char) ('a' + (a & 0xffff) % 26); }
    public static long many(int a, long b, int c, long d, int e, long f, int g, long h, int i) { return a - b + c * d - e + (f ^ g) + h * 3 - i; }
    public static double manyFloats(double a, float b, double c, double d, int n, double e, double f, double g, float h, double i, float j) { return a + b * c - d + n + e / f - g + h * i - j; }
    public static double polynomial(double x, double y) { return ((3 * x - 2.5) * x + y) * x / (y + 0.125); }
    public static float floats(float a, float b) { return (a - b) * (a + b) / 3f; }
    public static double magnitude(double a, float b) { return Math.sqrt(Math.abs(a)) + Math.abs(b); }
    public static double negate(double a, float b) { return -a * -b; }
    public static double fused(double a, double b, double c) { return Math.fma(a, b, c); }
    public static double extremes(double a, double b, float c, float d) { return Math.max(a, b) + Math.min(c, d); }
    public static double rounding(double a) { return Math.floor(a) + Math.ceil(a / 3) + Math.rint(a * 7); }
    public static int toInt(double a, float b) { return (int) a ^ (int) b; }
    public static long toLong(double a, float b) { return (long) (a * 1e10) + (long) b; }
    public static double fromIntegers(int a, long b) { return (float) a + (double) b + (float) b; }
    public static long rawBits(double a, int b) { return Double.doubleToLongBits(a) + (long) Float.intBitsToFloat(b & 0x4fffffff); }
    public static double remainder(double a, double b) { return a % b; }
    public static int collatz(int n) { long x = (n & 0xffff) + 1; int steps = 0; while (x != 1) { x = (x & 1) == 0 ? x >> 1 : 3 * x + 1; steps++; } return steps; }
    public static int choose(int k, int x) {
        switch (k & 31) {
            case 0: return x + 1; case 1: return x * 3; case 2: return x - 7; case 3: return x << 2; case 4: return x >> 1;
            case 5: return ~x; case 6: return x ^ 99; case 7: return x | 8; case 8: return x & 77; case 9: return -x;
            case 10: return x * x; case 11: return x / 3; case 12: return x % 9; case 13: return 13; case 14: return x + 14;
            case 15: return x >>> 9; case 16: return x - 16; case 17: return x * 17; case 18: return x ^ 18; case 19: return x + 19;
            case 20: return x * 20; case 21: return x & 21; case 22: return x | 22; case 23: return x - 23; default: return k;
        }
    }
    public static int fibonacci(int n) { return recurse(n & 7); }
    private static int recurse(int n) { return n < 2 ? n : recurse(n - 1) + recurse(n - 2); }
}
