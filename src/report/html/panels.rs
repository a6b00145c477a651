//! The side panels of a listing: findings, loops, and the frame at each safepoint.

use super::annotations::{LoopSummary, MethodAnnotations, SafepointState, format_row_id};
use super::markup::render_message;
use crate::model::{EntryKind, Safepoint};
use crate::report::check::Diagnostic;
use crate::report::listing::{AnnotatedListing, render_inlining_tree};
use crate::report::text::{Style, Text};
use crate::report::verify::describe_unproved;
use crate::verify::{FrameSlot, SafepointVerdict, Verdict};
use maud::{Html, display, html};
use std::collections::BTreeMap;

/// The content of a finding's panel, for machine code or for a MoarVM graph.
pub struct FindingPanel<'a> {
    /// Its index among the method's findings.
    pub index: usize,
    pub kind: &'a str,
    pub message: &'a str,
    pub is_accepted: bool,
    pub steps: Vec<PanelStep<'a>>,
    pub note: String,
}

pub struct PanelStep<'a> {
    pub row_id: String,
    pub is_primary: bool,
    pub instruction: Text,
    pub label: &'a str,
}

impl FindingPanel<'_> {
    pub fn render(&self) -> Html {
        let primary_step = self.steps.iter().find(|step| step.is_primary);
        html! {
            section.finding.accepted[self.is_accepted] id={ "f" (self.index + 1) }
                data-target=[primary_step.map(|step| &step.row_id)]
            {
                h2 { button { (self.kind) @if self.is_accepted { " · accepted by the baseline" } } }
                p { (render_message(self.message)) }
                ol {
                    @for step in &self.steps {
                        li.primary[step.is_primary] {
                            button data-target=(step.row_id) {
                                code.instruction { (step.instruction) }
                                (render_message(step.label))
                            }
                        }
                    }
                }
                p.hint { (render_message(&self.note)) }
            }
        }
    }
}

pub fn render_panels(listing: &AnnotatedListing, annotations: &MethodAnnotations) -> Html {
    let safepoints = listing.method.safepoints.iter().filter_map(|safepoint| {
        let instruction = listing.find_safepoint_instruction(safepoint.pc)?;
        Some((safepoint, format_row_id(listing, instruction.pc)))
    });
    let safepoints: Vec<_> = safepoints.collect();
    let inlining_tree = render_inlining_tree(listing.method, 0);
    html! {
        @if let Some(Verdict::Unchecked(reason)) = annotations.report.map(|report| &report.verdict) {
            section.notice { h2.Warning { "unchecked" } p { (render_message(reason)) } }
        }
        @for (safepoint, row_id) in &safepoints {
            section.frame id={ "frame-" (row_id) } hidden {
                (render_frame(listing, annotations, safepoint))
            }
        }
        @if !safepoints.is_empty() { (render_safepoint_strip(listing, annotations, &safepoints)) }
        @for &(finding, is_accepted) in &annotations.findings {
            (build_finding_panel(listing, finding, is_accepted).render())
        }
        @for summary in &annotations.loops { (render_loop(listing, summary)) }
        @if let Some(hottest) = listing.find_hottest_loop().filter(|_| annotations.loops.is_empty()) {
            section.loop {
                h2 {
                    button data-target=(format_row_id(listing, hottest.header)) {
                        "Loop at " (listing.format_target(hottest.header)) ": "
                        (hottest.share.describe())
                    }
                }
                .bar style=(format_args!("--share:{:.3}", hottest.share.get_fraction())) {}
            }
        }
        @if !inlining_tree.is_empty() { section.inlined { h2 { "Inlined" } pre { (inlining_tree) } } }
    }
}

/// A dot for each of `safepoints`, and a legend that counts each state.
fn render_safepoint_strip(
    listing: &AnnotatedListing,
    annotations: &MethodAnnotations,
    safepoints: &[(&Safepoint, String)],
) -> Html {
    let states: Vec<SafepointState> = safepoints
        .iter()
        .map(|(safepoint, _)| annotations.get_safepoint_state(safepoint.pc))
        .collect();
    let mut counts = BTreeMap::<_, usize>::new();
    states.iter().for_each(|&state| *counts.entry(state).or_default() += 1);
    counts.remove(&SafepointState::Unverified);
    html! {
        section {
            h2 { "Safepoints" }
            .strip {
                @for ((safepoint, row_id), state) in safepoints.iter().zip(&states) {
                    button.dot.(state.get_name()) tabindex="-1" data-target=(row_id)
                        title=(listing.format_offset(safepoint.pc)) {}
                }
            }
            p.legend {
                @for (state, count) in counts {
                    span.dot.(state.get_name()) {} (count) " " (state.get_name())
                }
            }
        }
    }
}

