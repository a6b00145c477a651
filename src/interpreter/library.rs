//! Finds the bytecode of a JVM's classes: in its snapshot, with `--classes`, or on its class path.

use super::error::{build_bytecode_error, build_missing_error};
use crate::model::access_flags::{BRIDGE, SYNTHETIC};
use crate::model::{Class, ClassCode, ClassState, JavaRuntime, VmProcess};
use crate::read::Dump;
use crate::read::classes::{ClassFile, ClassPath, parse_class_code};
use crate::vm::StopReason;
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// A class file's major version less the JDK release that introduced it.
const VERSION_OFFSET: u32 = 44;

type CodeLookup = Result<Option<Arc<ClassCode>>, StopReason>;

/// The class files of one VM process. Each is parsed when it is first needed.
pub struct ClassLibrary<'a> {
    process: &'a VmProcess,
    given_path: Option<&'a ClassPath>,
    /// One for each entry of the recorded class path. `None` if the entry cannot be read.
    recorded_paths: Vec<OnceLock<Option<ClassPath>>>,
    parsed: Mutex<FxHashMap<String, CodeLookup>>,
}

impl<'a> ClassLibrary<'a> {
    pub fn new(dump: &'a Dump, process_index: usize) -> Self {
        let process = &dump.runs()[process_index];
        let entries = &process.java_runtime.class_path;
        ClassLibrary {
            process,
            given_path: dump.get_class_path(process_index),
            recorded_paths: entries.iter().map(|_| OnceLock::new()).collect(),
            parsed: Mutex::default(),
        }
    }

    /// Whether a class may have to be read from a file.
    pub fn has_class_path(&self) -> bool {
        self.given_path.is_some() || !self.recorded_paths.is_empty()
    }

    pub(super) fn get_process(&self) -> &'a VmProcess {
        self.process
    }

    pub(super) fn get_runtime(&self) -> &'a JavaRuntime {
        &self.process.java_runtime
    }

    /// The state of the class `name`, if the JVM had loaded it.
    pub(super) fn find_state(&self, name: &str) -> Option<&'a ClassState> {
        self.get_runtime().classes.get(name)
    }

    /// The code of the class `name`. It is an error if that may differ from what the JVM loaded.
    pub fn find_code(&self, name: &str) -> CodeLookup {
        let mut parsed = self.parsed.lock().unwrap_or_else(PoisonError::into_inner);
        parsed.entry(name.to_owned()).or_insert_with(|| self.read_code(name)).clone()
    }

    fn read_code(&self, name: &str) -> CodeLookup {
        let parse = |bytes| parse_class_code(bytes).map_err(|it| build_bytecode_error(name, it));
        if let Some(state) = self.find_state(name).filter(|state| !state.class_file.is_empty()) {
            return Ok(Some(Arc::new(parse(&state.class_file)?)));
        }
        let Some(file) = self.find_file(name)? else { return Ok(None) };
        let code = parse(&file.bytes)?;
        if code.get_class_name(code.this_class).is_none_or(|own| own.replace('/', ".") != name) {
            return Ok(None);
        }
        match self.find_difference(name, &code, file.module.is_some()) {
            Some(difference) => Err(build_missing_error(
                format!("the class file of {name} that the JVM loaded: the one found {difference}"),
                "pass --classes with the JVM's own class files, or capture again with --heap",
            )),
            None => Ok(Some(Arc::new(code))),
        }
    }

    /// The class file of `name` on the class paths. Its module is known if it is one of the JDK's.
    pub(super) fn find_file(&self, name: &str) -> Result<Option<ClassFile>, StopReason> {
        let entries = self.get_runtime().class_path.iter().zip(&self.recorded_paths);
        let recorded = entries.filter_map(|(entry, class_path)| {
            let entry = PathBuf::from(entry);
            let is_regular = entry.is_dir() || entry.is_file();
            class_path.get_or_init(|| is_regular.then(|| ClassPath::open(&[entry]).ok())?).as_ref()
        });
        let mut class_paths = self.given_path.into_iter().chain(recorded);
        let file = class_paths.find_map(|class_path| class_path.read_class_file(name).transpose());
        file.transpose().map_err(|error| StopReason::Refused(error.to_string()))
    }

    /// How `code` is known not to be the class `name` that the JVM loaded.
    fn find_difference(&self, name: &str, code: &ClassCode, is_in_jdk: bool) -> Option<String> {
        let release = (code.version & 0xffff).saturating_sub(VERSION_OFFSET);
        // `jlink` generates classes of that package with an older version.
        if is_in_jdk
            && !name.starts_with("java.lang.invoke.")
            && self.process.facts.release.is_some_and(|expected| expected != release)
        {
            return Some(format!("is from JDK {release}"));
        }
        match self.find_state(name).map(|state| state.checksum) {
            Some(Some(expected)) if expected != code.compute_checksum() => {
                return Some("has other bytecode".to_owned());
            }
            Some(None) if !is_in_jdk && self.given_path.is_none() => {
                return Some("may have changed since".to_owned());
            }
            _ => {}
        }
        let loaded = self.process.classes.get(name).filter(|class| class.loaded.is_some())?;
        (!has_same_members(loaded, code)).then(|| "has other fields or methods".to_owned())
    }
}

fn has_same_members(loaded: &Class, code: &ClassCode) -> bool {
    // The JVM adds bridges of its own.
    let is_compared = |flags: u16| flags & (BRIDGE | SYNTHETIC) != BRIDGE | SYNTHETIC;
    let loaded_methods: FxHashSet<_> = (loaded.methods.iter().filter(|it| is_compared(it.flags)))
        .map(|method| (&method.name, method.descriptor.to_string()))
        .collect();
    let methods = (code.methods.iter().filter(|it| is_compared(it.flags)))
        .map(|method| (&method.name, method.descriptor.clone()));
    let loaded_fields: FxHashSet<_> =
        loaded.fields.iter().map(|field| (&field.name, &field.field_type)).collect();
    let fields = code.fields.iter().map(|(field, _)| (&field.name, &field.field_type));
    loaded_methods == methods.collect() && loaded_fields == fields.collect()
}
