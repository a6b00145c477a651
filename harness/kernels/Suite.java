import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.lang.reflect.Array;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.*;
import java.util.function.IntConsumer;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * Times methods as JMH does, for comparison with {@code reheat bench}. The methods must not be inlined.
 *
 * <p>Writes {@code times.txt} with a line {@code NAME MEDIAN_NANOSECONDS FASTEST_NANOSECONDS} for each
 * method, and each argument as JSON to {@code NAME.INDEX.json}.
 */
final class Suite {
    private record Entry(String name, IntConsumer loop, Object[] arguments) {}

    private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    private static final long MEASUREMENT_NANOS = 1_000_000L * Integer.getInteger("millis", 200);
    private static final int WARM_UP_ROUND_COUNT = 3;
    private final List<Entry> entries = new ArrayList<>();

    /** {@code loop} calls the method {@code name} with {@code arguments} the given number of times. */
    void add(String name, IntConsumer loop, Object... arguments) {
        entries.add(new Entry(name, loop, arguments));
    }

    void run(String outputDirectory) throws Exception {
        Path directory = Path.of(outputDirectory);
        for (Entry entry : entries) {
            for (int index = 0; index < entry.arguments.length; index++) {
                Files.writeString(directory.resolve(entry.name + "." + index + ".json"), formatJson(entry.arguments[index]));
            }
        }
        // A later method can invalidate the code of an earlier one, so all are warm before any is timed.
        for (int round = 0; round < WARM_UP_ROUND_COUNT; round++) {
            entries.forEach(entry -> takeSamples(entry.loop, MEASUREMENT_NANOS / 2));
        }
        List<String> lines = new ArrayList<>();
        for (Entry entry : entries) {
            double[] times = takeSamples(entry.loop, MEASUREMENT_NANOS);
            lines.add(entry.name + " " + times[times.length / 2] + " " + times[0]);
        }
        Files.write(directory.resolve("times.txt"), lines);
    }

    /** The sorted CPU times per call, of samples of about a millisecond each. */
    private static double[] takeSamples(IntConsumer loop, long durationNanos) {
        List<Double> times = new ArrayList<>();
        int callCount = 1;
        for (long total = 0; total < durationNanos; ) {
            long start = THREADS.getCurrentThreadCpuTime();
            loop.accept(callCount);
            long elapsed = THREADS.getCurrentThreadCpuTime() - start;
            total += elapsed;
            if (elapsed < 500_000) callCount *= 2;
            else times.add((double) elapsed / callCount);
        }
        return times.stream().mapToDouble(time -> time).sorted().toArray();
    }

    private static String formatJson(Object value) {
        if (value instanceof String text) return '"' + text.replace("\\", "\\\\").replace("\"", "\\\"").replace("\n", "\\n") + '"';
        if (value instanceof Character character) return String.valueOf((int) character);
        if (value instanceof Collection<?> elements) return formatJson(elements.toArray());
        if (value instanceof Map<?, ?> map) {
            return formatJson(map.entrySet().stream().map(entry -> List.of(entry.getKey(), entry.getValue())).toArray());
        }
        if (!value.getClass().isArray()) return value.toString();
        return IntStream.range(0, Array.getLength(value))
                .mapToObj(index -> formatJson(Array.get(value, index)))
                .collect(Collectors.joining(",", "[", "]"));
    }
}
