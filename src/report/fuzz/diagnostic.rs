//! Converts a finding of `fuzz` to a diagnostic that quotes its input and its code.

use super::java_reproducer::format_java_reproducer;
use crate::ci::{BaselineEntry, FindingSite};
use crate::fuzz::{CallEnd, Finding};
use crate::model::{Header, JavaType};
use crate::output_file::FileFormat;
use crate::report::check::excerpt::Excerpt;
use crate::report::check::{Diagnostic, Reproduction, Snippet, StepRole};
use crate::report::json::format_address;
use crate::report::listing::AnnotatedListing;
use crate::report::text::quote_word;
use crate::verify::{Place, compute_fingerprint};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

/// The number of characters of one value that the text shows.
const MAX_VALUE_LENGTH: usize = 300;
/// The number of characters of a method's name that a reproducer's name has.
const MAX_STEM_LENGTH: usize = 100;

/// The method and the run in which a finding was made.
pub struct FindingContext<'a> {
    pub listing: &'a AnnotatedListing<'a>,
    /// The name of the method's input.
    pub file: &'a str,
    /// The shell words that name that input.
    pub input_arguments: &'a str,
    /// The shell words of the seed and the limits.
    pub fuzz_arguments: &'a str,
    /// The directory to which reproducers are written.
    pub output_directory: Option<&'a Path>,
}

/// The files that reproduce a finding.
pub struct Reproducer {
    /// The name of the Java class, and of both files without their extensions.
    stem: String,
    scenario: String,
    /// The Java source, or why there is none.
    java: Result<String, String>,
}

impl Reproducer {
    pub fn build(finding: &Finding, context: &FindingContext) -> Reproducer {
        let Header { name, id, run, .. } = &context.listing.method.header;
        let simple_name = name.rsplit('.').next().unwrap_or(name);
        let words = simple_name.split(|character: char| !character.is_ascii_alphanumeric());
        let mut label = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
        label.truncate(MAX_STEM_LENGTH);
        let hash = compute_fingerprint(&format!("{} {run} {id} {}", context.file, finding.kind));
        let stem = format!("Reproduce_{label}_{}", &hash[8..]);
        Reproducer {
            scenario: format!("# {}\n{}", FileFormat::REPRODUCER_SIGNATURE, finding.scenario),
            java: format_java_reproducer(&stem, finding, context.listing),
            stem,
        }
    }

    /// The path in `directory`, and the contents, of each file.
    pub fn iter_files(&self, directory: &Path) -> impl Iterator<Item = (PathBuf, &str)> {
        let files = [("toml", Some(self.scenario.as_str())), ("java", self.java.as_deref().ok())];
        files.into_iter().filter_map(move |(extension, contents)| {
            Some((directory.join(&self.stem).with_extension(extension), contents?))
        })
    }
}

