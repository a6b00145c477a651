//! Infers the descriptors that JDK 25 omits for most instance methods.
//!
//! A method is identified by its name and its bytecode size. If overloads share both, and their
//! first source lines too, the descriptor stays unknown.

use super::{bytecodes::BytecodeListings, index::IndexEntry, unanimous::get_unanimous};
use crate::model::{Compiler, Descriptor, Header};
use rustc_hash::FxHashMap;

/// Sets the descriptors in one process's `headers` from its bytecode `listings`, and from other
/// compilations of the same method.
pub fn infer_descriptors(
    headers: &mut [Header],
    entries: &mut [IndexEntry],
    listings: &BytecodeListings,
) {
    for (header, entry) in headers.iter_mut().zip(entries.iter_mut()) {
        let matching = listings.find_overloads(&header.name).iter().filter(|listing| {
            Some(listing.size) == entry.bytecode_size
                && header.descriptor.as_ref().is_none_or(|printed| *printed == listing.descriptor)
        });
        if let Some((descriptor, is_static)) =
            get_unanimous(matching.map(|listing| (&listing.descriptor, listing.is_static)))
        {
            (header.descriptor, entry.is_static) = (Some(descriptor.clone()), Some(is_static));
        }
    }
    if headers.iter().all(|header| header.descriptor.is_some()) {
        return;
    }
    let mut profiled: FxHashMap<_, Vec<(Descriptor, Option<u32>)>> = FxHashMap::default();
    for (header, entry) in headers.iter_mut().zip(entries) {
        let Some(size) = entry.bytecode_size else { continue };
        let versions = profiled.entry((header.name.clone(), size)).or_default();
        match &header.descriptor {
            Some(descriptor) if versions.len() < MAX_OVERLOADS => {
                let version = (descriptor.clone(), entry.entry_line);
                versions.extend(Some(version).filter(|version| !versions.contains(version)));
            }
            // Tier 4 follows a profiled version. Tier 1 may be a method's first.
            None if header.compiler == Compiler::C2 && header.tier == Some(4) => {
                let is_same_line =
                    |line: Option<u32>| line.zip(entry.entry_line).is_none_or(|(a, b)| a == b);
                let candidates = versions.iter().filter(|version| is_same_line(version.1));
                header.descriptor = get_unanimous(candidates.map(|version| &version.0)).cloned();
            }
            _ => {}
        }
    }
}

/// The maximum number of overloads with one name and size. Real classes have far fewer.
const MAX_OVERLOADS: usize = 256;