fn build_finding_panel<'a>(
    listing: &AnnotatedListing,
    finding: &'a Diagnostic,
    is_accepted: bool,
) -> FindingPanel<'a> {
    let steps = finding.iter_code_steps().map(|(pc, step)| {
        let mut instruction = Text::from_styled(Style::Faint, listing.format_offset(pc));
        instruction.push_plain(" ").append(&listing.format_instruction(pc));
        PanelStep {
            row_id: format_row_id(listing, pc),
            is_primary: step.role.is_primary(),
            instruction,
            label: &step.label,
        }
    });
    FindingPanel {
        index: finding.index,
        kind: finding.kind,
        message: &finding.message,
        is_accepted,
        steps: steps.collect(),
        note: match &finding.witness {
            Some(witness) => format!("Observed: {}.", witness.description),
            None => "Found by static analysis; no run reproduced it.".to_owned(),
        },
    }
}

fn render_loop(listing: &AnnotatedListing, summary: &LoopSummary) -> Html {
    html! {
        section.loop {
            h2 {
                button data-target=(format_row_id(listing, summary.header)) {
                    "Loop at " (listing.format_target(summary.header)) ": "
                    (format_percentage(summary.total_share)) " of all instructions"
                }
            }
            .bar style=(format_args!("--share:{:.3}", summary.total_share)) {}
            @if summary.own_share < summary.total_share {
                p.hint {
                    "Its counts include its inner loops. Outside them it executes "
                    (format_percentage(summary.own_share)) "."
                }
            }
            p.Source { (summary.source) }
            table { @for (name, value) in &summary.figures { tr { th { (name) } td { (value) } } } }
        }
    }
}

fn format_percentage(fraction: f64) -> String {
    if fraction < 0.01 { "under 1%".to_owned() } else { format!("{:.0}%", 100.0 * fraction) }
}

/// The oop map and, if `verify` reported it, the frame with its faulty slots first.
fn render_frame(
    listing: &AnnotatedListing,
    annotations: &MethodAnnotations,
    safepoint: &Safepoint,
) -> Html {
    let report = annotations.find_safepoint_report(safepoint.pc);
    let is_faulty = |slot: &FrameSlot| {
        annotations.iter_findings_at(safepoint.pc).any(|(finding, is_accepted)| {
            !is_accepted && finding.location == Some(slot.location.to_string())
        })
    };
    let mut slots: Vec<_> = report.iter().flat_map(|report| &report.frame).collect();
    slots.sort_by_key(|slot| !is_faulty(slot));
    html! {
        h2 {
            "Frame at " (listing.format_offset(safepoint.pc)) " · "
            (annotations.get_safepoint_state(safepoint.pc).get_name())
        }
        @if let Some(SafepointVerdict::Unproved(unproved)) = report.map(|report| &report.verdict) {
            p.reason { (render_message(&describe_unproved(unproved))) }
        }
        @if report.is_some_and(|report| !report.reached) { p.hint { "No run reached it." } }
        @if !slots.is_empty() {
            table {
                tr { th { "location" } th { "oop map" } th { "value" } }
                @for slot in slots { (render_slot(slot, is_faulty(slot))) }
            }
        } @else if !safepoint.map.is_empty() {
            table {
                tr { th { "location" } th { "oop map" } }
                @for entry in &safepoint.map {
                    tr { td { (display(entry.location)) } td { (format_entry_kind(entry.kind)) } }
                }
            }
        } @else {
            p.hint { "The oop map is empty." }
        }
    }
}

fn render_slot(slot: &FrameSlot, is_faulty: bool) -> Html {
    html! {
        tr class=[is_faulty.then_some("wrong")] {
            td { (display(slot.location)) }
            td { (slot.listed.map_or("—".to_owned(), format_entry_kind)) }
            td {
                (slot.holds) @if !slot.live { ", dead" }
                @if let Some(bits) = slot.bits { small { (format_args!("{bits:#x}")) } }
            }
        }
    }
}

fn format_entry_kind(kind: EntryKind) -> String {
    match kind {
        EntryKind::Derived { base } => format!("derived from {base}"),
        _ => format!("{kind:?}"),
    }
}
