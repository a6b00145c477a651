import java.lang.foreign.*;
import java.lang.invoke.*;
import java.nio.*;
import java.time.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import java.util.concurrent.locks.*;
import java.util.regex.*;
import java.util.stream.*;
import java.util.zip.*;
import javax.crypto.*;
import javax.crypto.spec.*;
import jdk.incubator.vector.*;

// The newer parts of the platform: virtual threads, foreign memory, vectors and patterns.
// Needs JDK 21 or later, --enable-preview and --add-modules jdk.incubator.vector.
public class Modern {
    sealed interface Term {}
    record Number(long value) implements Term {}
    record Sum(Term left, Term right) implements Term {}
    record Negation(Term inner) implements Term {}

    static final VectorSpecies<Float> FLOATS = FloatVector.SPECIES_PREFERRED;
    static final VectorSpecies<Byte> BYTES = ByteVector.SPECIES_PREFERRED;
    static final VarHandle SLOTS = MethodHandles.arrayElementVarHandle(Object[].class);
    static final Pattern WORD = Pattern.compile("(\\w+)=(\\d+|\"[^\"]*\")");
    static final MethodHandle LENGTH = Linker.nativeLinker().downcallHandle(
        Linker.nativeLinker().defaultLookup().find("strlen").orElseThrow(),
        FunctionDescriptor.of(ValueLayout.JAVA_LONG, ValueLayout.ADDRESS));

    static long value(Term term) {
        return switch (term) {
            case Number(long value) -> value;
            case Sum(Term left, Term right) -> value(left) + value(right);
            case Negation(Term inner) -> -value(inner);
        };
    }

    static float dot(float[] a, float[] b) {
        FloatVector sum = FloatVector.zero(FLOATS);
        for (int i = 0; i < a.length; i += FLOATS.length()) {
            VectorMask<Float> mask = FLOATS.indexInRange(i, a.length);
            sum = FloatVector.fromArray(FLOATS, a, i, mask).fma(FloatVector.fromArray(FLOATS, b, i, mask), sum);
        }
        return sum.reduceLanes(VectorOperators.ADD);
    }

    static long spaces(MemorySegment text) {
        long count = 0;
        for (long i = 0; i + BYTES.length() <= text.byteSize(); i += BYTES.length())
            count += ByteVector.fromMemorySegment(BYTES, text, i, ByteOrder.nativeOrder()).eq((byte) ' ').trueCount();
        return count;
    }

    static long foreign(int n, byte[] onHeap) throws Throwable {
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment text = arena.allocate(128);
            MemorySegment.copy(onHeap, 0, text, ValueLayout.JAVA_BYTE, 0, n & 63);
            MemorySegment either = (n & 1) == 0 ? text : MemorySegment.ofArray(onHeap);
            long sum = (long) LENGTH.invokeExact(text) + spaces(either) + text.mismatch(either);
            for (long i = 0; i < 64; i += 4) sum += either.get(ValueLayout.JAVA_INT_UNALIGNED, i) + Objects.hash(i, n);
            return sum;
        }
    }

    static long buffers(ByteBuffer buffer, int n) {
        buffer.clear();
        while (buffer.remaining() >= 16) buffer.putLong(n).putInt(String.valueOf(n).length()).putFloat(n);
        CRC32C check = new CRC32C();
        check.update(buffer.flip());
        return check.getValue();
    }

    static long threads(Object[] slots) throws Exception {
        LongAdder total = new LongAdder();
        ReentrantLock lock = new ReentrantLock();
        try (ExecutorService pool = Executors.newVirtualThreadPerTaskExecutor()) {
            IntStream.range(0, 40).forEach(i -> pool.submit(() -> {
                SLOTS.getAndSet(slots, i & 7, "task " + i);
                SLOTS.compareAndExchange(slots, i & 3, slots[0], total);
                lock.lock();
                try { Thread.yield(); } finally { lock.unlock(); }
                synchronized (slots) { total.add(i); }
            }));
        }
        return total.sum();
    }

    static long text(int n) {
        String line = "a%d=%d b=\"\u03c0 %s\"".formatted(n & 7, n, LocalDate.ofEpochDay(n));
        return WORD.matcher(line).results().collect(Collectors.groupingBy(match -> match.group(1), TreeMap::new, Collectors.counting())).size();
    }

    public static void main(String[] args) throws Throwable {
        byte[] bytes = "some words, and then more ".repeat(8).getBytes();
        ByteBuffer[] buffers = {ByteBuffer.allocate(96), ByteBuffer.allocateDirect(96)};
        Cipher cipher = Cipher.getInstance("AES/CTR/NoPadding");
        cipher.init(Cipher.ENCRYPT_MODE, new SecretKeySpec(new byte[16], "AES"));
        long sink = 0;
        for (int n = 0; n < 8000; n++) {
            sink += value(new Sum(new Number(n), new Negation(new Number(3)))) + (long) dot(new float[37], new float[37]);
            sink += foreign(n, bytes) + buffers(buffers[n & 1], n) + text(n) + Base64.getEncoder().encode(cipher.update(bytes)).length;
            if (n % 40 == 0) sink += threads(new Object[8]);
        }
        System.out.println(sink);
    }
}
