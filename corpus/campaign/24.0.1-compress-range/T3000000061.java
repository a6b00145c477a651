final class T3000000061 extends Test {
    static long test(byte p1, long p2) {
        long result = Long.compress(((long) p1), p2);
        return result + (result != (1L << 3) ? 1000L << 0 : 0) + (result < ((long) (0)) ? 1000L << 1 : 0) + (result < ((1L << 54) - 1) ? 1000L << 2 : 0);
    }
    void call() {
        test((byte) nextLong(), (long) nextLong());
    }
}
