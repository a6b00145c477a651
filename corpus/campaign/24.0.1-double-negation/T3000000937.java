final class T3000000937 extends Test {
    static long test(double p1) {
        double result = (0 - (0 - p1));
        return Double.doubleToLongBits(result);
    }
    void call() {
        test((double) nextDouble());
    }
}
