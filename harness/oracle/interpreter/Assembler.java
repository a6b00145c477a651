import java.io.*;
import java.nio.file.*;
import java.util.*;

/**
 * Writes the class {@code Opcodes}, which has a method for each opcode that needs no field or call,
 * those that javac never emits included. Usage: {@code Assembler DIRECTORY}.
 */
public class Assembler {
    /** The last version that allows subroutines and needs no stack map. */
    static final int VERSION = 49;
    /** In the order of the opcodes that load, store and return. */
    static final String[] TYPES = {"I", "J", "F", "D", "Ljava/lang/String;"};
    static final int ILOAD = 21, ILOAD_0 = 26, ISTORE = 54, ISTORE_0 = 59, IRETURN = 172, WIDE = 196;

    final ByteArrayOutputStream poolBytes = new ByteArrayOutputStream(), methodBytes = new ByteArrayOutputStream();
    final DataOutputStream pool = new DataOutputStream(poolBytes), methods = new DataOutputStream(methodBytes);
    int poolCount = 1, methodCount;

    public static void main(String[] args) throws IOException {
        Assembler assembler = new Assembler();
        assembler.addConstants();
        assembler.addLocals();
        assembler.addArithmetic();
        assembler.addStackOperations();
        assembler.addArrays();
        assembler.addBranches();
        Files.write(Path.of(args[0], "Opcodes.class"), assembler.buildClass());
    }

    void addConstants() throws IOException {
        addOperation(1, "", TYPES[4]);
        for (int opcode = 2; opcode <= 15; opcode++) addOperation(opcode, "", opcode < 9 ? "I" : opcode < 11 ? "J" : opcode < 14 ? "F" : "D");
        addMethod("bipush", "()I", 16, -100, IRETURN);
        addMethod("sipush", "()I", 17, -100, 7, IRETURN);
        pool.write(new byte[] {3, -1, 2, 3, 4, 5, -8, 7, 6, 5, -4, 3, 2, 1});
        int index = poolCount;
        poolCount += 3;
        addMethod("ldc", "()I", 18, index, 19, 0, index, 104, IRETURN);
        addMethod("ldc2", "()J", 20, 0, index + 1, IRETURN + 1);
    }

    void addLocals() throws IOException {
        for (int type = 0; type < TYPES.length; type++) {
            String descriptor = "(" + TYPES[type] + ")" + TYPES[type];
            int load = ILOAD_0 + 4 * type, store = ISTORE_0 + 4 * type;
            addMethod("locals" + type, descriptor, load, store + 1, load + 1, store + 2, load + 2, store + 3, load + 3,
                    ISTORE + type, 9, ILOAD + type, 9, WIDE, ISTORE + type, 1, 2, WIDE, ILOAD + type, 1, 2, store, load, IRETURN + type);
        }
        addMethod("increment", "(I)I", 0, 132, 0, -7, WIDE, 132, 0, 0, -100, 1, ILOAD_0, IRETURN);
        for (String narrow : "Z B C S".split(" ")) addMethod("return" + narrow, "(I)" + narrow, ILOAD_0, IRETURN);
    }

    void addArithmetic() throws IOException {
        for (int opcode = 96; opcode <= 119; opcode++) addOperation(opcode, TYPES[opcode % 4].repeat(opcode < 116 ? 2 : 1), TYPES[opcode % 4]);
        for (int opcode = 120; opcode <= 131; opcode++) addOperation(opcode, TYPES[opcode % 2] + TYPES[opcode < 126 ? 0 : opcode % 2], TYPES[opcode % 2]);
        int opcode = 133;
        for (String types : "IJ IF ID JI JF JD FI FJ FD DI DJ DF II II II JJI FFI FFI DDI DDI".split(" ")) {
            addOperation(opcode++, types.substring(0, types.length() - 1), types.substring(types.length() - 1));
        }
    }

    /** Each method pushes four numbers, rearranges them, and hashes the stack. */
    void addStackOperations() throws IOException {
        int[] heights = {3, 2, 5, 5, 5, 6, 6, 6, 4};
        for (int opcode = 87; opcode <= 95; opcode++) {
            List<Integer> code = new ArrayList<>(List.of(ILOAD_0, ILOAD_0 + 1, ILOAD_0 + 2, ILOAD_0 + 3, opcode));
            for (int count = 1; count < heights[opcode - 87]; count++) code.addAll(List.of(16, 31, 104, 96));
            code.add(IRETURN);
            addMethod("opcode" + opcode, "(IIII)I", code.stream().mapToInt(it -> it).toArray());
        }
    }

