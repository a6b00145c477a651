//! Counts the safepoints of a method at which the input does not allow a complete check.

use super::BlindSpot;
use super::lowered_method::{LoweredMethod, OopEncoding, SafepointSite};
use crate::analysis::{calls::Callee, cfg::BlockKind};

/// Each kind of gap that the method has, with the number of safepoints that it concerns.
pub fn find_gaps(lowered: &LoweredMethod) -> Vec<(BlindSpot, u32)> {
    let method = lowered.method;
    let has_inferred_edges = method.handlers.is_none()
        && lowered.cfg.blocks.iter().any(|block| block.kind == BlockKind::Handler);
    let lacks_signature = method.header.osr_bci.is_none() && method.get_parameters().is_none();
    let may_be_unscaled = matches!(
        lowered.layout.oop_encoding,
        OopEncoding::Compressed(None | Some(0)) | OopEncoding::Unknown
    );
    let lacks_result_type = |site: &SafepointSite| {
        site.call.is_some_and(|call| matches!(call.callee, Callee::Java(_)))
            && !method.get_rules().is_object_code
            && site.safepoint.is_some()
            && site.call.is_some_and(|call| lowered.find_result_type(call).is_none())
            && !method.find_scope(site.pc).is_some_and(|scope| scope.returns_oop)
    };
    let may_not_return = |site: &SafepointSite| {
        let function = site.call.and_then(|call| method.find_function(call.pc));
        function.is_some_and(|function| function.returns.is_none())
    };
    let count_sites = |is_affected: &dyn Fn(&SafepointSite) -> bool| {
        lowered.sites.iter().filter(|site| is_affected(site)).count() as u32
    };
    let counts = [
        (
            BlindSpot::ScopeValues,
            count_sites(&|site| {
                site.is_deoptimization()
                    && site.safepoint.is_some_and(|safepoint| safepoint.values.is_none())
            }),
        ),
        (
            BlindSpot::HandlerEdges,
            count_sites(&|site| {
                has_inferred_edges && site.call.is_some() && !site.is_deoptimization()
            }),
        ),
        (BlindSpot::Return, count_sites(&may_not_return)),
        (BlindSpot::Signature, count_sites(&|_| lacks_signature)),
        (
            BlindSpot::UnscaledWidth,
            count_sites(&|site| may_be_unscaled && !site.oop_map_entries.is_empty()),
        ),
        (BlindSpot::CallResult, count_sites(&lacks_result_type)),
    ];
    counts.into_iter().filter(|&(_, count)| count > 0).collect()
}
