//! `replay --gdb`, driven by the real GDB. Expected values come from `Account.java`.

use crate::common::{self, Output, reheat};
use crate::find_line;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

const DEPOSIT: &str = "corpus/crash/account-25.txt --scenario harness/scenarios/account-deposit.toml \
    --source harness/programs/crash";

/// Runs `commands` in GDB, connected to `target`, and returns what it printed.
fn run_gdb(target: &str, commands: &[&str]) -> String {
    let mut gdb = Command::new("gdb");
    gdb.current_dir(common::root()).args([
        "-batch",
        "-nx",
        "-ex",
        &format!("target remote {target}"),
    ]);
    gdb.args(commands.iter().flat_map(|command| ["-ex", command]));
    let Output { stdout, stderr, .. } = Output::of(&mut gdb).exits(0);
    // GDB prints the output of `monitor` to its standard error.
    stdout + &stderr
}

fn debug_replay(arguments: &str, commands: &[&str]) -> String {
    run_gdb(&format!("| {} replay {arguments} --gdb -", env!("CARGO_BIN_EXE_reheat")), commands)
}

#[track_caller]
fn assert_contains_in_order(output: &str, expected: &[&str]) {
    expected.iter().fold(output, |rest, part| {
        rest.split_once(part)
            .unwrap_or_else(|| panic!("no `{part}` in its position in:\n{output}"))
            .1
    });
}

fn get_position(marker: &str) -> String {
    format!("Account.java:{}", find_line("crash/Account.java", marker))
}

#[test]
fn gdb_breaks_at_a_line_watches_a_field_and_steps_back_to_its_write() {
    let [callee, call, store, inlined] =
        ["// callee", "// call\n", "// store", "// inlined"].map(get_position);
    let output = debug_replay(
        DEPOSIT,
        &[
            "set $balance = (long *) ($rsi + 16)",
            &format!("break {callee}"),
            "continue",
            "backtrace",
            "delete",
            "watch -location *$balance",
            "continue",
            "continue",
            "reverse-stepi",
            "x/i $pc",
            "backtrace",
            "reverse-continue",
            "printf \"balance %ld\\n\", *$balance",
            "reverse-continue",
            "delete",
            "continue",
            "printf \"result %ld\\n\", $rax",
        ],
    );
    assert_contains_in_order(
        &output,
        &[
            "\nBreakpoint 1",
            "Account::addFee () at ",
            &callee,
            "return amount - amount / 10;",
            "in Account::deposit () at ",
            &call,
            "in replay ()",
            "Old value = 5\nNew value = 95",
            "Old value = 95\nNew value = 275",
            "Old value = 275\nNew value = 95",
            "=> 0x",
            ",0x10(%",
            "Account::record () at ",
            &store,
            "Account::deposit () at ",
            &inlined,
            "balance 5\n",
            "No more reverse-execution history",
            "result 545\n",
        ],
    );
}

#[test]
fn line_in_a_rotated_loop_stops_in_the_first_iteration() {
    let break_at_call = format!("break {}", get_position("// call\n"));
    let print_balance = "printf \"balance %ld\\n\", *$balance";
    let commands = [
        "set $balance = (long *) ($rsi + 16)",
        &break_at_call,
        "continue",
        print_balance,
        "delete",
        "next",
        "next",
        "next",
        "next",
    ];
    let output = debug_replay(DEPOSIT, &commands);
    assert_contains_in_order(
        &output,
        &["// call\n", "balance 5\n", "// inlined", "depositCount++", "index++", "// call\n"],
    );
}

#[test]
fn reverse_steps_retrace_the_forward_steps() {
    let print_state = "printf \"state %lx %lx %lx %lx\\n\", $pc, $sp, $rax, $rbp";
    let mut commands = vec![print_state];
    for step in ["stepi", "reverse-stepi"] {
        commands.extend([step, print_state].repeat(60));
    }
    let output = debug_replay(DEPOSIT, &commands);
    let states: Vec<_> = output.lines().filter(|line| line.starts_with("state ")).collect();
    assert!(states.len() == 121 && states[0] != states[60], "{output}");
    assert!(states.iter().eq(states.iter().rev()), "{output}");
}

#[test]
fn monitor_prints_the_map_the_scope_and_an_object() {
    let output = debug_replay(
        DEPOSIT,
        &[
            "monitor object rsi",
            "break Account::addFee",
            "continue",
            "finish",
            "monitor oopmap",
            "reverse-continue",
            "monitor scope",
            "monitor object 0x8",
            "monitor result",
        ],
    );
    let expected = [
        "Account at 0x",
        r#""balance":5"#,
        "balance: *(long *) 0x",
        "=Oop  0x",
        "Account::addFee (c2",
        "0x8 refers to no object",
        "returned 545",
    ];
    assert_contains_in_order(&output, &expected);
    assert!(output.contains(", long[]\n") && output.contains(", Account\n"), "{output}");
}

#[test]
fn edits_change_the_result_and_survive_reverse_execution() {
    let set_balance = "set *(long *) ($rsi + 16) = 1005";
    let commands = [
        set_balance,
        "break Account::addFee",
        "continue",
        "set $rsi = 0",
        "delete",
        "continue",
        "reverse-continue",
        "continue",
        "monitor result",
    ];
    assert_contains_in_order(&debug_replay(DEPOSIT, &commands), &["returned 1455"]);
}

#[test]
fn faulting_code_stops_at_its_instruction() {
    let arguments = "corpus/crash/hs_err-21.log --arg '{\"int@12\": 1, \"int@16\": 2147483632}'";
    let output = debug_replay(arguments, &["continue", "x/i $pc"]);
    assert_contains_in_order(&output, &["signal SIGSEGV", "Crash::sum", "add    0xc(%"]);
}

#[test]
fn server_listens_on_loopback_only() {
    let mut command = common::command();
    command.arg("replay").args(DEPOSIT.split_whitespace()).args(["--gdb", "0"]);
    let mut server = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut notes = BufReader::new(server.stderr.take().unwrap()).lines().map(Result::unwrap);
    let address =
        notes.find_map(|note| Some(note.split_once("target remote ")?.1.to_owned())).unwrap();
    assert!(address.starts_with("127.0.0.1:"), "{address}");
    let output = run_gdb(
        &address,
        &["continue", "print $rax", "remote get /etc/hostname /dev/null", "kill"],
    );
    assert_contains_in_order(&output, &["= 545", "No such file"]);
    assert!(server.wait().unwrap().success());

    let refused = reheat(["replay", "corpus/crash/account-25.txt", "--gdb", "0.0.0.0:0"]).exits(2);
    assert!(refused.stderr.contains("loopback"), "{}", refused.stderr);
}