/// `index` is that of `finding` among those of its method.
pub fn build_diagnostic(
    index: usize,
    finding: &Finding,
    reproducer: &Reproducer,
    context: &FindingContext,
) -> Diagnostic {
    let FindingContext { listing, file, input_arguments, fuzz_arguments, .. } = *context;
    let header = &listing.method.header;
    let label = format!("expected {}", describe_difference(finding));
    let step = Place { pc: finding.pc, instruction: finding.instruction.clone(), label };
    let steps = vec![(StepRole::Divergence, &step)];
    let excerpt = Excerpt { listing, file, pc: finding.pc, source: &finding.source, steps };
    let command = format!("reheat fuzz {input_arguments} --id {} {fuzz_arguments}", header.id);
    let files = context.output_directory.into_iter().flat_map(|it| reproducer.iter_files(it));
    let paths: Vec<_> = files.map(|(path, _)| path.to_string_lossy().into_owned()).collect();

    let mut snippet = excerpt.start_snippet(finding.kind.get_code(), &finding.message);
    excerpt.add_source_footers(&mut snippet);
    add_call_footers(&mut snippet, finding, header);
    match paths.first() {
        Some(scenario) => {
            let stress = if finding.needs_gc_stress { " --gc-stress" } else { "" };
            let options = format!("--id {} --scenario {}{stress}", header.id, quote_word(scenario));
            snippet.add_footer("replay", format_args!("reheat replay {input_arguments} {options}"));
        }
        None => snippet.add_footer("reproduce", format_args!("{command} --reproducers DIRECTORY")),
    }
    match (&reproducer.java, paths.get(1)) {
        (Err(reason), _) => {
            snippet.add_footer("note", format_args!("no Java reproducer: {reason}"))
        }
        (_, Some(path)) => snippet.add_footer("java", path),
        _ => {}
    }

    let baseline_entry = build_baseline_entry(finding, header);
    Diagnostic {
        index,
        kind: finding.kind.get_code(),
        rule: finding.kind.get_rule(),
        message: finding.message.clone(),
        fingerprint: baseline_entry.compute_key(),
        baseline_entry,
        pc: format_address(finding.pc),
        location: finding.location.map(|location| location.to_string()),
        source: excerpt.find_source_line(),
        steps: excerpt.build_steps(),
        witness: Some(Reproduction { description: step.label.clone(), command }),
        properties: json!({
            "osr": header.osr_bci.is_some(),
            "args": finding.input.args,
            "statics": finding.input.statics,
            "path": finding.path,
            "expected": finding.expected,
            "actual": finding.actual,
            "scenario": reproducer.scenario,
            "scenario_file": paths.first(),
            "reproducer_file": paths.get(1),
        }),
        rendered: snippet.finish(),
    }
}

/// The pc and the input depend on the seed, so they are not part of a finding's identity.
fn build_baseline_entry(finding: &Finding, header: &Header) -> BaselineEntry {
    let site = FindingSite {
        descriptor: header.descriptor.as_ref().map(ToString::to_string),
        compiler: header.compiler.to_string(),
        position: format!("{}@{}", header.name, header.osr_bci.unwrap_or(-1)),
        location: None,
        occurrence: 0,
    };
    BaselineEntry { kind: finding.kind.to_string(), method: header.name.clone(), site: Some(site) }
}

fn add_call_footers(snippet: &mut Snippet, finding: &Finding, header: &Header) {
    let name = if header.osr_bci.is_some() { "local" } else { "argument" };
    for (index, value) in finding.input.args.iter().enumerate() {
        snippet.add_footer(&format!("{name} {index}"), abbreviate_value(value));
    }
    for (class, fields) in &finding.input.statics {
        for (field, value) in fields.as_object().into_iter().flatten() {
            snippet.add_footer(
                "static",
                format_args!("{class}.{field} = {}", abbreviate_value(value)),
            );
        }
    }
    for (side, end) in [("bytecode", &finding.expected_end), ("compiled", &finding.actual_end)] {
        let description = match end {
            CallEnd::Returned(Value::Null) if is_void(header) => "returned".to_owned(),
            CallEnd::Returned(value) => format!("returned {}", abbreviate_value(value)),
            CallEnd::Threw(class) => format!("threw {class}"),
            CallEnd::Stopped(description) => description.clone(),
        };
        snippet.add_footer(side, description);
    }
}

fn is_void(header: &Header) -> bool {
    header.descriptor.as_ref().is_some_and(|it| it.result == JavaType::Void)
}

/// `result = 7, found 6`.
fn describe_difference(Finding { path, expected, actual, .. }: &Finding) -> String {
    let [expected, actual] = [expected, actual].map(abbreviate_value);
    format!("{path} = {expected}, found {actual}")
}

fn abbreviate_value(value: &Value) -> String {
    let text = value.to_string();
    match text.char_indices().nth(MAX_VALUE_LENGTH) {
        Some((end, _)) => format!("{}… (--format json has all of it)", &text[..end]),
        None => text,
    }
}
