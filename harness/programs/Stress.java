import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.ref.WeakReference;
import java.lang.reflect.Field;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.util.*;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.Collectors;
import java.util.zip.CRC32;
import sun.misc.Unsafe;

// Correct code that looks wrong to a careless verifier, and shapes that compilers rarely emit.
// Run it with -XX:CompileCommand=dontinline,Stress::far* so that the far* methods stay calls.
public class Stress {
    static final Unsafe UNSAFE = unsafe();
    static final MethodHandle SUM = handle();
    static long sink;

    static final class Node {
        Node next;
        Object item;
        long address;
        int size;
    }

    static void far() { sink++; }
    static void farLong(long value) { sink += value; }
    static long farAddress(Node node) { return node.address; }
    static Object farItem(Node node) { return node.item; }
    static void farPair(Object first, Object second) { if (first == second) sink++; }
    static void farThrow(int n) { if (n % 16 == 0) throw new IllegalStateException(); }

    static long offHeap(Node node) {
        long address = node.address;
        far();
        UNSAFE.putInt(address + 12, node.size);
        return UNSAFE.getInt(address + 8) + UNSAFE.getLong(address + 16);
    }

    static long offHeapResult(Node node, int index) {
        long address = farAddress(node);
        far();
        return UNSAFE.getInt(address + 16 + 4L * (index & 7));
    }

    static void looksDecoded(Node node) {
        long bits = Integer.toUnsignedLong(node.size) << 3;
        far();
        farLong(bits);
    }

    static long looksScaled(Node node) {
        long offset = Integer.toUnsignedLong(node.size) << 3;
        far();
        return UNSAFE.getLong(node.address + offset);
    }

    static int eitherHeap(Object base, long offset) {
        int sum = 0;
        for (int n = 0; n < 8; n++) {
            sum += UNSAFE.getByte(base, offset + n);
            far();
        }
        return sum;
    }

    static void passedOn(Node node) { farPair(farItem(node), farItem(node.next)); }

    static long farMany(Object a, int b, Object c, long d, Object e, Object f, Object g, int h,
                        Object i, double j, long k, Object l) {
        far();
        farPair(g, i);
        farPair(a, l);
        return b + d + h + k + (long) j + (c == e ? 1 : 0) + f.hashCode();
    }

    static Object caught(Node node, int n) {
        Object before = node.item;
        Node other = node.next;
        try {
            farThrow(n);
            other = node;
            farThrow(n + 1);
            return other;
        } catch (IllegalStateException e) {
            farPair(before, other.item);
            return before;
        } finally {
            node.size = n & 7;
        }
    }

    static int faults(Node node, int[] values, Object text, int n) {
        try {
            return node.next.next.size + values[n & 15] / (n & 3) + ((String) text).length();
        } catch (NullPointerException | ArithmeticException | ClassCastException e) {
            return values.length;
        } catch (ArrayIndexOutOfBoundsException e) {
            return node.size;
        }
    }

    static int locked(Node node, int n) {
        synchronized (node) {
            far();
            synchronized (node.next) {
                farThrow(n | 1);
                node.notifyAll();
                return node.next.size;
            }
        }
    }

    static long interior(long[][] rows, int column) {
        long sum = 0;
        for (long[] row : rows) {
            row[column] += sum;
            far();
            sum += row[column] + row[column + 1];
        }
        return sum;
    }

    static int crowded(Node[] n, long rounds) {
        Node a = n[0], b = n[1], c = n[2], d = n[3], e = n[4], f = n[5], g = n[6], h = n[7];
        Node i = n[8], j = n[9], k = n[10], l = n[11], m = n[12], o = n[13], p = n[14];
        for (long round = rounds; round > 0; round = round * 7 / 8) {
            Node first = a.next;
            a = b; b = c; c = d; d = e; e = f; f = g; g = h; h = i; i = j; j = k; k = l; l = m;
            m = o; o = p; p = first;
        }
        return a.size + b.size + c.size + d.size + e.size + f.size + g.size + h.size + i.size
            + j.size + k.size + l.size + m.size + o.size + p.size;
    }

