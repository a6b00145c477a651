//! How one VM encodes the structures that it does not describe, as far as the checks have shown.

use super::knowledge::{
    DEPENDENCY_FORMATS, DependencyFormat, Knowledge, ObjectFormat, RelocationFormat,
};
use super::{bytecode::Bytecodes, candidates::Candidates, code_cache::Blob};
use super::{maps::OopMapFormat, stream::StreamFormat, value_types::ValueConvention, vm::Vm};
use crate::capture::error::{CaptureError, Result};

pub struct Encodings {
    pub stream: StreamFormat,
    pub oop_maps: OopMapFormat,
    pub bytecodes: Bytecodes,
    pub relocations: Candidates<RelocationFormat>,
    /// That of a tested release. It decides where a few small methods leave several possible.
    pub tested_relocation_format: Option<RelocationFormat>,
    pub objects: Candidates<ObjectFormat>,
    pub dependencies: Candidates<DependencyFormat>,
    pub value_convention: ValueConvention,
}

impl Encodings {
    pub fn detect(vm: &Vm, blobs: &[Blob]) -> Result<Encodings> {
        let oop_maps = OopMapFormat::read(vm)?;
        // Every VM has this blob, whose map lists the registers that it saves.
        let resolver = blobs.iter().find(|blob| blob.name.contains("resolve_static_call"));
        let resolver = resolver.ok_or(CaptureError::NotStarted)?;
        let formats = [true, false].map(|avoids_zero_bytes| StreamFormat { avoids_zero_bytes });
        let stream = Candidates::new("compressed streams", &formats).decode(|format| {
            oop_maps.check_saved_registers(vm, format, resolver).map(|()| format)
        })?;
        // A run with few such objects may not eliminate the format of a later release.
        let tested = vm.is_tested_release().then(|| Knowledge::from_releases_up_to(vm.release));
        let object_formats = &tested.as_ref().unwrap_or(&vm.knowledge).object_formats;
        Ok(Encodings {
            stream,
            oop_maps,
            bytecodes: Bytecodes::read(vm)?,
            relocations: Candidates::new("relocations", &vm.knowledge.relocation_formats),
            tested_relocation_format: tested
                .as_ref()
                .and_then(|it| it.relocation_formats.first().copied()),
            objects: Candidates::new("scalar-replaced objects", object_formats),
            dependencies: Candidates::new("dependencies", &DEPENDENCY_FORMATS),
            value_convention: ValueConvention::read(vm)?,
        })
    }
}
