package profile.jmh_generated;

/** Has the names and the shape of the loop that JMH generates for a benchmark. */
public class Mixer_mix_jmhTest {
    static volatile int remainingCount;

    static long mix_avgt_jmhStub(profile.Mixer mixer) {
        long sum = 0;
        do {
            sum += mixer.mix();
        } while (--remainingCount > 0);
        return sum;
    }

    public static void main(String[] args) {
        profile.Mixer mixer = new profile.Mixer();
        for (int iteration = 0; iteration < 4; iteration++) {
            remainingCount = 100_000;
            System.out.println(mix_avgt_jmhStub(mixer));
        }
    }
}
