//! Where the parts of an nmethod are. Up to JDK 22 all lie in the blob; later, some lie outside.

use crate::capture::error::{CaptureError, Result};
use crate::capture::hotspot::code_cache::{Blob, get_section_start};
use crate::capture::hotspot::vm::Vm;
use crate::model::Address;
use std::ops::Range;

pub struct Sections {
    pub relocations: Range<Address>,
    /// The objects that relocations and scopes index.
    pub oops: Range<Address>,
    /// The start of the klasses and methods that they index.
    pub metadata: Address,
    pub scopes: Range<Address>,
    pub pcs: Range<Address>,
    pub dependencies: Range<Address>,
    pub handlers: Range<Address>,
    pub implicit_exceptions: Range<Address>,
}

impl Sections {
    pub fn read(vm: &Vm, blob: &Blob) -> Result<Sections> {
        if vm.has_field("nmethod::_immutable_data") {
            read_split_sections(vm, blob)
        } else {
            read_inline_sections(vm, blob.address)
        }
    }
}

fn read_inline_sections(vm: &Vm, blob: Address) -> Result<Sections> {
    let start = |name: &str| get_section_start(vm, blob, &format!("nmethod::_{name}"));
    let between = |first, next| Ok::<_, CaptureError>(start(first)?..start(next)?);
    let first_relocation = blob + vm.read_field(blob, "CodeBlob::_header_size")?;
    let relocations = if vm.has_field("CodeBlob::_relocation_size") {
        first_relocation..first_relocation + vm.read_field(blob, "CodeBlob::_relocation_size")?
    } else {
        // The two ends are not described. They follow `_data_end`, which the first one confirms.
        let ends = vm.read_pointers(vm.get_field_address(blob, "CodeBlob::_data_end")? + 8, 2)?;
        Some(ends[0]..ends[1])
            .filter(|ends| ends.start == first_relocation)
            .ok_or(CaptureError::Malformed("relocation table"))?
    };
    Ok(Sections {
        relocations,
        oops: between("oops", "metadata")?,
        metadata: start("metadata")?,
        scopes: between("scopes_data", "scopes_pcs")?,
        pcs: between("scopes_pcs", "dependencies")?,
        dependencies: between("dependencies", "handler_table")?,
        handlers: between("handler_table", "nul_chk_table")?,
        implicit_exceptions: between("nul_chk_table", "nmethod_end")?,
    })
}

fn read_split_sections(vm: &Vm, blob: &Blob) -> Result<Sections> {
    let get = |name: &str| vm.read_field(blob.address, name);
    let immutable = get("nmethod::_immutable_data")?;
    let start =
        |name: &str| get(&format!("nmethod::_{name}_offset")).map(|offset| immutable + offset);
    let between = |first, next| Ok::<_, CaptureError>(start(first)?..start(next)?);
    let size = get("CodeBlob::_relocation_size")?;
    let (relocations, metadata, oops_end) = if vm.has_field("CodeBlob::_mutable_data") {
        let mutable = get("CodeBlob::_mutable_data")?;
        (mutable, mutable + size, blob.address + get("CodeBlob::_size")?)
    } else {
        let relocations = blob.address + get("CodeBlob::_header_size")?;
        let metadata = blob.code.end + get("nmethod::_metadata_offset")?;
        (relocations, metadata, metadata)
    };
    Ok(Sections {
        relocations: relocations..relocations + size,
        oops: blob.code.end..oops_end,
        metadata,
        scopes: start("scopes_data")?..immutable + get("nmethod::_immutable_data_size")?,
        pcs: between("scopes_pcs", "scopes_data")?,
        dependencies: immutable..start("nul_chk_table")?,
        handlers: between("handler_table", "scopes_pcs")?,
        implicit_exceptions: between("nul_chk_table", "handler_table")?,
    })
}
