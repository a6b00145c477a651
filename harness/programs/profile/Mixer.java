package profile;

/** A benchmark whose one loop has 1000 iterations. */
public class Mixer {
    long state = 1;

    public long mix() {
        long value = state;
        for (int index = 0; index < 1000; index++) {
            value = (value ^ value >>> 29) * 0x9e3779b97f4a7c15L + index;
        }
        return state = value;
    }
}
