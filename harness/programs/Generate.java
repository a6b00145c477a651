import java.util.*;

/**
 * Prints a class of random methods for the replay oracle: arithmetic of every type, loops that C2
 * vectorises, switches, objects, locks and calls. Usage: {@code java Generate.java SEED COUNT}.
 */
public class Generate {
    static final String[] TYPES = {"int", "long", "float", "double", "byte", "short", "char"};
    static final String[] INTEGER_OPERATORS = {"+", "-", "*", "&", "|", "^", "<<", ">>", ">>>"};
    static final String[] INTEGER_CALLS = {
        "Math.min(#, #)", "Math.max(#, #)", "Math.abs(#)", "$.bitCount(#)", "$.numberOfLeadingZeros(#)",
        "$.numberOfTrailingZeros(#)", "$.reverseBytes(#)", "$.reverse(#)", "$.rotateLeft(#, (int) #)",
        "$.rotateRight(#, 13)", "$.signum(#)", "$.compare(#, #)", "$.compareUnsigned(#, #)", "$.lowestOneBit(#)",
        "# / (# | 1)", "# % (# | 1)", "# / 7", "# % 1000", "~#", "-#",
    };
    static final String[] FLOAT_CALLS = {
        "Math.min(#, #)", "Math.max(#, #)", "Math.abs(#)", "Math.sqrt(#)", "Math.floor(#)", "Math.ceil(#)",
        "Math.rint(#)", "Math.round(#)", "Math.fma(#, #, #)", "Math.signum(#)", "$.compare(#, #)", "-#",
    };

    final Random random;
    /** The two types that this method mostly works in. */
    final String[] types;
    /** The index of the loop that is being written, if any. */
    String index;
    boolean mayCall;

    Generate(Random random) {
        this.random = random;
        types = new String[] {pick(TYPES), pick(TYPES)};
        mayCall = random.nextInt(4) == 0;
    }

    public static void main(String[] args) {
        Random random = new Random(Long.parseLong(args[0]));
        System.out.println("public class Generated {");
        System.out.println("static class Node { int count; long total; double weight; Node next; int[] data; }");
        System.out.println("static final class Leaf extends Node { byte mark; }");
        System.out.println("static Node far(Node node) { return node.next == null ? node : node.next; }");
        for (int n = 0; n < Integer.parseInt(args[1]); n++) System.out.println(new Generate(random).method("m" + n));
        System.out.println("}");
    }

    String pick(String... choices) { return choices[random.nextInt(choices.length)]; }

    String method(String name) {
        String first = types[0], second = types[1], result = pick(types), body = statements(2);
        return String.format("public static %s %s(%s x0, %s x1, int k, %s[] a0, %s[] a1, Node p, Node q) {\n%sreturn %s;\n}",
                result, name, first, second, first, second, body, value(result, 2));
    }

    String statements(int depth) {
        StringBuilder text = new StringBuilder();
        for (int n = 1 + random.nextInt(3); n > 0; n--) text.append(statement(depth)).append('\n');
        return text.toString();
    }

    String statement(int depth) {
        int side = random.nextInt(2);
        switch (random.nextInt(depth == 0 ? 4 : 11)) {
            case 0: return "x" + side + " " + pick("=", "+=") + " " + value(types[side], 2) + ";";
            case 1: case 2: return element(side) + " = " + value(types[side], 2) + ";";
            case 3: return onObjects();
            case 4: return "if (" + condition(1) + ") {\n" + statements(depth - 1) + "} else {\n" + statements(0) + "}";
            case 5: return cases();
            case 6: return "synchronized (" + pick("p", "q", "a0") + ") {\n" + statements(depth - 1) + "}";
            default: return index == null ? loop(depth) : statement(0);
        }
    }

    String onObjects() {
        String node = pick("p", "q"), other = pick("p", "q");
        switch (random.nextInt(mayCall ? 9 : 7)) {
            case 0: return "if (" + other + ".next != null) " + node + " = " + other + ".next;";
            case 1: return node + ".count += " + value("int", 1) + ";";
            case 2: return "{ Node n = new " + pick("Node", "Leaf") + "(); n.next = " + other + "; n.weight = " + value("double", 1) + "; " + node + " = n; }";
            case 3: return "if (" + node + " instanceof Leaf) ((Leaf) " + node + ").mark ^= k;";
            case 4: return node + " = " + condition(0) + " ? p : q;";
            case 5: return node + ".data = new int[k & 7];";
            case 6: return "a0 = a0.clone();";
            default: return node + " = far(" + other + ");";
        }
    }

    String cases() {
        StringBuilder text = new StringBuilder("switch (" + value("int", 1) + " & 31) {\n");
        for (int key = 0; key < 24; key += 1 + random.nextInt(2)) text.append("case " + key + ": " + statement(0) + pick("", " break;", " break;") + "\n");
        return text + "}";
    }

    String loop(int depth) {
        index = "i";
        String head = pick("int i = 0; i < a0.length; i++", "int i = 0; i < a0.length; i++", "int i = a0.length - 1; i >= 0; i--", "int i = 1; i < a1.length; i += 2");
        String body = random.nextBoolean() ? statement(0) : statements(depth - 1);
        index = null;
        return "for (" + head + ") {\n" + body + "}";
    }

    String element(int side) { return "a" + side + "[" + (index == null ? "(k & 255) % a" + side + ".length" : index) + "]"; }

    String condition(int depth) {
        String type = pick(types);
        return value(type, depth) + " " + pick("<", "<=", "!=", ">") + " " + value(type, depth);
    }

    String value(String type, int depth) { return "((" + type + ") (" + (depth == 0 ? leaf() : operation(type, depth - 1)) + "))"; }

    String leaf() {
        switch (random.nextInt(8)) {
            case 0: return String.valueOf(random.nextInt() >> random.nextInt(32));
            case 1: return index == null ? pick("k", "p.count", "q.total", "p.weight") : pick(index, "k");
            case 2: case 3: return "x" + random.nextInt(2);
            default: return element(random.nextInt(2));
        }
    }

    String operation(String wanted, int depth) {
        String type = random.nextInt(5) == 0 ? pick(TYPES) : wanted;
        boolean isFloat = type.equals("float") || type.equals("double");
        if (!isFloat && !type.equals("long")) type = "int";
        String form;
        switch (random.nextInt(8)) {
            case 0: return leaf();
            case 1: form = condition(0) + " ? # : #"; break;
            case 2: case 3: form = pick(isFloat ? FLOAT_CALLS : INTEGER_CALLS); break;
            default: form = "# " + (isFloat ? pick("+", "-", "*", "/") : pick(INTEGER_OPERATORS)) + " #";
        }
        form = form.replace("$", type.equals("int") ? "Integer" : Character.toUpperCase(type.charAt(0)) + type.substring(1));
        StringBuilder text = new StringBuilder();
        for (char symbol : form.toCharArray()) text.append(symbol == '#' ? value(type, depth) : String.valueOf(symbol));
        return text.toString();
    }
}
