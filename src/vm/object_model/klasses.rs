//! The mapping between klass addresses and types.
//!
//! Klasses that the code names keep the dump's addresses. Others get addresses just above them.

use crate::analysis::DecodedMethod;
use crate::ir::{Opcode, Operand};
use crate::model::{Address, Class, Classes, Compression, JavaType, REGISTERS};
use crate::vm::{Program, StopReason};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Address space for one synthetic klass.
const SYNTHETIC_KLASS_SIZE: u64 = 0x1000;
/// Address space for synthetic klasses, and for the offsets that stand for dynamic type checks.
const SYNTHETIC_KLASS_SPACE: u64 = 0x100_0000;
/// Where synthetic klasses go when klasses are not compressed and the code names none.
const WIDE_KLASS_SPACE: Address = 0x7000_0000_0000;

pub struct Klasses<'a> {
    classes: &'a Classes,
    by_type: FxHashMap<JavaType, Address>,
    by_address: FxHashMap<Address, JavaType>,
    next: Address,
    /// All the addresses that reads of klasses can reach.
    pub span: Range<Address>,
}

impl<'a> Klasses<'a> {
    pub fn new(
        classes: &'a Classes,
        encoding: Compression,
        program: &Program,
    ) -> Result<Self, StopReason> {
        let (mut by_type, mut by_address) = (FxHashMap::default(), FxHashMap::default());
        let mut named: Vec<_> =
            program.methods.iter().flat_map(|decoded| decoded.iter_klasses()).collect();
        // From JDK 28 two klasses share an array type's name. Exact tests, which are narrow, name
        // the one that objects point to.
        named.sort_by_key(|it| !(it.is_narrow && it.java_type.element().is_some()));
        let named = named.into_iter().map(|it| {
            (it.java_type, if it.is_narrow { encoding.decode(it.value) } else { it.value })
        });
        for (java_type, address) in named.chain(find_result_klasses(program)) {
            by_type
                .entry(java_type.clone())
                .or_insert(find_refined_klass(classes, java_type).unwrap_or(address));
            by_address.entry(address).or_insert_with(|| java_type.clone());
        }
        let floor = match encoding {
            Compression::On { base, .. } => base,
            Compression::Off => WIDE_KLASS_SPACE,
        };
        let loaded = classes.values().flat_map(iter_klasses);
        let addresses = by_address.keys().copied().chain(loaded);
        let (lowest, highest) =
            addresses.fold((Address::MAX, 0), |(low, high), a| (low.min(a), high.max(a)));
        let (lowest, highest) = if highest == 0 { (floor, floor) } else { (lowest, highest) };
        if highest >= 1 << 47 {
            return Err(StopReason::Refused(format!(
                "the klass at {highest:#x} is outside the address space"
            )));
        }
        let next = (highest + 0x10_0000).next_multiple_of(SYNTHETIC_KLASS_SIZE);
        Ok(Klasses {
            classes,
            by_type,
            by_address,
            next,
            span: lowest..next + SYNTHETIC_KLASS_SPACE,
        })
    }

    /// The klass that new instances of this type point to, synthesized if the input has none.
    pub fn get_klass_address(&mut self, java_type: &JavaType) -> Address {
        if let Some(&address) = self.by_type.get(java_type) {
            return address;
        }
        let loaded =
            self.classes.get(&java_type.to_string()).and_then(|it| iter_klasses(it).next());
        let address = loaded.unwrap_or_else(|| {
            self.next += SYNTHETIC_KLASS_SIZE;
            self.next - SYNTHETIC_KLASS_SIZE
        });
        self.by_type.insert(java_type.clone(), address);
        self.by_address.insert(address, java_type.clone());
        address
    }

    /// The type whose klass is at exactly `address`.
    pub fn find_type(&mut self, address: Address) -> Option<JavaType> {
        if !self.span.contains(&address) {
            return None;
        }
        if !self.by_address.contains_key(&address) {
            let mut classes = self.classes.iter();
            let (name, _) =
                classes.find(|(_, class)| iter_klasses(class).any(|it| it == address))?;
            self.by_address.insert(address, JavaType::from_source(name)?);
        }
        self.by_address.get(&address).cloned()
    }

    /// Whether a klass that the run has used starts in `range`.
    pub fn has_klass_in(&self, range: Range<Address>) -> bool {
        self.by_address.keys().any(|klass| range.contains(klass))
    }

    /// Whether the code names two different klasses by this name, as two class loaders allow.
    pub fn is_ambiguous(&self, java_type: &JavaType) -> bool {
        self.by_address.values().filter(|named| *named == java_type).count() > 1
    }
}

/// The klasses of a loaded class, first the one that new instances point to.
fn iter_klasses(class: &Class) -> impl Iterator<Item = Address> {
    class.loaded.iter().flat_map(|it| it.refined_arrays.iter().map(|it| it.klass).chain([it.klass]))
}

fn find_refined_klass(classes: &Classes, java_type: &JavaType) -> Option<Address> {
    java_type.element()?;
    Some(classes.get(&java_type.to_string())?.loaded.as_ref()?.refined_arrays.first()?.klass)
}

/// The klasses with which C1 buffers scalarized results. They have no relocation, so each gets the
/// result type of the linked callee.
fn find_result_klasses(program: &Program) -> impl Iterator<Item = (&JavaType, Address)> {
    let find_klass = |caller: &DecodedMethod, pc| {
        let code = &caller.code;
        let mut following =
            code.get_following(code.find_index(pc)?).iter().filter(|it| !it.is_nop());
        let (test, load) = (following.next()?.match_op(Opcode::Test)?, following.nth(2)?);
        let (register, klass) = load.match_constant_load()?;
        let tests_tag = test.sources[0] == Operand::from_gpr(REGISTERS.result)
            && test.sources[1].as_constant() == Some(1);
        let mask = if load.get_single_op()?.size == 4 { u32::MAX.into() } else { u64::MAX };
        (tests_tag && register == REGISTERS.result_klass).then_some(klass & mask)
    };
    program.links.iter().filter_map(move |link| {
        let result = &program.methods[link.target].method.header.descriptor.as_ref()?.result;
        let klass = find_klass(&program.methods[link.call.method_index], link.call.pc)?;
        matches!(result, JavaType::Object(_)).then_some((result, klass))
    })
}
