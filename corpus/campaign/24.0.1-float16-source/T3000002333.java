final class T3000002333 extends Test {
    static void test(float[] p1, float[] p2, float[] p3) {
        for (int i = 0; i < p1.length - MARGIN; i += 1) {
            p2[i] = (((float) 3.0) % ((float) 2.0));
            p1[i] = ((float) Float.float16ToFloat(((short) p3[i])));
        }
    }
    void call() {
        test(next(float[].class), next(float[].class), next(float[].class));
    }
}
