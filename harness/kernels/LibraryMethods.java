import java.math.BigDecimal;
import java.math.BigInteger;
import java.math.RoundingMode;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.LocalDate;
import java.util.*;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.zip.CRC32;

/** Forty methods that spend their time in the JDK's library, from 5 ns to 1 ms. */
public final class LibraryMethods {
    static final Pattern ADDRESS = Pattern.compile("(\\w+)@(\\w+)\\.org");

    static int parseInteger(String text) {
        return Integer.parseInt(text);
    }

    static long parseHex(String text) {
        return Long.parseUnsignedLong(text, 16);
    }

    static String formatLong(long value) {
        return Long.toString(value);
    }

    static String formatDouble(double value) {
        return Double.toString(value);
    }

    static String toHex(int value) {
        return Integer.toHexString(value);
    }

    static int findWord(String text) {
        return text.indexOf("lorem 39");
    }

    static String toUpperCase(String text) {
        return text.toUpperCase(Locale.ROOT);
    }

    static String replaceWord(String text) {
        return text.replace("lorem", "ipsum dolor");
    }

    static String stripPrefix(String text) {
        return text.strip().substring(4);
    }

    static boolean compareIgnoringCase(String first, String second) {
        return first.equalsIgnoreCase(second);
    }

    static String repeatText(String text) {
        return text.repeat(20);
    }

    static String reverseText(String text) {
        return new StringBuilder(text).reverse().toString();
    }

    static String joinWords(String[] words) {
        return String.join(", ", words);
    }

    static String buildCsvRow(int[] values) {
        StringBuilder row = new StringBuilder();
        for (int value : values) row.append(value).append(',');
        return row.toString();
    }

    static int countTokens(String text) {
        return new StringTokenizer(text, " ;").countTokens();
    }

    static String decodeUtf8(byte[] bytes) {
        return new String(bytes, StandardCharsets.UTF_8);
    }

    static byte[] decodeBase64(String text) {
        return Base64.getDecoder().decode(text);
    }

    static long computeChecksum(byte[] bytes) {
        CRC32 checksum = new CRC32();
        checksum.update(bytes);
        return checksum.getValue();
    }

    static long readBuffer(byte[] bytes) {
        long sum = 0;
        for (ByteBuffer buffer = ByteBuffer.wrap(bytes); buffer.remaining() >= 8; ) sum += buffer.getLong();
        return sum;
    }

    static String findDomain(String text) {
        var matcher = ADDRESS.matcher(text);
        return matcher.find() ? matcher.group(2) : null;
    }

    static int hashArray(int[] values) {
        return Arrays.hashCode(values);
    }

    static int searchArray(int[] values) {
        return Arrays.binarySearch(values, 777);
    }

    static String formatArray(int[] values) {
        return Arrays.toString(values);
    }

    static int countDistinct(String[] words) {
        return new HashSet<>(Arrays.asList(words)).size();
    }

    static int indexWords(String[] words) {
        Map<String, Integer> indexes = new LinkedHashMap<>();
        for (String word : words) indexes.putIfAbsent(word, indexes.size());
        return indexes.size();
    }

    static int countConcurrently(String[] words) {
        Map<String, Integer> counts = new ConcurrentHashMap<>();
        for (String word : words) counts.merge(word, 1, Integer::sum);
        return counts.size();
    }

    static String findFirstWord(String[] words) {
        return new TreeSet<>(Arrays.asList(words)).first();
    }

    static int drainQueue(int[] values) {
        PriorityQueue<Integer> queue = new PriorityQueue<>();
        for (int value : values) queue.add(value);
        int last = 0;
        while (!queue.isEmpty()) last = queue.poll();
        return last;
    }

    static int rotateDeque(int[] values) {
        Deque<Integer> deque = new ArrayDeque<>();
        for (int value : values) deque.addFirst(value);
        return deque.pollLast();
    }

    static int sortList(List<Integer> values) {
        List<Integer> sorted = new ArrayList<>(values);
        sorted.sort(Comparator.reverseOrder());
        return sorted.get(0);
    }

    static int removeOdd(List<Integer> values) {
        List<Integer> remaining = new LinkedList<>(values);
        remaining.removeIf(value -> (value & 1) != 0);
        return remaining.size();
    }

    static int setBits(int[] values) {
        BitSet bits = new BitSet();
        for (int value : values) bits.set(value);
        return bits.cardinality();
    }

    static int sumSquares(int limit) {
        return IntStream.range(0, limit).map(value -> value * value).sum();
    }

    static String joinLongWords(String[] words) {
        return Arrays.stream(words).filter(word -> word.length() > 6).collect(Collectors.joining("/"));
    }

    static String addInterest(String amount) {
        return new BigDecimal(amount).multiply(BigDecimal.valueOf(10375, 4)).setScale(2, RoundingMode.HALF_EVEN).toPlainString();
    }

    static int raiseBigInteger(int exponent) {
        return BigInteger.valueOf(12345).pow(exponent).bitLength();
    }

    static String addDays(int days) {
        return LocalDate.of(2020, 2, 27).plusDays(days).toString();
    }

    static String formatUuid(long high, long low) {
        return new UUID(high, low).toString();
    }

    static double computeDistance(double x, double y) {
        return Math.hypot(x, y) + Math.log(x) * Math.cos(y);
    }

