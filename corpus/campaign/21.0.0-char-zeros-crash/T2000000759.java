final class T2000000759 extends Test {
    static void test(char[] p1) {
        for (int i = 1; i < p1.length - MARGIN; i += 1) {
            p1[i] = (char) Integer.numberOfTrailingZeros((int) p1[i]);
        }
    }
    void call() {
        test(next(char[].class));
    }
}
