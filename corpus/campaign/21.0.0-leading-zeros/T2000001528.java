final class T2000001528 extends Test {
    static void test(int[] p1) {
        for (int i = 0; i < p1.length - MARGIN; i += 1) {
            p1[i] = (int) Integer.numberOfLeadingZeros((int) p1[i]);
        }
    }
    void call() {
        test(next(int[].class));
    }
}