    static int countRandomKeys(int count) {
        Random random = new Random(7);
        Map<Integer, Integer> counts = new TreeMap<>();
        for (int index = 0; index < count; index++) counts.merge(random.nextInt(4000), 1, Integer::sum);
        return counts.size();
    }

    public static void main(String[] args) throws Exception {
        Random random = new Random(2);
        int[] ints = random.ints(1000, 0, 5000).toArray(), fewInts = Arrays.copyOf(ints, 30);
        int[] sortedInts = IntStream.of(ints).sorted().toArray();
        List<Integer> boxed = IntStream.of(ints).boxed().collect(Collectors.toList());
        String[] words = IntStream.range(0, 200).mapToObj(index -> "word" + ints[index] % 150).toArray(String[]::new);
        String text = IntStream.range(0, 40).mapToObj(index -> "lorem " + index).collect(Collectors.joining("; "));
        byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
        String encoded = Base64.getEncoder().encodeToString(bytes);
        Suite suite = new Suite();
        suite.add("parseInteger", count -> { while (count-- > 0) parseInteger("1234567"); }, "1234567");
        suite.add("parseHex", count -> { while (count-- > 0) parseHex("7fe3a9c410b2"); }, "7fe3a9c410b2");
        suite.add("formatLong", count -> { while (count-- > 0) formatLong(9876543210123L); }, 9876543210123L);
        suite.add("formatDouble", count -> { while (count-- > 0) formatDouble(1234.5678); }, 1234.5678);
        suite.add("toHex", count -> { while (count-- > 0) toHex(48879); }, 48879);
        suite.add("findWord", count -> { while (count-- > 0) findWord(text); }, text);
        suite.add("toUpperCase", count -> { while (count-- > 0) toUpperCase(text); }, text);
        suite.add("replaceWord", count -> { while (count-- > 0) replaceWord(text); }, text);
        suite.add("stripPrefix", count -> { while (count-- > 0) stripPrefix("  key=value  "); }, "  key=value  ");
        suite.add("compareIgnoringCase", count -> { while (count-- > 0) compareIgnoringCase("Content-Length", "content-length"); }, "Content-Length", "content-length");
        suite.add("repeatText", count -> { while (count-- > 0) repeatText("abc"); }, "abc");
        suite.add("reverseText", count -> { while (count-- > 0) reverseText(text); }, text);
        suite.add("joinWords", count -> { while (count-- > 0) joinWords(words); }, (Object) words);
        suite.add("buildCsvRow", count -> { while (count-- > 0) buildCsvRow(fewInts); }, fewInts);
        suite.add("countTokens", count -> { while (count-- > 0) countTokens(text); }, text);
        suite.add("decodeUtf8", count -> { while (count-- > 0) decodeUtf8(bytes); }, bytes);
        suite.add("decodeBase64", count -> { while (count-- > 0) decodeBase64(encoded); }, encoded);
        suite.add("computeChecksum", count -> { while (count-- > 0) computeChecksum(bytes); }, bytes);
        suite.add("readBuffer", count -> { while (count-- > 0) readBuffer(bytes); }, bytes);
        suite.add("findDomain", count -> { while (count-- > 0) findDomain("write to someone@example.org today"); }, "write to someone@example.org today");
        suite.add("hashArray", count -> { while (count-- > 0) hashArray(ints); }, ints);
        suite.add("searchArray", count -> { while (count-- > 0) searchArray(sortedInts); }, sortedInts);
        suite.add("formatArray", count -> { while (count-- > 0) formatArray(fewInts); }, fewInts);
        suite.add("countDistinct", count -> { while (count-- > 0) countDistinct(words); }, (Object) words);
        suite.add("indexWords", count -> { while (count-- > 0) indexWords(words); }, (Object) words);
        suite.add("countConcurrently", count -> { while (count-- > 0) countConcurrently(words); }, (Object) words);
        suite.add("findFirstWord", count -> { while (count-- > 0) findFirstWord(words); }, (Object) words);
        suite.add("drainQueue", count -> { while (count-- > 0) drainQueue(ints); }, ints);
        suite.add("rotateDeque", count -> { while (count-- > 0) rotateDeque(fewInts); }, fewInts);
        suite.add("sortList", count -> { while (count-- > 0) sortList(boxed); }, boxed);
        suite.add("removeOdd", count -> { while (count-- > 0) removeOdd(boxed); }, boxed);
        suite.add("setBits", count -> { while (count-- > 0) setBits(ints); }, ints);
        suite.add("sumSquares", count -> { while (count-- > 0) sumSquares(300); }, 300);
        suite.add("joinLongWords", count -> { while (count-- > 0) joinLongWords(words); }, (Object) words);
        suite.add("addInterest", count -> { while (count-- > 0) addInterest("15230.75"); }, "15230.75");
        suite.add("raiseBigInteger", count -> { while (count-- > 0) raiseBigInteger(5000); }, 5000);
        suite.add("addDays", count -> { while (count-- > 0) addDays(400); }, 400);
        suite.add("formatUuid", count -> { while (count-- > 0) formatUuid(81985529216486895L, 1311768467463790320L); }, 81985529216486895L, 1311768467463790320L);
        suite.add("computeDistance", count -> { while (count-- > 0) computeDistance(3.5, 1.25); }, 3.5, 1.25);
        suite.add("countRandomKeys", count -> { while (count-- > 0) countRandomKeys(8000); }, 8000);
        suite.run(args[0]);
    }
}
