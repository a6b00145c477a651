import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** Methods whose repeated calls differ from their first, or need the VM's stubs. Run with -Xbatch. */
public final class Repeated {
    static final int[] CURSOR = new int[1], TICKETS = {10, 11, 12, 13, 14};

    static int[] copyRange(int[] values) {
        return Arrays.copyOfRange(values, 1, values.length - 1);
    }

    static int growList(int count) {
        List<String> list = new ArrayList<>();
        for (int index = 0; index < count; index++) list.add("x");
        return list.size();
    }

    static int sumCached(int[] cell, int count) {
        if (cell[0] == 0) {
            for (int index = 0; index < count; index++) cell[0] += index ^ cell[0];
        }
        return cell[0];
    }

    static int takeNext(int[] cursor, int[] values) {
        return values[cursor[0]++];
    }

    static int takeTicket() {
        return TICKETS[CURSOR[0]++];
    }

    static int halve(int value) {
        return value < 0 ? describe(value) : value / 2;
    }

    static int describe(int value) {
        return -value * 3;
    }

    static int[][] createGrid(int size) {
        return new int[size][size];
    }

    static long sumSquares(int count) {
        long sum = 0;
        for (int index = 0; index < count; index++) sum += (long) index * index;
        return sum;
    }

    public static void main(String[] args) {
        for (int round = 0; round < 20_000; round++) {
            copyRange(new int[40]);
            growList(30);
            sumCached(new int[] {round & 1}, 20);
            takeNext(new int[1], new int[1]);
            takeTicket();
            CURSOR[0] = 0;
            halve(round);
            createGrid(3);
            sumSquares(100);
        }
    }
}
