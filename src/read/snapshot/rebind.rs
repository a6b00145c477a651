//! Changes the addresses that a method embeds.

use crate::arch::live_code::PointerImmediate;
use crate::model::*;
use rustc_hash::FxHashMap;

/// Gives the method's code, relocations and scopes the new addresses of objects and klasses.
/// Returns `None` if one cannot be compressed.
pub fn rebind_addresses(
    method: &mut Method,
    [oops, klass_compression]: [Compression; 2],
    objects: &FxHashMap<Address, Address>,
    klasses: &FxHashMap<JavaType, Address>,
) -> Option<()> {
    let update =
        |address: &mut Address| *address = objects.get(address).copied().unwrap_or(*address);
    for row in &mut method.relocations.rows {
        let (compression, address) = match &mut row.kind {
            RelocationKind::Oop(Some(constant)) => {
                update(&mut constant.address);
                (oops, constant.address)
            }
            RelocationKind::Metadata(Metadata::Klass(java_type))
                if let Some(&address) = klasses.get(java_type) =>
            {
                (klass_compression, address)
            }
            _ => continue,
        };
        if let Some(immediate) = PointerImmediate::find(&method.code, row.pc) {
            immediate.store_pointer(&mut method.code, compression, address)?;
        }
    }
    for values in method.safepoints.iter_mut().filter_map(|safepoint| safepoint.values.as_mut()) {
        let in_frames = values.frames.iter_mut().flat_map(|frame| {
            let owners = frame.monitors.iter_mut().map(|monitor| &mut monitor.owner);
            frame.locals.iter_mut().chain(&mut frame.stack).chain(owners)
        });
        for value in
            in_frames.chain(values.objects.iter_mut().flat_map(|object| &mut object.fields))
        {
            if let ScopeValue::Oop(address) = value {
                update(address);
            }
        }
    }
    Some(())
}
