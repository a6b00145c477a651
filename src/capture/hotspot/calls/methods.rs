//! Tracks the selected compiled methods of a running JVM, and the objects that they embed.

use super::x86_64::find_guard_address;
use crate::capture::error::{CaptureError, Result};
use crate::capture::hotspot::nmethod::{JvmView, Nmethod, OopSlot};
use crate::capture::hotspot::{code_cache::Blob, klasses::Klass};
use crate::capture::process::RemoteMemory;
use crate::model::{Address, Compiler, ConstantSlot, JavaType};
use crate::read::Selection;
use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

/// The value of `nmethod::_state` while calls may enter the method.
const IN_USE: i8 = 0;
const UNREADABLE: CaptureError = CaptureError::Malformed("code cache");

/// What is needed to record a call of a method.
pub struct CompiledMethod {
    pub address: Address,
    pub id: u32,
    pub compiler: Compiler,
    pub holder: Rc<Klass>,
    /// The receiver's type, if there is one, and the declared types.
    pub parameters: Vec<JavaType>,
    pub result_type: JavaType,
    pub verified_entry: Address,
    /// The address of the immediate of its entry barrier.
    pub guard_address: Option<Address>,
    pub code_size: u64,
    pub frame_size: u64,
    oop_slots: Vec<OopSlot>,
}

impl CompiledMethod {
    /// Reads the nmethod at `address`. `None` if its calls are not recorded.
    pub fn read(jvm: &JvmView, address: Address, selection: &Selection) -> Result<Option<Self>> {
        let (blob, roots) = (Blob::read(jvm.vm, address)?, RefCell::default());
        let Some(nmethod) = Nmethod::open(jvm, &blob, &roots)? else { return Ok(None) };
        let header = nmethod.read_header()?;
        let is_supported =
            matches!(header.compiler, Compiler::C1 | Compiler::C2) && header.osr_bci.is_none();
        if !is_supported || !selection.matches(&header) {
            return Ok(None);
        }
        let holder = nmethod.get_holder();
        let method = nmethod.read_code(header)?;
        Ok(Some(CompiledMethod {
            address,
            id: method.header.id,
            compiler: method.header.compiler,
            holder,
            parameters: method.get_parameters().unwrap_or_default(),
            verified_entry: method.entries.verified,
            guard_address: find_guard_address(&method.code, method.entries.verified),
            code_size: blob.code.end - address,
            frame_size: method.frame_size.unwrap_or(0).into(),
            oop_slots: nmethod.list_oop_slots(&method.code)?,
            result_type: method.header.descriptor.map(|it| it.result).unwrap_or_default(),
        }))
    }

    /// Whether calls may enter it.
    pub fn is_entrant(&self, jvm: &JvmView) -> bool {
        jvm.vm.read_field(self.address, "nmethod::_state").is_ok_and(|state| state as i8 == IN_USE)
    }
}

struct TrackedMethod {
    method: Rc<CompiledMethod>,
    /// `None` if the slots must be read again.
    constants: Option<Vec<ConstantSlot>>,
}

#[derive(Default)]
pub struct MethodTracker {
    /// By compile id.
    methods: BTreeMap<u32, TrackedMethod>,
}

impl MethodTracker {
    pub fn add_method(&mut self, method: Rc<CompiledMethod>) {
        self.methods.insert(method.id, TrackedMethod { method, constants: None });
    }

    pub fn remove_method(&mut self, address: Address) {
        self.methods.retain(|_, tracked| tracked.method.address != address);
    }

    /// Call this when objects may have moved.
    pub fn clear_objects(&mut self) {
        self.methods.values_mut().for_each(|tracked| tracked.constants = None);
    }

    /// Removes the methods that are no longer entrant, but for that with `called_id`. Reads the
    /// constants that may have changed, and returns their objects.
    pub fn read_new_roots(
        &mut self,
        jvm: &JvmView,
        remote: &RemoteMemory,
        called_id: u32,
    ) -> Result<Vec<Address>> {
        let offset = jvm.vm.get_field_address(0, "nmethod::_state")?;
        let fields: Vec<_> = self.methods.values().map(|it| it.method.address + offset).collect();
        let mut states = remote.read_words(&fields).ok_or(UNREADABLE)?.into_iter();
        self.methods.retain(|&id, _| {
            states.next().is_some_and(|state| state as i8 <= IN_USE) || id == called_id
        });
        let stale: Vec<_> = self.methods.values_mut().filter(|it| it.constants.is_none()).collect();
        let slots = stale.iter().flat_map(|tracked| &tracked.method.oop_slots);
        let addresses: Vec<_> = slots.map(|slot| slot.address).collect();
        let mut words = remote.read_words(&addresses).ok_or(UNREADABLE)?.into_iter();
        let (oops, mut roots) = (jvm.heap.configuration.oops, Vec::new());
        for tracked in stale {
            let decode_slot = |(slot, word): (&OopSlot, u64)| {
                (slot.address, if slot.is_narrow { oops.decode(word as u32 as u64) } else { word })
            };
            let slots = tracked.method.oop_slots.iter().zip(&mut words);
            let constants = tracked.constants.insert(slots.map(decode_slot).collect());
            roots.extend(constants.iter().map(|constant| constant.1));
        }
        Ok(roots)
    }

    /// The constants of each method, by compile id.
    pub fn iter_constants(&self) -> impl Iterator<Item = (u32, &Vec<ConstantSlot>)> {
        self.methods.iter().filter_map(|(&id, tracked)| Some((id, tracked.constants.as_ref()?)))
    }
}
