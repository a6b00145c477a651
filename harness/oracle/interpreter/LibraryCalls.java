import static java.nio.charset.StandardCharsets.*;
import static java.util.stream.Collectors.*;

import java.io.*;
import java.math.*;
import java.nio.*;
import java.text.*;
import java.time.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import java.util.concurrent.locks.*;
import java.util.function.*;
import java.util.regex.*;
import java.util.stream.*;

/** Methods that spend their time in the JDK's library. Many inputs take paths that a warm-up did not. */
public class LibraryCalls {
    static final Pattern WORD = Pattern.compile("(\\w)(\\w*)");
    static final Map<String, Integer> PRICES = new HashMap<>(Map.of("a", 5, "reheat", 6));
    static final ThreadLocal<StringBuilder> BUILDER = ThreadLocal.withInitial(StringBuilder::new);
    static final ReentrantLock LOCK = new ReentrantLock();

    static List<Integer> boxAll(int[] numbers) { return Arrays.stream(numbers).boxed().collect(toCollection(ArrayList::new)); }

    public static String countLetters(String text) { Map<Character, Integer> counts = new HashMap<>(); for (char c : text.toCharArray()) counts.merge(c, 1, Integer::sum); return counts.toString(); }
    public static String sortKeys(int[] keys) { TreeMap<Integer, Integer> map = new TreeMap<>(); for (int key : keys) map.put(key % 50, key); return map.headMap(10).toString() + map.ceilingKey(20); }
    public static int collideKeys(int[] keys) { Map<Long, Integer> map = new HashMap<>(); for (int key : keys) map.put((long) key << 32 | key & 0xffffffffL, key); return map.size() + map.hashCode(); }
    public static String keepAccessOrder(int[] keys) { Map<Integer, Integer> map = new LinkedHashMap<>(4, 0.75f, true); for (int key : keys) map.put(key & 7, key); return map.keySet().toString(); }
    public static int useConcurrentMap(int[] keys) { ConcurrentHashMap<Integer, Integer> map = new ConcurrentHashMap<>(); for (int key : keys) map.compute(key % 40, (k, v) -> v == null ? 1 : v + k); return map.hashCode(); }
    public static int lookUpPrice(String name) { return PRICES.get(name); }
    public static int useIdentityMap(String[] words) { Map<Object, Integer> map = new IdentityHashMap<>(); for (String word : words) map.put(word, 1); map.put(new Object(), 2); return map.size(); }
    public static String useEnumMap(int day) { Map<DayOfWeek, Integer> map = new EnumMap<>(DayOfWeek.class); map.put(DayOfWeek.of(day % 8), day); return map + " " + EnumSet.complementOf(EnumSet.copyOf(map.keySet())); }
    public static int useWeakMap(String text) { Map<String, Integer> map = new WeakHashMap<>(); map.put(text, 3); return map.get(text) + text.length(); }
    public static String drainQueue(int[] numbers) { PriorityQueue<Integer> queue = new PriorityQueue<>(Comparator.reverseOrder()); queue.addAll(boxAll(numbers)); return queue.poll() + " " + queue.peek(); }
    public static String rotateDeque(int[] numbers, int count) { ArrayDeque<Integer> deque = new ArrayDeque<>(boxAll(numbers)); for (int i = 0; i < (count & 15); i++) deque.removeFirst(); return String.valueOf(deque.peekFirst()); }
    public static String editLinkedList(int[] numbers, int index) { List<Integer> list = new LinkedList<>(boxAll(numbers)); try { list.remove(index % 20); return list.subList(0, 1).toString(); } catch (IndexOutOfBoundsException e) { return e.getMessage(); } }
    public static int modifyWhileIterating(int[] numbers) { List<Integer> list = boxAll(numbers); for (Integer number : list) if (number == 1) list.add(2); return list.size(); }
    public static String sortWords(String[] words) { List<String> list = new ArrayList<>(Arrays.asList(words)); list.sort(Comparator.comparingInt(String::length).thenComparing(Comparator.naturalOrder())); return String.join("|", list); }
    public static int sortNumbers(int[] numbers) { List<Integer> list = boxAll(numbers); Collections.sort(list); return Collections.binarySearch(list, 0) + list.hashCode(); }
    public static long sortLongs(long[] numbers) { Arrays.sort(numbers); return numbers[numbers.length / 2]; }
    public static int shuffle(int[] numbers, long seed) { List<Integer> list = boxAll(numbers); Collections.shuffle(list, new Random(seed)); return list.hashCode(); }
    public static String copyImmutably(String[] words) { try { return String.valueOf(Set.of(words).size()) + List.of(words).indexOf("a"); } catch (IllegalArgumentException e) { return e.getMessage(); } }
    public static String setBits(int[] indexes) { BitSet bits = new BitSet(); for (int index : indexes) bits.flip(index & 255); return bits.cardinality() + " " + bits.get(0, 40); }
    public static String copyOnWrite(String[] words) { List<String> list = new CopyOnWriteArrayList<>(words); list.removeIf(String::isEmpty); return list.toString(); }
    public static int useSkipList(int[] keys) { ConcurrentSkipListSet<Integer> set = new ConcurrentSkipListSet<>(boxAll(keys)); return set.first() + set.size(); }

