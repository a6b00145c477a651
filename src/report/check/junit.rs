//! JUnit XML: a suite for each input with a case for each method, and a suite for what was not
//! checked. It contains no timestamps, so it is reproducible.

use super::{Check, CheckResults, CheckedMethod, Gap, caveats::NOTHING_CHECKED};
use crate::report::text::escape;
use crate::verify::Verdict;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

pub fn render<C: Check>(results: &CheckResults<C>) -> String {
    let mut report = Report::new(format!("reheat {}", C::COMMAND));
    for methods in results.methods.chunk_by(|a, b| a.file == b.file) {
        let mut suite = TestSuite::new(&*escape(&methods[0].file));
        suite.add_test_cases(methods.iter().map(|method| build_test_case(results, method)));
        report.add_test_suite(suite);
    }
    for error in &results.unreadable {
        let mut suite = TestSuite::new(&*escape(&error.input));
        suite.add_test_case(TestCase::new(
            "read",
            build_error_status("unreadable", &error.to_string()),
        ));
        report.add_test_suite(suite);
    }
    let selection_error = results.selection_error.as_deref();
    let selection_case = selection_error
        .map(|error| TestCase::new("selection", build_error_status("unmatched", error)));
    let caveat_cases = results.list_caveats().into_iter().map(|caveat| {
        let status = match caveat == NOTHING_CHECKED {
            true => build_error_status("unchecked", &caveat),
            false => build_skipped_status(&caveat),
        };
        TestCase::new(&*escape(&caveat), status)
    });
    let reason_cases = results.totals.rank_gap_reasons().into_iter().map(|reason| {
        let name = format!("{}: {}", C::GAP_LABEL, reason.description);
        TestCase::new(&*escape(&name), build_skipped_status(&name))
    });
    let mut suite = TestSuite::new("not checked");
    suite.add_test_cases(selection_case.into_iter().chain(caveat_cases).chain(reason_cases));
    report.add_test_suites((!suite.test_cases.is_empty()).then_some(suite));
    report.to_string().expect("a string accepts any text")
}

fn build_test_case<C: Check>(
    results: &CheckResults<C>,
    method: &CheckedMethod<C::Details>,
) -> TestCase {
    let status = match (method.findings.first(), &method.verdict) {
        (Some(first), _) => {
            let diagnostics: Vec<_> = method.findings.iter().map(ToString::to_string).collect();
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
            status.set_type(first.kind).set_message(&*escape(&first.message));
            status.set_description(diagnostics.join("\n"));
            status
        }
        (None, Verdict::Unchecked(reason)) => build_error_status("unchecked", reason),
        (None, Verdict::Skipped(reason)) => build_skipped_status(reason),
        (None, _) if results.has_rejected_gap(method) => build_gap_status::<C>(&method.details),
        (None, Verdict::Clean | Verdict::Faulty) => TestCaseStatus::success(),
    };
    let mut case = TestCase::new(&*escape(&method.format_title()), status);
    case.set_classname(&*escape(
        method.name.rsplit_once("::").map_or(&method.file, |(class, _)| class),
    ));
    let caveats = C::list_method_caveats(&method.details);
    let unchecked = match &method.verdict {
        Verdict::Unchecked(reason) if !method.findings.is_empty() => {
            Some(format!("unchecked: {}", escape(reason)))
        }
        _ => None,
    };
    let counts = C::describe_counts(&method.details);
    let remarks: Vec<String> = unchecked.into_iter().chain(caveats).chain(counts).collect();
    if !remarks.is_empty() {
        case.set_system_out(remarks.join("\n"));
    }
    case
}

fn build_gap_status<C: Check>(details: &C::Details) -> TestCaseStatus {
    let format_line = |Gap { pc, description, .. }| {
        format!("{}{}", pc.map_or_default(|pc| format!("{pc:#x}: ")), escape(&description))
    };
    let lines: Vec<_> = C::list_gaps(details).into_iter().map(format_line).collect();
    let mut status =
        build_error_status(C::GAP_LABEL, &C::describe_counts(details).unwrap_or_default());
    status.set_description(lines.join("\n"));
    status
}

fn build_skipped_status(message: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::skipped();
    status.set_message(&*escape(message));
    status
}

/// An error rather than a skip, which dashboards show as green.
fn build_error_status(kind: &str, message: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    status.set_type(kind).set_message(&*escape(message));
    status
}
