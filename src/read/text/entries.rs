//! Finds a method's entry points. HotSpot labels the aligned ones, and the code shows the others.

use super::body::MethodText;
use crate::arch::idioms;
use crate::ir::Code;
use crate::model::*;

const VERIFIED: &str = "Verified Entry Point";
const VERIFIED_VALUE: &str = "Verified Value Entry Point";
const VERIFIED_VALUE_RO: &str = "Verified Value Entry Point (RO)";
const UNVERIFIED: &str = "Entry Point";
const UNVERIFIED_VALUE: &str = "Value Entry Point";
const OSR: &str = "OSR Entry Point";
const DEOPT: &str = "Deopt Handler Entry Point";

/// Sets `method.entries` and `method.is_static`. `stubs` is the start of the stub section, if the
/// section list gives it.
pub fn find_entry_points(
    method: &mut Method,
    code: &Code,
    body: &MethodText,
    stubs: Option<Address>,
) {
    let (start, compiler) = (method.code.start, method.header.compiler);
    let stubs = stubs.or(body.find_label("Stub Code")).or(body.find_label("Exception Handler"));
    let instructions = &code.instructions.raw;
    let main_length = instructions.partition_point(|it| stubs.is_none_or(|stubs| it.pc < stubs));
    let (main_code, stub_code) = instructions.split_at(main_length);
    let is_osr = method.header.osr_bci.is_some();
    let labeled = body.find_label(VERIFIED_VALUE).filter(|_| !is_osr).or(body.find_label(VERIFIED));
    let standard = labeled.unwrap_or(start);
    let scalarized = if is_osr { Vec::new() } else { find_scalarized_entries(body, standard) };
    let is_standard_first = scalarized.iter().all(|entry| standard < entry.address);
    let find_first_instruction = || Some(main_code.iter().find(|it| !it.is_padding())?.pc);
    let unverified = body.find_label(UNVERIFIED_VALUE).or_else(|| {
        body.find_label(UNVERIFIED).or_else(find_first_instruction).filter(|_| is_standard_first)
    });
    let unverified = unverified.filter(|&pc| pc < standard);

    // Only an instance method has an inline cache check.
    let is_c1_or_c2 = matches!(compiler, Compiler::C1 | Compiler::C2);
    let checks_receiver =
        unverified.is_some() || !is_standard_first && body.find_label(UNVERIFIED_VALUE) != labeled;
    let is_static = labeled.filter(|_| is_c1_or_c2 && !is_osr).map(|_| !checks_receiver);
    method.is_static = is_static.or(body.has_receiver.map(|has_receiver| !has_receiver));

    let find_osr_entry = || {
        body.find_label(OSR).or_else(|| match compiler {
            Compiler::C1 => method.get_instruction_set().find_c1_osr_entry(main_code),
            // C2 starts with a breakpoint at the standard entry.
            _ => main_code.iter().find(|it| !it.is_padding() && !it.is_call()).map(|it| it.pc),
        })
    };
    let deopt_call = stub_code.array_windows().find(|pair| idioms::is_deopt_handler(pair));
    let deopt_entry = stub_code.iter().find(|it| idioms::starts_deopt_handler(it));
    let deopt_entry = deopt_entry.or(deopt_call.map(|[_, jump]| jump));
    method.entries = EntryPoints {
        verified: is_osr.then(find_osr_entry).flatten().unwrap_or(standard),
        unverified,
        stubs,
        exception_handler: body.find_label("Exception Handler").or_else(|| {
            let is_deopt_call = |pc| deopt_call.is_some_and(|[call, _]| call.pc == pc);
            method
                .get_instruction_set()
                .find_exception_handler(stub_code)
                .filter(|&pc| is_c1_or_c2 && !is_deopt_call(pc))
        }),
        deopt_handler: (body.find_label("Deopt Handler Code").or(body.find_label(DEOPT)))
            .or(deopt_entry.map(|entry| entry.pc)),
        scalarized,
        has_value_convention: body.find_label(VERIFIED_VALUE).is_some(),
    };
}

/// The verified entries other than `standard`, which takes the declared parameters.
fn find_scalarized_entries(body: &MethodText, standard: Address) -> Vec<ScalarizedEntry> {
    let labels = [(body.find_label(VERIFIED), false), (body.find_label(VERIFIED_VALUE_RO), true)];
    let entries = labels.into_iter().filter_map(|(address, has_buffered_receiver)| {
        let address = address.filter(|&address| address != standard)?;
        let signature = body.signatures.iter().find(|signature| signature.address == address);
        let parameters = signature.and_then(|it| it.parameters.iter().cloned().collect());
        Some(ScalarizedEntry { address, has_buffered_receiver, parameters })
    });
    let mut entries: Vec<_> = entries.collect();
    entries.dedup_by_key(|entry| entry.address);
    entries
}

/// Returns an error message if an entry label is unknown or missing.
pub fn find_label_error(body: &MethodText) -> Option<String> {
    let known =
        [VERIFIED, VERIFIED_VALUE, VERIFIED_VALUE_RO, UNVERIFIED, UNVERIFIED_VALUE, OSR, DEOPT];
    let mut labels = body.labels.iter().map(|label| label.0);
    if let Some(label) = labels.find(|it| it.contains("Entry Point") && !known.contains(it)) {
        return Some(format!("the label `{label}` is from no JDK that reheat knows"));
    }
    // Verified entries are aligned, so a JDK that prints one of its value labels prints both.
    let has_value_labels = [VERIFIED_VALUE, VERIFIED_VALUE_RO, UNVERIFIED_VALUE]
        .iter()
        .any(|label| body.find_label(label).is_some());
    let required = [VERIFIED, VERIFIED_VALUE, VERIFIED_VALUE_RO];
    let required = &required[..if has_value_labels { required.len() } else { 1 }];
    let missing = required.iter().find(|label| body.find_label(label).is_none())?;
    Some(format!("the label of the {} is missing", missing.to_lowercase()))
}

/// Infers the ABI from the register through which the receiver or the OSR buffer is first accessed.
pub fn infer_abi(method: &Method, code: &Code) -> Option<Abi> {
    const MAX_ACCESS_DISTANCE: usize = 12;
    let is_osr = method.header.osr_bci.is_some();
    let entry = if is_osr { Some(method.entries.verified) } else { method.entries.unverified };
    let instructions = code.get_suffix(code.find_index(entry?)?).iter();
    instructions.filter(|it| !it.is_nop()).take(MAX_ACCESS_DISTANCE).find_map(|instruction| {
        let base = instruction.get_memory_operand()?.base?;
        Abi::find_by_first_argument(base)
    })
}
