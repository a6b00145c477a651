//! Checks the structure of a specialization's graphs.
//!
//! Dominance is computed from the successor lists, the only edges that MoarVM maintains during
//! optimization. Predecessor lists, PHIs, the dominator tree and single assignment become stale, so
//! violations of those rules are notes after the `Before` stage. PHI operands are not checked,
//! because the log does not map them to incoming edges.

use super::graph::{Annotation, Block, Graph, Instruction, SsaVersion, Stage};
use super::specialization::Specialization;
use crate::analysis::dominators::Dominators;
use std::collections::{BTreeMap, BTreeSet, HashMap};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    UseBeforeDefinition,
    DuplicateDeoptIndex,
    UnpairedInline,
    UnpairedHandler,
    Redefinition,
    DominanceChildren,
    AsymmetricEdge,
    PhiArity,
}

impl Rule {
    /// Returns the rule's stable identifier and its description.
    #[rustfmt::skip]
    pub fn get_id_and_description(self) -> (&'static str, &'static str) {
        match self {
            Rule::UseBeforeDefinition => ("use-before-definition", "A use of an SSA version is not dominated by its definition."),
            Rule::DuplicateDeoptIndex => ("duplicate-deopt-index", "Two deoptimization points share an index."),
            Rule::UnpairedInline => ("unpaired-inline", "An inlined region has no matching start or end annotation."),
            Rule::UnpairedHandler => ("unpaired-handler", "A handler's region has no matching start or end annotation."),
            Rule::Redefinition => ("redefinition", "An SSA version is defined twice."),
            Rule::DominanceChildren => ("dominance-children", "The printed dominator tree differs from the one computed from the successor lists."),
            Rule::AsymmetricEdge => ("asymmetric-edge", "A block's predecessor list is inconsistent with the successor lists."),
            Rule::PhiArity => ("phi-arity", "A PHI does not have one operand for each predecessor."),
        }
    }

    fn is_invalidated_by_optimization(self) -> bool {
        self >= Rule::Redefinition
    }
}

/// A violation of a rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub rule: Rule,
    pub stage: Stage,
    /// Whether MoarVM is known to allow it at this stage.
    pub is_note: bool,
    /// Baselines and fingerprints contain this text, so its wording must stay stable.
    pub message: String,
    /// The offending SSA version, if the rule applies to one.
    pub version: Option<SsaVersion>,
    /// The related instructions or blocks. The last one is the primary site.
    pub sites: Vec<ViolationSite>,
}

/// An instruction or block that a violation refers to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ViolationSite {
    pub line: u64,
    pub block_number: u32,
    pub text: String,
    pub label: &'static str,
}

/// An instruction and the index of its block.
#[derive(Clone, Copy)]
struct LocatedInstruction<'a> {
    block_index: usize,
    instruction: &'a Instruction,
}

/// Returns the violations in all complete graphs of `specialization`.
pub fn check_specialization(specialization: &Specialization) -> Vec<Violation> {
    let complete_graphs =
        specialization.graphs.iter().filter(|graph| graph.get_unusable_reason().is_none());
    complete_graphs.flat_map(check_graph).collect()
}

fn check_graph(graph: &Graph) -> Vec<Violation> {
    let block_indexes = graph.compute_block_indexes();
    let get_successors =
        |block: &Block| block.successors.iter().map(|number| block_indexes[number]).collect();
    let successors: Vec<Vec<usize>> = graph.blocks.iter().map(get_successors).collect();
    let mut checker = GraphChecker {
        graph,
        dominators: Dominators::compute(&remove_pseudo_edges(graph, &successors)),
        violations: Vec::new(),
    };
    checker.check_definitions();
    checker.check_deopt_indexes();
    checker.check_regions();
    checker.check_edges(&successors);
    checker.violations
}

/// Returns `successors` without the pseudo-edges from the entry block into inlined code. Those only
/// keep an inlinee's handler or loop alive; control reaches it through the inlinee.
fn remove_pseudo_edges(graph: &Graph, successors: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut edges = successors.to_vec();
    edges[0].retain(|&successor| successor == 1 || !graph.blocks[successor].is_inlined);
    edges
}

struct GraphChecker<'a> {
    graph: &'a Graph,
    dominators: Dominators,
    violations: Vec<Violation>,
}

