final class T3000000625 extends Test {
    static void test(int[] p1, int[] p2) {
        for (int i = 0; i < p1.length - MARGIN; i += 1) {
            p2[i] = (int) Integer.numberOfLeadingZeros((int) p1[i]);
        }
    }
    void call() {
        test(next(int[].class), next(int[].class));
    }
}
