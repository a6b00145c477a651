import java.util.*;

/** Methods that take and return collections, and some whose replay must stop. */
public class Orders {
    record Line(String item, int count) { }

    static Map<String, Integer> sumCounts(List<Line> lines) {
        Map<String, Integer> totals = new TreeMap<>();
        for (Line line : lines) totals.merge(line.item(), line.count(), Integer::sum);
        return totals;
    }

    static List<Object> describeStock(Map<String, List<Integer>> stock, Set<String> items) {
        items.retainAll(stock.keySet());
        return List.of(items.size(), (long) stock.get("pen").size(), Set.of(7), Map.of(1, stock.get("pen")));
    }

    static int scale(int count) { return count < 0 ? count * 1234567 : count; }

    static int print(int count) {
        if (count < 0) System.out.println(count);
        return count;
    }

    public static void main(String[] args) {
        for (int count = 0; count < 400; count++) {
            sumCounts(new ArrayList<>(List.of(new Line("pen", count))));
            describeStock(new HashMap<>(Map.of("pen", new ArrayList<>())), new HashSet<>());
            print(scale(count));
        }
    }
}
