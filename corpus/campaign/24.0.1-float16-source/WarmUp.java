/** Warms up the tests that the arguments name. It prints each name first, which identifies a test that crashes the JVM. */
public class WarmUp {
    public static void main(String[] names) throws ReflectiveOperationException {
        // An unloaded class would end each path that uses it in an uncommon trap.
        Test.consume(new Object[] {new Test.Leaf(), new Test.Branch()});
        for (String name : names) {
            System.out.println(name);
            ((Test) Class.forName(name).getDeclaredConstructor().newInstance()).warmUp();
        }
    }
}