    /** Each method stores its second parameter at index 0, and returns the element at index 1. */
    void addArrays() throws IOException {
        String[] elements = {"I", "J", "F", "D", TYPES[4], "B", "C", "S", "Z"};
        for (int index = 0; index < elements.length; index++) {
            int type = index < TYPES.length ? index : 0, offset = index == 8 ? 5 : index;
            addMethod("array" + index, "([" + elements[index] + TYPES[type] + ")" + TYPES[type],
                    42, 3, ILOAD + type, 1, 79 + offset, 42, 4, 46 + offset, IRETURN + type);
        }
    }

    void addBranches() throws IOException {
        for (int opcode = 153; opcode <= 164; opcode++) {
            int[] operands = opcode < 159 ? new int[] {ILOAD_0, 0} : new int[] {ILOAD_0, ILOAD_0 + 1};
            // Both operands are reduced to -1, 0 or 1, so that equal ones are frequent.
            addMethod("opcode" + opcode, "(II)I", ILOAD_0, 5, 112, ISTORE_0, ILOAD_0 + 1, 5, 112, ISTORE_0 + 1,
                    operands[0], operands[1], opcode, 0, 5, 3, IRETURN, 4, IRETURN);
        }
        String descriptor = "(" + TYPES[4] + TYPES[4] + ")I";
        for (int opcode : new int[] {165, 166}) addMethod("opcode" + opcode, descriptor, 42, 43, opcode, 0, 5, 3, IRETURN, 42, 42, opcode, 0, 5, 4, IRETURN, 5, IRETURN);
        for (int opcode : new int[] {198, 199}) addMethod("opcode" + opcode, descriptor, 42, opcode, 0, 5, 3, IRETURN, 1, opcode, 0, 5, 4, IRETURN, 5, IRETURN);
        addMethod("jumps", "(I)I", 167, 0, 5, ILOAD_0, IRETURN, 132, 0, 3, 200, -1, -1, -1, -5);
        addMethod("subroutines", "(I)I", 168, 0, 13, 168, 0, 10, 201, 0, 0, 0, 13, ILOAD_0, IRETURN,
                76, 132, 0, 5, 169, 1, 77, 132, 0, -70, WIDE, 169, 0, 2);
    }

    /** Adds a method that applies {@code opcode} to its parameters, which have one letter each. */
    void addOperation(int opcode, String parameters, String result) throws IOException {
        int[] code = new int[2 * parameters.length() + 2];
        for (int index = 0, slot = 0; index < parameters.length(); index++) {
            int type = "IJFD".indexOf(parameters.charAt(index));
            code[2 * index] = ILOAD + type;
            code[2 * index + 1] = slot;
            slot += 1 + type % 2;
        }
        code[code.length - 2] = opcode;
        code[code.length - 1] = IRETURN + Arrays.asList(TYPES).indexOf(result);
        addMethod("opcode" + opcode, "(" + parameters + ")" + result, code);
    }

    void addMethod(String name, String descriptor, int... code) throws IOException {
        methodCount++;
        writeShorts(methods, 0x9, addText(name), addText(descriptor), 1, addText("Code"), 0, 12 + code.length, 8, 300, 0, code.length);
        for (int value : code) methods.write(value);
        writeShorts(methods, 0, 0);
    }

    int addText(String text) throws IOException {
        pool.write(1);
        pool.writeUTF(text);
        return poolCount++;
    }

    int addClass(String name) throws IOException {
        int text = addText(name);
        pool.write(7);
        pool.writeShort(text);
        return poolCount++;
    }

    byte[] buildClass() throws IOException {
        int thisClass = addClass("Opcodes"), superclass = addClass("java/lang/Object");
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        DataOutputStream output = new DataOutputStream(bytes);
        writeShorts(output, 0xcafe, 0xbabe, 0, VERSION, poolCount);
        poolBytes.writeTo(output);
        writeShorts(output, 0x21, thisClass, superclass, 0, 0, methodCount);
        methodBytes.writeTo(output);
        writeShorts(output, 0);
        return bytes.toByteArray();
    }

    static void writeShorts(DataOutputStream output, int... values) throws IOException {
        for (int value : values) output.writeShort(value);
    }
}
