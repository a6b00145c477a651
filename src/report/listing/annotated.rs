//! A decoded method, with the labels, scopes and source lines of its instructions.

use super::labels::assign_labels;
use crate::analysis::call_resolution::find_call_sites;
use crate::analysis::calls::{CallSite, Callee, find_call_site};
use crate::analysis::{scopes, vm_inference::InferredVmInfo};
use crate::arch::{ListingFormatter, Syntax, TokenKind, decode_method};
use crate::ir::{Code, Instruction};
use crate::model::{
    Address, CpuTime, Method, MethodSamples, Safepoint, ScopeDesc, SourceFrame, VmProcess,
};
use crate::read::source_path::SourcePath;
use crate::report::text::{Style, Text};
use crate::verify::FieldNamer;
use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;

/// The settings that all listings of a report share.
pub struct Annotator {
    pub syntax: Syntax,
    pub source_path: SourcePath,
    /// The number of columns that a line may take.
    pub max_width: Option<usize>,
}

impl Annotator {
    pub fn annotate<'a>(
        &'a self,
        method: &'a Method,
        process: &'a VmProcess,
    ) -> AnnotatedListing<'a> {
        let code = decode_method(method);
        AnnotatedListing {
            method,
            process,
            source_path: &self.source_path,
            calls: find_call_sites(method, &code, process),
            labels: assign_labels(method, &code),
            code,
            formatter: RefCell::new(method.get_instruction_set().create_formatter(self.syntax)),
            vm_info: OnceCell::new(),
            is_compact: false,
            max_width: self.max_width,
            field_names: BTreeMap::new(),
            samples: process.cpu_profile.as_ref().and_then(|profile| {
                Some((profile.find_samples(&method.header)?, profile.compute_total_time()))
            }),
        }
    }
}

pub struct AnnotatedListing<'a> {
    pub method: &'a Method,
    pub process: &'a VmProcess,
    pub source_path: &'a SourcePath,
    pub code: Code,
    pub calls: Vec<CallSite>,
    /// Whether comments omit packages, and name inlining callers only at safepoints.
    pub is_compact: bool,
    pub max_width: Option<usize>,
    /// What the instruction at each pc accesses.
    pub(super) field_names: BTreeMap<Address, String>,
    /// The method's samples, and the time of all samples of its process.
    pub(super) samples: Option<(&'a MethodSamples, CpuTime)>,
    labels: BTreeMap<Address, String>,
    formatter: RefCell<Box<dyn ListingFormatter>>,
    /// Inferred on first use, since the excerpt of a finding does not need it.
    vm_info: OnceCell<InferredVmInfo>,
}

impl<'a> AnnotatedListing<'a> {
    /// Adds the names of fields to the remarks. It runs the proof, so it is not the default.
    pub fn with_field_names(self, namer: &FieldNamer) -> Self {
        AnnotatedListing { field_names: namer.name_accesses(self.method), ..self }
    }

    /// The instruction at `pc`, with a label or the callee's name in place of its target.
    pub fn format_instruction(&self, pc: Address) -> Text {
        let (callee_name, mut text) = (self.find_callee_name(pc), Text::new());
        let Some(instruction) = self.code.find_instruction(pc) else { return text };
        self.formatter.borrow_mut().format_tokens(
            &self.method.code,
            instruction,
            &mut |token, kind| {
                let (style, content) = match kind {
                    TokenKind::Mnemonic => (Style::Mnemonic, token),
                    TokenKind::Register => (Style::Register, token),
                    TokenKind::Number => (Style::Number, token),
                    TokenKind::Target(target) => {
                        let name = self.find_label(target).or(callee_name.as_deref());
                        (Style::Label, name.unwrap_or(token))
                    }
                    TokenKind::Other => (Style::Plain, token),
                };
                text.push_styled(style, content);
            },
        );
        text
    }

    pub fn find_label(&self, pc: Address) -> Option<&str> {
        self.labels.get(&pc).map(String::as_str)
    }

    /// The label of `pc`, or else its address.
    pub fn format_target(&self, pc: Address) -> String {
        self.find_label(pc).map_or_else(|| format!("{pc:#x}"), str::to_owned)
    }

    /// `+0x0e4`: the offset of `pc` in the code, with the same width for every pc of the method.
    pub fn format_offset(&self, pc: Address) -> String {
        let width = "0x".len() + self.method.code.bytes.len().bit_width().div_ceil(4) as usize;
        format!("+{:#0width$x}", pc.wrapping_sub(self.method.code.start))
    }

    /// The call or poll to which the oop map at `map_pc` belongs.
    pub fn find_safepoint_instruction(&self, map_pc: Address) -> Option<&Instruction> {
        self.code.find_instruction(scopes::get_safepoint_instruction_pc(&self.code, map_pc))
    }

    /// The oop map of the instruction at `pc`.
    pub fn find_safepoint(&self, pc: Address) -> Option<&'a Safepoint> {
        scopes::find_safepoint(self.method, &self.code, pc)
    }

    /// The scope that is recorded for exactly the instruction at `pc`.
    pub fn find_scope(&self, pc: Address) -> Option<&'a ScopeDesc> {
        scopes::find_exact_scope(self.method, &self.code, pc)
    }

    pub fn read_source_line(&self, frame: &SourceFrame) -> Option<String> {
        self.source_path.read_line(frame, &self.process.classes)
    }

    pub(super) fn get_vm_info(&self) -> &InferredVmInfo {
        self.vm_info.get_or_init(|| InferredVmInfo::infer(self.method, &self.code, &self.calls))
    }

    /// The name of the callee, if the instruction at `pc` is a call site.
    pub(super) fn find_callee_name(&self, pc: Address) -> Option<String> {
        let call = find_call_site(&self.calls, pc)?;
        if let Some(function) = self.method.find_function(pc) {
            return Some(function.name.clone()).filter(|name| !name.is_empty());
        }
        match &call.callee {
            Callee::Runtime(routine) => Some(routine.name.to_owned()),
            Callee::Unknown(name) => name.clone(),
            Callee::Java(_) => {
                let safepoint = self.method.find_safepoint(call.next_pc);
                if let Some(callee) = safepoint.and_then(|safepoint| safepoint.callee.as_ref()) {
                    return Some(callee.get_qualified_name());
                }
                // A log has only the simple name in the bytecode: `invokestatic total`.
                let bytecode = self.method.find_scope(call.next_pc)?.bytecode.as_ref()?;
                Some(bytecode.strip_prefix("invoke")?.split_once(' ')?.1.to_owned())
            }
        }
    }
}
