final class T2000000178 extends Test {
    static void test(int[] p1, float[] p2) {
        for (int i = 1; i < 61; i += 1) {
            p2[i] = Float.float16ToFloat((short) p1[i]);
        }
    }
    void call() {
        test(next(int[].class), next(float[].class));
    }
}
