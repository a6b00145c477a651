//! The input of an explanation, and the compiled methods on its stacks.

use crate::analysis::DecodedMethod;
use crate::model::{Abi, Compiler, Crash, FrameCode, MachineFrame, VmProcess};
use crate::read::{Dump, classes::ClassPath};
use std::collections::BTreeMap;

pub struct CrashInput<'a> {
    pub crash: &'a Crash,
    pub process: &'a VmProcess,
    pub abi: Abi,
    /// The compiled methods, and the index of the JVM among their processes.
    pub dump: Option<(&'a Dump, usize)>,
    /// The class files that give the lines of interpreted frames.
    pub class_path: &'a ClassPath,
}

/// The methods of the input that have a frame.
pub struct StackMethods {
    /// The index in the dump of each method, by its compile id and the start of its code.
    indexes: BTreeMap<(u32, u64), usize>,
    pub decoded: BTreeMap<usize, DecodedMethod>,
}

fn get_key(frame: &MachineFrame) -> Option<(u32, u64)> {
    let FrameCode::Compiled { id, start, .. } = frame.code else { return None };
    id.zip(start)
}

impl StackMethods {
    pub fn decode(input: &CrashInput) -> StackMethods {
        let mut methods = StackMethods { indexes: BTreeMap::new(), decoded: BTreeMap::new() };
        let Some((dump, process_index)) = input.dump else { return methods };
        let headers = dump.headers().iter().enumerate();
        methods.indexes = (headers.filter(|(_, header)| header.run == process_index))
            .map(|(index, header)| ((header.id, header.code.start), index))
            .collect();
        for frame in input.crash.threads.iter().flat_map(|thread| &thread.frames) {
            if let Some(&index) = get_key(frame).and_then(|key| methods.indexes.get(&key))
                && !methods.decoded.contains_key(&index)
                && let Ok(method) = dump.method(index)
            {
                methods.decoded.insert(index, DecodedMethod::new(method, input.process));
            }
        }
        methods
    }

    /// The code of `frame`, with its index in the dump.
    pub fn find_method(&self, frame: &MachineFrame) -> Option<(usize, &DecodedMethod)> {
        let index = *self.indexes.get(&get_key(frame)?)?;
        Some((index, self.decoded.get(&index)?))
    }

    /// Names the innermost compiled method whose debug information the input lacks.
    pub fn describe_missing_code(&self, input: &CrashInput) -> Option<String> {
        let frames = input.crash.threads.iter().flat_map(|thread| &thread.frames);
        let mut compiled = frames.filter(|frame| {
            matches!(frame.code, FrameCode::Compiled { compiler, .. } if compiler != Compiler::Native)
        });
        let (frame, part) = compiled.find_map(|frame| match self.find_method(frame) {
            None => Some((frame, "the code")),
            Some((_, decoded))
                if decoded.method.unusable_reason.is_some()
                    && decoded.method.pc_descs.is_empty() =>
            {
                Some((frame, "the debug information"))
            }
            Some(_) => None,
        })?;
        let name = frame.code.get_method_name()?;
        Some(format!(
            "{part} of {name}, which gives its lines and inlined methods; a core file has it"
        ))
    }
}
