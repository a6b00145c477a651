//! Formatted instructions assemble back to the original instructions.
//!
//! `REHEAT_LOGS=a.txt:b.txt cargo test --test read round_trips -- --nocapture` measures this on
//! other logs.

use iced_x86::{Decoder, DecoderOptions, Formatter, GasFormatter, Instruction, IntelFormatter};
use reheat::internals::arch::assembler::{AssembleError, assemble};
use reheat::internals::arch::{decode_code, x86_64::decode::decode_machine_instruction};
use reheat::internals::model::Segment;
use reheat::internals::read::Dump;
use std::{collections::BTreeMap, path::PathBuf};

fn get_log_paths() -> Vec<PathBuf> {
    let corpus =
        ["stock/ledger-17.txt", "stock/ledger-25.txt", "debug-build/ledger-17-debug-g1.txt.xz"];
    match std::env::var_os("REHEAT_LOGS") {
        Some(paths) => std::env::split_paths(&paths).collect(),
        None => corpus.map(crate::common::corpus).into(),
    }
}

fn format_instruction(formatter: &mut dyn Formatter, instruction: &Instruction) -> String {
    let mut text = String::new();
    formatter.format(instruction, &mut text);
    text
}

fn decode_valid_instructions(segment: &Segment) -> Vec<Instruction> {
    let instructions = decode_code(segment).instructions.into_iter();
    let decoded = instructions.map(|it| decode_machine_instruction(segment, it.pc));
    decoded.filter(|it| !it.is_invalid()).collect()
}

fn decode(bytes: &[u8], address: u64) -> Instruction {
    Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode()
}

#[test]
fn every_instruction_round_trips_in_both_syntaxes() {
    let mut formatters: [Box<dyn Formatter>; 2] =
        [Box::new(GasFormatter::new()), Box::new(IntelFormatter::new())];
    let mut canonical_formatter = IntelFormatter::new();
    canonical_formatter.options_mut().set_memory_size_options(iced_x86::MemorySizeOptions::Always);
    let (mut total_count, mut identical_count, mut failures) = (0, 0, BTreeMap::new());
    for log in get_log_paths() {
        let dump = Dump::open(&log).unwrap();
        for method in (0..dump.headers().len()).map(|index| dump.method(index).unwrap()) {
            for original in &decode_valid_instructions(&method.code) {
                let expected = format_instruction(&mut canonical_formatter, original);
                for formatter in &mut formatters {
                    let text = format_instruction(formatter.as_mut(), original);
                    total_count += 1;
                    let Ok(bytes) = assemble(&text, original.ip(), original.len()) else {
                        failures
                            .entry(format!("{:?}", original.code()))
                            .or_insert((0, text, original.len()))
                            .0 += 1;
                        continue;
                    };
                    let decoded = decode(&bytes, original.ip());
                    assert_eq!(
                        (format_instruction(&mut canonical_formatter, &decoded), decoded.len()),
                        (expected.clone(), original.len()),
                        "{text}"
                    );
                    identical_count +=
                        usize::from(method.code.get(original.ip(), original.len()) == Some(&bytes));
                }
            }
        }
    }
    let failure_count: usize = failures.values().map(|row| row.0).sum();
    println!(
        "{total_count} lines, {identical_count} with the same bytes, {failure_count} rejected: {failures:#?}"
    );
    assert!(total_count > 10_000 && failure_count * 1000 <= total_count);
}