impl<'a> GraphChecker<'a> {
    fn iter_instructions(&self) -> impl Iterator<Item = LocatedInstruction<'a>> + use<'a> {
        let blocks = self.graph.blocks.iter().enumerate();
        blocks.flat_map(|(block_index, block)| {
            block
                .instructions
                .iter()
                .map(move |instruction| LocatedInstruction { block_index, instruction })
        })
    }

    fn iter_annotations(
        &self,
    ) -> impl Iterator<Item = (LocatedInstruction<'a>, &'a Annotation)> + use<'a> {
        self.iter_instructions().flat_map(|located| {
            located.instruction.annotations.iter().map(move |annotation| (located, annotation))
        })
    }

    fn check_definitions(&mut self) {
        let mut definitions: HashMap<SsaVersion, Vec<LocatedInstruction>> = HashMap::new();
        for located in self.iter_instructions() {
            let Some(version) = located.instruction.get_definition() else { continue };
            let previous_definitions = definitions.entry(version).or_default();
            if let Some(&first) = previous_definitions.first() {
                let sites = vec![
                    self.build_instruction_site(first, "first here"),
                    self.build_instruction_site(located, "and again here"),
                ];
                let message = format!("`{version}` is defined twice");
                self.report_violation(Rule::Redefinition, Some(version), message, sites);
            }
            previous_definitions.push(located);
        }
        for located in self.iter_instructions().filter(|located| !located.instruction.is_phi()) {
            for version in located.instruction.iter_uses().filter(|version| version.number > 0) {
                self.check_use(
                    located,
                    version,
                    definitions.get(&version).map_or(&[], Vec::as_slice),
                );
            }
        }
    }

    fn check_use(
        &mut self,
        use_site: LocatedInstruction,
        version: SsaVersion,
        definitions: &[LocatedInstruction],
    ) {
        let dominates = |definition: &LocatedInstruction| {
            if definition.block_index == use_site.block_index {
                definition.instruction.line < use_site.instruction.line
            } else {
                self.dominators.dominates(definition.block_index, use_site.block_index)
            }
        };
        if !self.dominators.is_reachable(use_site.block_index) || definitions.iter().any(dominates)
        {
            return;
        }
        let message = match definitions {
            [] => format!("`{version}` is used, but never defined"),
            _ => format!("`{version}` is used where its definition may not have run"),
        };
        let definition_site = definitions
            .first()
            .map(|&definition| self.build_instruction_site(definition, "defined here"));
        let sites = definition_site
            .into_iter()
            .chain([self.build_instruction_site(use_site, "used here")])
            .collect();
        self.report_violation(Rule::UseBeforeDefinition, Some(version), message, sites);
        // Guard elimination can leave a self-copy of a register in a merge block.
        let defined_register =
            use_site.instruction.get_definition().map(|definition| definition.register);
        self.downgrade_last_violation(
            use_site.instruction.opcode == "set"
                && defined_register == Some(version.register)
                && !definitions.is_empty(),
        );
    }

    fn check_deopt_indexes(&mut self) {
        let mut first_by_index = HashMap::new();
        for (located, annotation) in self.iter_annotations() {
            // A `Synth` annotation refers to a deopt point and does not define one.
            let Annotation::Deopt { kind, index } = annotation else { continue };
            if kind != "Synth"
                && let Some(first) = first_by_index.insert(index, located)
            {
                let sites = vec![
                    self.build_instruction_site(first, "first here"),
                    self.build_instruction_site(located, "and again here"),
                ];
                let message = format!("two deoptimization points have the index {index}");
                self.report_violation(Rule::DuplicateDeoptIndex, None, message, sites);
            }
        }
    }

    /// Compares line numbers only, because the annotations of one instruction are unordered.
    fn check_regions(&mut self) {
        let mut regions: BTreeMap<(Rule, u32), [Vec<LocatedInstruction>; 2]> = BTreeMap::new();
        let mut live_handlers = BTreeSet::new();
        for (located, annotation) in self.iter_annotations() {
            let (key, boundary) = match *annotation {
                Annotation::InlineStart(index) => ((Rule::UnpairedInline, index), 0),
                Annotation::InlineEnd(index) => ((Rule::UnpairedInline, index), 1),
                Annotation::HandlerStart(index) => ((Rule::UnpairedHandler, index), 0),
                Annotation::HandlerEnd(index) => ((Rule::UnpairedHandler, index), 1),
                Annotation::HandlerGoto(index) => {
                    live_handlers.insert(index);
                    continue;
                }
                _ => continue,
            };
            regions.entry(key).or_default()[boundary].push(located);
        }
        for ((rule, index), [starts, ends]) in regions {
            let problem = match (&starts[..], &ends[..]) {
                ([start], [end]) if start.instruction.line <= end.instruction.line => continue,
                ([_], [_]) => "ends before it starts",
                ([], _) => "ends, but never starts",
                (_, []) => "starts, but never ends",
                _ => "starts or ends more than once",
            };
            let starts =
                starts.iter().map(|&located| self.build_instruction_site(located, "starts here"));
            let sites = starts
                .chain(
                    ends.iter().map(|&located| self.build_instruction_site(located, "ends here")),
                )
                .collect();
            let region = if rule == Rule::UnpairedInline { "inline" } else { "handler" };
            self.report_violation(rule, None, format!("{region} {index} {problem}"), sites);
            // Dead code elimination of a handler can also remove one end of its region.
            self.downgrade_last_violation(
                rule == Rule::UnpairedHandler && !live_handlers.contains(&index),
            );
        }
    }

    fn check_edges(&mut self, successors: &[Vec<usize>]) {
        let (blocks, dominators) = (&self.graph.blocks, Dominators::compute(successors));
        let mut predecessors = vec![BTreeSet::new(); blocks.len()];
        let mut children = predecessors.clone();
        for (index, block) in blocks.iter().enumerate() {
            for &successor in &successors[index] {
                predecessors[successor].insert(block.number);
            }
            if let Some(parent) = dominators.get_immediate_dominator(index) {
                children[parent].insert(block.number);
            }
        }
        for (index, block) in blocks.iter().enumerate() {
            let printed = block.dominance_children.as_deref().unwrap_or_default();
            self.check_block_list(
                Rule::DominanceChildren,
                block,
                "dominance children",
                printed,
                &children[index],
            );
            self.check_block_list(
                Rule::AsymmetricEdge,
                block,
                "predecessors",
                &block.predecessors,
                &predecessors[index],
            );
            let predecessor_count = block.predecessors.len();
            let mut phis = block.instructions.iter().filter(|instruction| instruction.is_phi());
            if let Some(phi) = phis.find(|phi| phi.iter_uses().count() != predecessor_count) {
                let operand_count = phi.iter_uses().count();
                let message = format!(
                    "a PHI merges {operand_count} values from {predecessor_count} predecessors"
                );
                let site = self.build_instruction_site(
                    LocatedInstruction { block_index: index, instruction: phi },
                    "here",
                );
                self.report_violation(Rule::PhiArity, phi.get_definition(), message, vec![site]);
            }
        }
    }

    fn check_block_list(
        &mut self,
        rule: Rule,
        block: &Block,
        list_name: &str,
        printed: &[u32],
        computed: &BTreeSet<u32>,
    ) {
        let printed: BTreeSet<u32> = printed.iter().copied().collect();
        if printed != *computed {
            let name = format!("BB {}", block.number);
            let message = format!(
                "{name} lists the {list_name} {printed:?}, but the edges give {computed:?}"
            );
            self.report_violation(
                rule,
                None,
                message,
                vec![build_site(block, block.line, name, "here")],
            );
        }
    }

    fn build_instruction_site(
        &self,
        LocatedInstruction { block_index, instruction }: LocatedInstruction,
        label: &'static str,
    ) -> ViolationSite {
        build_site(
            &self.graph.blocks[block_index],
            instruction.line,
            instruction.to_string(),
            label,
        )
    }

    fn report_violation(
        &mut self,
        rule: Rule,
        version: Option<SsaVersion>,
        message: String,
        sites: Vec<ViolationSite>,
    ) {
        let stage = self.graph.stage;
        self.violations.push(Violation { rule, stage, is_note: false, message, version, sites });
        self.downgrade_last_violation(rule.is_invalidated_by_optimization());
    }

    /// Downgrades the last violation to a note if `is_benign` and its stage is not `Before`.
    fn downgrade_last_violation(&mut self, is_benign: bool) {
        if let Some(violation) = self.violations.last_mut() {
            violation.is_note |= is_benign && violation.stage != Stage::Before;
        }
    }
}

fn build_site(block: &Block, line: u64, text: String, label: &'static str) -> ViolationSite {
    ViolationSite { line, block_number: block.number, text, label }
}
