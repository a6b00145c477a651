final class T2000001134 extends Test {
    static void test(int[] p1, short[] p2) {
        for (int i = 0; i < p2.length / 2 - 1; i++) {
            p1[i] += p2[2 * i + 3] * p2[2 * i + 1] + p2[2 * i + 1] * p2[2 * i + 0];
        }
    }
    void call() {
        test(next(int[].class), next(short[].class));
    }
}
