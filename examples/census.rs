//! Counts the C1 and C2 methods that contain an instruction which the engines do not support.
//!
//! Usage: `cargo run --release --example census -- FILE...`

use reheat::internals::arch::{decode_code, x86_64::decode::decode_machine_instruction};
use reheat::internals::engine::x86_64::is_supported;
use reheat::internals::model::Compiler;
use reheat::internals::read::Dump;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for file in std::env::args().skip(1) {
        let dump = Dump::open(Path::new(&file))?;
        let (mut method_count, mut unsupported_count, mut forms) = (0u32, 0u32, BTreeSet::new());
        let mut methods_by_mnemonic: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (index, header) in dump.headers().iter().enumerate() {
            if !matches!(header.compiler, Compiler::C1 | Compiler::C2) {
                continue;
            }
            let segment = dump.method(index)?.code;
            let pcs =
                decode_code(&segment).instructions.into_iter().map(|instruction| instruction.pc);
            let code: Vec<_> = pcs.map(|pc| decode_machine_instruction(&segment, pc)).collect();
            forms.extend(code.iter().map(|instruction| instruction.code()));
            let unsupported: Vec<_> =
                code.iter().filter(|instruction| !is_supported(instruction)).collect();
            (method_count, unsupported_count) =
                (method_count + 1, unsupported_count + u32::from(!unsupported.is_empty()));
            for instruction in unsupported {
                methods_by_mnemonic.entry(instruction.mnemonic()).or_default().insert(&header.name);
            }
        }
        let (percent, form_count) =
            (100.0 * f64::from(unsupported_count) / f64::from(method_count.max(1)), forms.len());
        println!(
            "{file}: {method_count} methods, {form_count} forms; {unsupported_count} unsupported ({percent:.2}%)"
        );
        for (mnemonic, names) in methods_by_mnemonic {
            println!(
                "  {mnemonic:?} in {}, such as {:?}",
                names.len(),
                Vec::from_iter(names.iter().take(3))
            );
        }
    }
    Ok(())
}
