//! Explains a JVM's crash: its instruction, its Java frames, the origin of the bad value, and a
//! diagnosis.
//!
//! The compiled code is blamed only with a finding of the verifier. Whatever is inferred and not
//! recorded is marked as such.

mod diagnosis;
mod excerpt;
mod explanation;
mod findings;
mod frames;
mod instruction;
mod methods;
mod origins;
mod slice;

pub use explanation::*;
pub use methods::CrashInput;

use crate::model::{Crash, CrashEvent};
use methods::StackMethods;

/// Explains the crash of `input`.
pub fn explain_crash(input: &CrashInput) -> CrashExplanation {
    let (crash, methods) = (input.crash, StackMethods::decode(input));
    let fault = instruction::analyze_fault(input, &methods);
    let field_name = fault.as_ref().and_then(|fault| fault.field_name.as_deref());
    let threads = frames::describe_threads(input, &methods, field_name);
    let mut explanation = CrashExplanation {
        pc: crash.pc,
        release: input.process.facts.release,
        diagnosis: diagnosis::diagnose_crash(crash, fault.as_ref(), &threads),
        missing_parts: list_missing_parts(input, &methods),
        threads,
        ..describe_event(crash)
    };
    let reports = findings::verify_methods(input, &methods, explanation.diagnosis.kind);
    findings::add_findings(&mut explanation, &reports, fault.as_ref());
    if let Some(fault) = fault {
        explanation.fault_address = explanation.fault_address.or(fault.address);
        explanation.instruction = Some(fault.text);
        explanation.registers = fault.registers;
        explanation.origins = fault.origins.iter().map(|origin| origin.describe()).collect();
        explanation.excerpt = fault.excerpt;
    }
    explanation
}

fn describe_event(crash: &Crash) -> CrashExplanation {
    let mut explanation = CrashExplanation::default();
    match crash.event.clone() {
        CrashEvent::Signal { name, code, fault_address } => {
            (explanation.signal, explanation.signal_code) = (Some(name), code);
            explanation.fault_address = fault_address;
        }
        CrashEvent::InternalError { position, .. } => {
            explanation.error = Some(format!("internal error at {position}"));
        }
        CrashEvent::OutOfMemory { .. } => explanation.error = Some("out of memory".to_owned()),
        CrashEvent::Unknown => {}
    }
    explanation
}

fn list_missing_parts(input: &CrashInput, methods: &StackMethods) -> Vec<String> {
    let mut parts = input.crash.missing_parts.clone();
    parts.extend(methods.describe_missing_code(input));
    let truncated_count = input.crash.threads.iter().filter(|thread| thread.is_truncated).count();
    if truncated_count > 0 {
        parts.push(format!("the outer frames of {truncated_count} of the Java threads"));
    }
    parts
}