    public static long sumStream(int[] numbers) { return Arrays.stream(numbers).filter(n -> n % 3 != 0).mapToLong(n -> (long) n * n).sum(); }
    public static String groupWords(String[] words) { return Arrays.stream(words).collect(groupingBy(String::length, TreeMap::new, counting())).toString(); }
    public static String joinDistinct(String text) { return text.chars().distinct().sorted().mapToObj(Character::toString).collect(joining(",", "[", "]")); }
    public static String flattenWords(String[] words) { return Stream.of(words).flatMap(word -> Stream.of(word.split(" "))).skip(1).limit(5).toList().toString(); }
    public static String summarize(double[] numbers) { DoubleSummaryStatistics statistics = DoubleStream.of(numbers).summaryStatistics(); return statistics.getAverage() + " " + statistics.getMax(); }
    public static String partitionNumbers(int[] numbers) { return boxAll(numbers).stream().collect(partitioningBy(n -> n < 0, summingLong(n -> n))).toString(); }
    public static String mapDuplicates(String[] words) { try { return Stream.of(words).collect(toMap(word -> word, String::length)).toString(); } catch (IllegalStateException e) { return e.getMessage(); } }
    public static int iterateStream(int seed) { return Stream.iterate(seed, n -> n / 2).takeWhile(n -> n != 0).reduce(Integer::sum).orElseThrow(); }
    public static String chainOptional(String text) { return Optional.of(text).filter(Predicate.not(String::isBlank)).map(String::strip).flatMap(it -> it.length() > 6 ? Optional.empty() : Optional.of(it + it)).orElseGet(() -> "none"); }
    public static int composeFunctions(int number) { Function<Integer, Integer> twice = n -> n * 2; return number < 0 ? twice.andThen(Math::abs).apply(number) : twice.compose((Integer n) -> n + number).apply(3); }

    public static String capitalize(String text) { return WORD.matcher(text).replaceAll(match -> match.group(1).toUpperCase() + match.group(2)); }
    public static boolean matchText(String text) { return text.matches("(?i)[a-z]+(\\s+\\p{L}+)*"); }
    public static String compilePattern(String text, int selector) { try { return Pattern.compile((selector & 1) == 0 ? text + "+" : "(" + text).pattern(); } catch (PatternSyntaxException e) { return e.getDescription(); } }
    public static String splitText(String text) { return Arrays.toString(text.split("[aeiou]+", 4)); }
    public static String formatNumbers(int number, long wide) { return number % 2 == 0 ? String.format("%5d|%-8x|", number, wide) : String.format("%,d %b %08o", wide, true, number); }
    public static String formatReal(double real) { return real > 0 ? String.format("%.3f", real) : String.format("%10.2e %s", real, real); }
    public static String formatBadly(String text, int selector) { try { return String.format((selector & 1) == 0 ? "%s" : "%d", text); } catch (IllegalFormatException e) { return e.toString(); } }
    public static String formatDecimal(double real) { return new DecimalFormat("#,##0.0#").format(real); }
    public static String formatMessage(String text, int number) { return number % 3 == 0 ? text : MessageFormat.format("{0} has {1}", text, number); }
    public static String changeCase(String text) { return text.toUpperCase(Locale.ROOT) + text.toLowerCase().indexOf("e") + text.compareToIgnoreCase("Reheat"); }
    public static String editText(String text, int index) { try { return new StringBuilder(text).reverse().insert(index % 9, 1.5f).deleteCharAt(0).toString().replace("e", "ee").repeat(2); } catch (StringIndexOutOfBoundsException e) { return e.getMessage(); } }
    public static String encodeText(String text) { return Base64.getEncoder().encodeToString(text.getBytes(UTF_8)) + new String(text.getBytes(UTF_16BE), ISO_8859_1).length() + HexFormat.of().formatHex(text.getBytes(US_ASCII)); }
    public static int tokenize(String text) { StringTokenizer tokens = new StringTokenizer(text); return tokens.countTokens() + tokens.nextToken().codePointAt(0); }
    public static String scanText(String text) { Scanner scanner = new Scanner(text + " 42"); return scanner.next() + scanner.hasNextInt(); }
    public static String parseNumber(String text, long number) { try { return Long.toString(Integer.parseInt(number % 3 == 0 ? text : Long.toString(number)), 36); } catch (NumberFormatException e) { return e.getMessage(); } }
    public static double parseReal(double real) { return Double.parseDouble(Double.toString(real)) + Float.parseFloat(Float.toHexString((float) real)); }