/// Each text is the output of binutils, Capstone or the Kenai plugin for its bytes.
#[test]
fn other_disassemblers_text_assembles_to_original_bytes() {
    let cases: &[(&str, &[u8])] = &[
        ("mov    %eax,-0x14000(%rsp)", b"\x89\x84\x24\x00\xc0\xfe\xff"),
        ("movl\t%eax, -81920(%rsp)", b"\x89\x84\x24\x00\xc0\xfe\xff"),
        ("mov     dword ptr [rsp+0ffffffffffffa000h],eax", b"\x89\x84\x24\x00\xa0\xff\xff"),
        ("movsbl 0x38(%r15),%edi", b"\x41\x0f\xbe\x7f\x38"),
        ("movabs rdx,0x0", b"\x48\xba\0\0\0\0\0\0\0\0"),
        ("data16 data16 nopw 0x0(%rax,%rax,1)", b"\x66\x66\x66\x0f\x1f\x84\0\0\0\0\0"),
        ("data16 data16 xchg %ax,%ax", b"\x66\x66\x66\x90"),
        ("nop", b"\x66\x66\x90"),
        ("rep rex.W stos %al,%es:(%rdi)", b"\xf3\x48\xaa"),
        ("repnz scas rax,QWORD PTR es:[rdi]", b"\xf2\x48\xaf"),
        ("lock cmpxchg QWORD PTR [rsi],r10", b"\xf0\x4c\x0f\xb1\x16"),
        ("shl    %eax", b"\xd1\xe0"),
        ("callq  *0x40(%rbx)", b"\xff\x53\x40"),
        ("retq", b"\xc3"),
        ("repz retq", b"\xf3\xc3"),
        ("jmpq   0x1010", b"\xe9\x0b\0\0\0"),
        ("jmpq   *%r10", b"\x41\xff\xe2"),
        ("jmpq   *(%r10,%r11,1)", b"\x43\xff\x24\x1a"),
        ("leaveq", b"\xc9"),
        ("pushfq", b"\x9c"),
        ("pushq  $0x1", b"\x6a\x01"),
        ("xbeginq 0x1010", b"\xc7\xf8\x0a\0\0\0"),
        ("movd   %rax,%xmm0", b"\x66\x48\x0f\x6e\xc0"),
        ("call   0x1010 = SharedRuntime::name(JavaThread*)", b"\xe8\x0b\0\0\0"),
        ("addb\t\t%al, (%rax)", b"\0\0"),
        ("enter  $0x3,$0x0", b"\xc8\x03\0\0"),
        ("jnbe    1010h", b"\x0f\x87\x0a\0\0\0"),
        ("test    dword ptr [1106h],eax", b"\x85\x05\0\x01\0\0"),
        ("test   %eax,0x100(%rip)        # 0x1106", b"\x85\x05\0\x01\0\0"),
        ("vcmpltps %ymm2,%ymm1,%ymm0", b"\xc5\xf4\xc2\xc2\x01"),
        ("vmovdqu64 YMMWORD PTR [rbx]{k7},ymm0", b"\x62\xf1\xfe\x2f\x7f\x03"),
        ("vaddpd zmm0,zmm1,QWORD BCST [rax]", b"\x62\xf1\xf5\x58\x58\x00"),
        ("fsubp  %st,%st(1)", b"\xde\xe1"),
        ("fsubp  st(1),st", b"\xde\xe9"),
        ("fxch   %st(1)", b"\xd9\xc9"),
    ];
    for (text, bytes) in cases {
        assert_eq!(assemble(text, 0x1000, bytes.len()).as_deref(), Ok(*bytes), "{text}");
    }
}

/// `objdump -M suffix` prints every suffix that old binutils did by default, and more.
#[test]
fn objdump_text_with_size_suffixes_round_trips() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut examples = BTreeMap::new();
    for dump in get_log_paths().iter().map(|log| Dump::open(log).unwrap()) {
        for method in (0..dump.headers().len()).map(|index| dump.method(index).unwrap()) {
            for it in decode_valid_instructions(&method.code) {
                let form = (it.code(), it.op_kinds().collect::<Vec<_>>());
                examples.insert(form, method.code.get(it.ip(), it.len()).unwrap().to_vec());
            }
        }
    }
    let code: Vec<u8> = examples.values().flatten().copied().collect();
    std::fs::write(&file, &code).unwrap();
    let mut canonical_formatter = IntelFormatter::new();
    canonical_formatter.options_mut().set_memory_size_options(iced_x86::MemorySizeOptions::Always);
    let mut objdump = std::process::Command::new("objdump");
    objdump.args(["-D", "-b", "binary", "-m", "i386:x86-64", "-M", "suffix", "--no-show-raw-insn"]);
    let listing = crate::common::Output::of(objdump.arg(file.path())).exits(0).stdout;
    let rows: Vec<_> = listing.lines().filter_map(|line| line.split_once(":\t")).collect();
    assert!(rows.len() >= examples.len() && listing.contains("jmpq"), "{listing}");
    let mismatches = rows.iter().filter(|(address, text)| {
        let address = u64::from_str_radix(address.trim(), 16).unwrap();
        let original = decode(&code[address as usize..], address);
        let actual = assemble(text, address, original.len());
        let actual = actual
            .map(|bytes| format_instruction(&mut canonical_formatter, &decode(&bytes, address)));
        actual != Ok(format_instruction(&mut canonical_formatter, &original))
    });
    assert_eq!(mismatches.collect::<Vec<_>>(), Vec::<&(&str, &str)>::new());
}

#[test]
fn invalid_or_ambiguous_text_is_rejected() {
    let get_error = |text, length| assemble(text, 0x1000, length).unwrap_err();
    assert_eq!(get_error("ldr x0, [x1]", 4), AssembleError::Unknown);
    assert_eq!(get_error("add $0x100,%al", 2), AssembleError::Unknown);
    assert_eq!(get_error("lea rdi,[r10+r8d*4+0x10]", 5), AssembleError::Unknown);
    assert_eq!(get_error("jmpb   0x1010", 2), AssembleError::Unknown);
    assert_eq!(get_error("popcntq %eax,%ebx", 4), AssembleError::Unknown);
    assert_eq!(get_error("mov %rax,%r10#d", 3), AssembleError::Unknown);
    assert_eq!(get_error("inc [rax]", 2), AssembleError::Ambiguous);
    // A missing line after these instructions would give them these lengths.
    assert_eq!(get_error("mov 0xc(%rsi),%eax", 6), AssembleError::Length);
    assert_eq!(get_error("add $0x8,%ebx", 6), AssembleError::Length);
    assert_eq!(get_error("push $0x1", 3), AssembleError::Length);
    assert_eq!(get_error("push %rbp", 2), AssembleError::Length);
}
