final class T2000000583 extends Test {
    static void test(char[] p1, char[] p2, char[] p3) {
        for (int i = 0; i < p1.length - MARGIN; i += 1) {
            p2[i] = (char) Integer.reverse((int) p3[i]);
        }
    }
    void call() {
        test(next(char[].class), next(char[].class), next(char[].class));
    }
}
