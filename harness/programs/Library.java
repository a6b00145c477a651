import java.util.ArrayList;
import java.util.HashMap;

/** Warms up the JDK methods that harness/scenarios/library-*.toml replay from a snapshot. */
public class Library {
    static int parse(String digits) {
        int value = 0;
        for (int i = 0; i < digits.length(); i++) {
            int digit = digits.charAt(i) - '0';
            if (digit < 0 || digit > 9) throw new IllegalArgumentException();
            value = 10 * value + digit;
        }
        return value;
    }

    static int parseOr(String digits, int fallback) {
        try {
            return parse(digits);
        } catch (IllegalArgumentException e) {
            return fallback;
        }
    }

    public static void main(String[] args) {
        String[] words = {"a", "b", "q", "17", "204", "the lazy dog", "A"};
        long sink = 0;
        for (int round = 0; round < 3000; round++) {
            HashMap<String, String> map = new HashMap<>();
            ArrayList<String> list = new ArrayList<>(2);
            StringBuilder text = new StringBuilder(4);
            for (int i = 0; i < words.length; i++) {
                String word = new String(words[i].toCharArray());
                if (map.get(word) == null && i < 4) map.put(words[i], word);
                sink += (map.get(word) == null ? 0 : 1) + (list.add(word) ? 1 : 0) + parseOr(word, -1);
                sink += text.append(word).length() + words[5].indexOf(word);
            }
        }
        System.err.println(sink);
    }
}
