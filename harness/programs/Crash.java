import java.lang.reflect.Field;
import sun.misc.Unsafe;

/** Crashes the JVM inside compiled code, by following a reference that it has overwritten. */
public class Crash {
    static class Node {
        Node next;
        int value;
    }

    static int sum(Node node) {
        int sum = 0;
        for (; node != null; node = node.next) {
            sum += node.value;
        }
        return sum;
    }

    public static void main(String[] args) throws Exception {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        Unsafe unsafe = (Unsafe) field.get(null);
        Node list = new Node();
        list.next = new Node();
        for (int i = 0; i < 50_000; i++) {
            sum(list);
        }
        unsafe.putInt(list, unsafe.objectFieldOffset(Node.class.getDeclaredField("next")), 0x7ffffff0);
        sum(list);
    }
}