    static Object chosen(Node node, int n) {
        Object item = node.item;
        switch (n % 24) {
            case 0: far(); break;
            case 1: item = node; break;
            case 2: item = new int[n & 7][2]; break;
            case 3: item = new Object[2][2][2][1][1][1]; break;
            case 4: item = farItem(node); break;
            case 5: item = n; break;
            case 6: item = null; break;
            case 7: item = new long[n & 31].clone(); break;
            case 8: sink += (long) (n % 3.5); break;
            case 9: sink += (int) Math.pow(n, 0.3); break;
            case 10: sink += (long) Math.sin(n); break;
            case 11: sink += System.nanoTime() & 1; break;
            case 12: item = Thread.currentThread(); break;
            case 13: item = node.getClass(); break;
            case 14: sink += System.identityHashCode(node); break;
            case 15: item = new WeakReference<>(node).get(); break;
            case 16: item = Arrays.copyOf(new Node[] {node}, 3, Object[].class); break;
            case 17: sink += Node.class.isInstance(item) ? 1 : 0; break;
            case 18: sink += (long) Math.log(n + 1f); break;
            case 19: sink += item instanceof Comparable ? 1 : 0; break;
            default: item = "" + n;
        }
        far();
        return item;
    }

    static void scaled(int[] values, int rounds) {
        for (int round = 0; round < rounds; round++) {
            far();
            for (int n = 0; n < values.length; n++) values[n] += round;
        }
    }

    static int sum(int a, Object b) { return a + b.hashCode(); }

    static void library(int n, ByteBuffer direct, Map<String, Object> map, AtomicReference<Object> cell)
            throws Throwable {
        String key = "k\u00e9y" + n % 97;
        map.merge(key, n, (a, b) -> b);
        cell.compareAndSet(cell.getAndSet(key), map);
        direct.putLong(8 * (n & 7), n).putInt(4, key.indexOf("y1"));
        byte[] bytes = key.repeat(5).getBytes(StandardCharsets.UTF_8);
        CRC32 crc = new CRC32();
        crc.update(bytes);
        sink += direct.getLong(8) + crc.getValue() + (int) SUM.invokeExact(n, (Object) key);
        sink += MessageDigest.getInstance("SHA-256").digest(bytes)[0];
        sink += Base64.getEncoder().encodeToString(bytes).compareTo(key);
        sink += new BigInteger(1, bytes).pow(3).mod(BigInteger.valueOf(n + 7L)).intValue();
        if (n % 8 == 0) {
            sink += map.keySet().stream().filter(k -> k.matches(".*1\\d")).sorted()
                .collect(Collectors.joining(String.format("%5d", n))).length();
        }
    }

    public static void main(String[] args) throws Throwable {
        Node[] nodes = new Node[16];
        Arrays.setAll(nodes, n -> new Node());
        for (int n = 0; n < nodes.length; n++) {
            nodes[n].next = nodes[(n + 1) % nodes.length];
            nodes[n].item = n % 2 == 0 ? "item" : new Object();
            nodes[n].address = UNSAFE.allocateMemory(256);
        }
        ByteBuffer direct = ByteBuffer.allocateDirect(128);
        Map<String, Object> map = new ConcurrentHashMap<>();
        AtomicReference<Object> cell = new AtomicReference<>();
        int[] values = new int[200];
        for (int n = 0; n < 12_000; n++) {
            Node node = nodes[n & 15];
            sink += offHeap(node) + offHeapResult(node, n) + looksScaled(node) + locked(node, n);
            looksDecoded(node);
            passedOn(node);
            sink += eitherHeap(values, 16) + eitherHeap(null, node.address);
            sink += farMany(node, n, map, n, cell, direct, values, n, nodes, n, n, node.item);
            farPair(caught(node, n), chosen(node, n));
            sink += faults(n % 5 == 0 ? new Node() : node, new int[12], node.item, n);
            sink += interior(new long[3][4], n & 1) + crowded(nodes, 50);
            scaled(values, 3);
            library(n, direct, map, cell);
        }
        System.err.println(sink != 0);
    }

    static Unsafe unsafe() {
        try {
            Field field = Unsafe.class.getDeclaredField("theUnsafe");
            field.setAccessible(true);
            return (Unsafe) field.get(null);
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    static MethodHandle handle() {
        try {
            return MethodHandles.lookup().findStatic(Stress.class, "sum",
                MethodType.methodType(int.class, int.class, Object.class));
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }
}
