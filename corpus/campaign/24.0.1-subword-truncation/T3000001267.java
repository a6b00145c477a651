final class T3000001267 extends Test {
    static void test(byte[] p1) {
        for (int i = 0; i < p1.length - MARGIN; i += 1) {
            p1[i] = (byte) Integer.bitCount((int) p1[i]);
        }
    }
    void call() {
        test(next(byte[].class));
    }
}
