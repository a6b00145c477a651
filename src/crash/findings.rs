//! Verifies the compiled methods of a crashed JVM, and ranks the findings by their relation to the
//! crash.

use super::explanation::{CrashExplanation, CrashFinding, DiagnosisKind, FindingRelation};
use super::instruction::Fault;
use super::methods::{CrashInput, StackMethods};
use crate::model::{Header, JavaType};
use crate::verify::{self, Finding, MethodReport, Verdict};

/// Whether a wrong oop map can cause a crash of this kind.
fn may_be_caused_by_map(kind: DiagnosisKind) -> bool {
    use DiagnosisKind::*;
    matches!(kind, InvalidReference | Collector | Stub | Vm | Unknown)
}

/// Verifies the methods on the stacks, and all others too if one of them may have caused the crash.
pub fn verify_methods(
    input: &CrashInput,
    methods: &StackMethods,
    kind: DiagnosisKind,
) -> Vec<(usize, MethodReport)> {
    let Some((dump, process_index)) = input.dump else { return Vec::new() };
    let is_selected = |&index: &usize| {
        dump.headers()[index].run == process_index
            && (may_be_caused_by_map(kind) || methods.decoded.contains_key(&index))
    };
    let indexes: Vec<_> = (0..dump.headers().len()).filter(is_selected).collect();
    let options = verify::Options { runs_dynamic_check: false, ..verify::Options::default() };
    let reports = verify::verify_methods(dump, &indexes, &options, &|_| {});
    indexes.into_iter().zip(reports).collect()
}

/// Adds the findings of `reports`, and blames the JIT compiler if one of them explains the crash.
pub fn add_findings(
    explanation: &mut CrashExplanation,
    reports: &[(usize, MethodReport)],
    fault: Option<&Fault>,
) {
    let is_verified = |(_, report): &&(usize, MethodReport)| {
        matches!(report.verdict, Verdict::Clean | Verdict::Faulty)
    };
    explanation.verified_method_count = reports.iter().filter(is_verified).count();
    for &(method_index, MethodReport { ref header, ref findings, .. }) in reports {
        for finding in findings {
            let relation = find_relation(explanation, fault, header, finding);
            explanation.findings.push(CrashFinding {
                header: header.clone(),
                finding: finding.clone(),
                relation,
                method_index,
            });
        }
    }
    explanation.findings.sort_by_key(|finding| finding.relation);

    let diagnosis = &mut explanation.diagnosis;
    let is_reference_fault =
        matches!(diagnosis.kind, DiagnosisKind::InvalidReference | DiagnosisKind::Collector);
    let Some(relation) = explanation.findings.first().map(|finding| finding.relation) else {
        return;
    };
    let is_proof = relation == FindingRelation::InvalidValueOnStack;
    if is_proof && may_be_caused_by_map(diagnosis.kind)
        || is_reference_fault && relation <= FindingRelation::ReturnsBadValueType
    {
        diagnosis.evidence.insert(0, format!("the symptom is {}", diagnosis.kind.get_summary()));
        (diagnosis.kind, diagnosis.is_tentative) = (DiagnosisKind::FaultyOopMap, !is_proof);
    }
}

fn find_relation(
    explanation: &CrashExplanation,
    fault: Option<&Fault>,
    header: &Header,
    finding: &Finding,
) -> FindingRelation {
    let frames = explanation.threads.iter().flat_map(|thread| &thread.frames);
    let own_frames: Vec<_> = frames
        .filter(|it| it.id == Some(header.id) && it.compiler == Some(header.compiler))
        .collect();
    let at_safepoint: Vec<_> = own_frames.iter().filter(|it| it.pc == Some(finding.pc)).collect();
    let mut references = at_safepoint.iter().flat_map(|frame| &frame.references);
    let values = || fault.into_iter().flat_map(|fault| &fault.origins).map(|origin| &origin.value);
    let result_type = header.descriptor.as_ref().map(|descriptor| &descriptor.result);
    // Nearly any method may return an `Object`.
    let result_type =
        result_type.filter(|it| it.is_reference() && **it != JavaType::object("java.lang.Object"));

    if references.any(|it| Some(it.location) == finding.location && it.is_invalid == Some(true)) {
        FindingRelation::InvalidValueOnStack
    } else if (values().flat_map(|value| &value.crossings))
        .any(|&(pc, location)| pc == finding.pc && Some(location) == finding.location)
    {
        FindingRelation::CrossedByBadValue
    } else if !at_safepoint.is_empty() {
        FindingRelation::SafepointOnStack
    } else if result_type.is_some() && values().any(|value| value.java_type.as_ref() == result_type)
    {
        FindingRelation::ReturnsBadValueType
    } else if !own_frames.is_empty() {
        FindingRelation::MethodOnStack
    } else {
        FindingRelation::Unrelated
    }
}