    public static String raisePower(long base, int exponent) { return BigInteger.valueOf(base).pow(exponent & 15).mod(BigInteger.TEN.pow(30)).toString(); }
    public static String divideDecimals(long dividend, int divisor) { try { return BigDecimal.valueOf(dividend, 2).divide(new BigDecimal(divisor), MathContext.DECIMAL64).toPlainString(); } catch (ArithmeticException e) { return e.getMessage(); } }
    public static long multiplyExactly(long first, int second) { return Math.multiplyExact(first, second) + Math.floorMod(first, 7); }
    public static double computeAngles(double real) { return real < 0 ? Math.sin(real) + Math.exp(real / 100) + Math.atan(real) : Math.pow(real, 0.3) + Math.log(real) + Math.hypot(real, 2); }
    public static String addDays(int days) { return LocalDate.of(2020, 2, 29).plusDays(days % 100_000).atTime(1, 2).plus(Duration.ofMinutes(days)).toString(); }
    public static String parseDate(int day) { try { return LocalDate.parse("2021-02-" + (day & 31)).getDayOfWeek().toString(); } catch (DateTimeException e) { return e.getMessage(); } }
    public static String buildUuid(long high, long low) { return UUID.fromString(new UUID(high, low).toString()).toString(); }
    public static long packBuffer(long wide, int index) { ByteBuffer buffer = ByteBuffer.allocate(16).order(ByteOrder.LITTLE_ENDIAN).putLong(wide).putDouble(wide); return buffer.getInt(index % 16); }
    public static String writeData(String text, long wide) throws IOException { ByteArrayOutputStream bytes = new ByteArrayOutputStream(); try (DataOutputStream output = new DataOutputStream(bytes)) { output.writeUTF(text); output.writeLong(wide); } DataInputStream input = new DataInputStream(new ByteArrayInputStream(bytes.toByteArray())); return input.readUTF() + input.readLong(); }
    public static String readLines(String text) throws IOException { try (BufferedReader reader = new BufferedReader(new StringReader(text.replace(' ', '\n')), 16)) { return reader.readLine() + reader.lines().count(); } }

    public static int useThreadLocal(String text) { StringBuilder builder = BUILDER.get(); builder.setLength(0); return builder.append(text).length(); }
    public static int useLock(int selector) { LOCK.lock(); try { return (selector & 1) == 0 ? LOCK.getHoldCount() : useLock(0); } finally { LOCK.unlock(); } }
    public static long useAtomics(long wide, String text) { AtomicReference<String> reference = new AtomicReference<>(text); LongAdder adder = new LongAdder(); adder.add(wide); return new AtomicLong(wide).accumulateAndGet(3, Math::max) + adder.sum() + (wide < 0 ? reference.updateAndGet(it -> it + "!").length() : 0); }
    public static String completeFuture(int number) { return CompletableFuture.completedFuture(number & 1).thenApply(n -> 10 / n).handle((n, error) -> n + " " + error).join(); }
}
