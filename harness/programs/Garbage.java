import java.util.HashMap;

// Methods that keep references alive across safepoints. Prints each call as a case of a scenario.
public class Garbage {
    static final class Node {
        final Node left, right;
        final long weight;

        Node(Node left, Node right, long weight) {
            this.left = left;
            this.right = right;
            this.weight = weight;
        }
    }

    static final Object[] TABLE = new Object[4];
    static Node latest;

    static Node buildTree(int depth) {
        return depth == 0 ? null : new Node(buildTree(depth - 1), buildTree(depth - 1), depth);
    }

    static long sumTree(Node node) {
        return node == null ? 1 : 3 * sumTree(node.left) + sumTree(node.right) + node.weight;
    }

    static long recurse(int depth) {
        return sumTree(buildTree(depth));
    }

    static int opaque(int value) {
        return value ^ 5;
    }

    static long scanArray(int length) {
        int[] values = new int[length];
        long sum = 0;
        for (int index = 1; index < length; index++) {
            values[index] = opaque(index) + values[index - 1];
            sum += values[index];
        }
        return sum;
    }

    static long storeInPinned(int count) {
        latest = null;
        for (int index = 0; index < count; index++) {
            TABLE[index & 3] = latest = new Node(latest, null, opaque(index));
        }
        return sumTree(latest) + ((Node) TABLE[1]).weight;
    }

    static long holdLock(int depth) {
        Node lock = latest = new Node(null, null, depth);
        synchronized (lock) {
            return sumTree(new Node(lock, buildTree(depth), 0));
        }
    }

    static long fillMap(int count) {
        HashMap<Integer, int[]> map = new HashMap<>();
        for (int key = 0; key < count; key++) map.put(key * 100, new int[] {key});
        return map.get(300)[0] + map.size();
    }

    // Allocates `count` times 8 KiB, of which little stays reachable.
    static long churn(int count) {
        long[][] recent = new long[8][];
        long sum = 0;
        for (int index = 0; index < count; index++) {
            long[] old = recent[index & 7], block = new long[1024];
            block[1023] = index;
            recent[index & 7] = block;
            if (old != null) sum += old[1023];
        }
        return sum;
    }

    static void printCase(String method, int argument, long result) {
        System.out.println(method + " " + argument + " " + result);
    }

    public static void main(String[] args) {
        for (int round = 0; round < 6000; round++) {
            recurse(3);
            scanArray(20);
            storeInPinned(5);
            holdLock(2);
            fillMap(14);
            churn(10);
        }
        printCase("recurse", 4, recurse(4));
        printCase("scanArray", 21, scanArray(21));
        printCase("storeInPinned", 9, storeInPinned(9));
        printCase("holdLock", 3, holdLock(3));
        printCase("fillMap", 14, fillMap(14));
        printCase("churn", 12, churn(12));
        printCase("churn", 20000, churn(20000));
    }
}
