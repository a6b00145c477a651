/** The program that the debugger's tests step through. They find lines by the comments on them. */
public class Account {
    long balance;
    int depositCount;

    static long addFee(long amount) {
        return amount - amount / 10; // callee
    }

    void record(long amount) {
        balance += amount; // store
    }

    static long deposit(Account account, long[] amounts) {
        for (int index = 0; index < amounts.length; index++) {
            long net = addFee(amounts[index]); // call
            account.record(net); // inlined
            account.depositCount++;
        }
        return account.balance;
    }

    public static void main(String[] args) {
        for (int count = 0; count < 20_000; count++) deposit(new Account(), new long[] {count, 2, 3});
    }
}
