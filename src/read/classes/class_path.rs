//! The class path that `--classes` gives. Its entries are searched in order.

use super::{class_file, definition::ClassDefinition, jimage, listing};
use crate::read::{Bytes, Input, ReadError};
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use zip::ZipArchive;

/// The maximum unpacked size of a class file. Real ones are far smaller.
const MAX_CLASS_SIZE: u64 = 64 << 20;
/// The class roots of jars, jmods, Spring Boot jars and wars.
const ARCHIVE_ROOTS: [&str; 4] = ["", "classes/", "BOOT-INF/classes/", "WEB-INF/classes/"];

/// The directory of a JDK module's `--enable-preview` classes. The JVM ignores it on the class
/// path.
const PREVIEW_DIRECTORY: &str = "META-INF/preview/";
const JMOD_PREVIEW_ROOT: &str = "classes/META-INF/preview/";

enum ClassPathEntry {
    Directory,
    Archive(Mutex<ZipArchive<BufReader<File>>>),
    Image(jimage::Image),
    /// A class file or a listing.
    Single {
        class: Arc<ClassDefinition>,
        /// `None` for a listing.
        bytes: Option<Bytes>,
    },
}

/// An unparsed class file.
pub struct ClassFile {
    /// The file's contents.
    pub bytes: Vec<u8>,
    /// The name of its module, if it comes from a JDK image or a jmod.
    pub module: Option<String>,
}

impl ClassFile {
    fn read(reader: impl Read, module: Option<&str>) -> Result<ClassFile, String> {
        let mut bytes = Vec::new();
        let size = reader
            .take(MAX_CLASS_SIZE)
            .read_to_end(&mut bytes)
            .map_err(|cause| cause.to_string())?;
        if size as u64 == MAX_CLASS_SIZE {
            return Err("is larger than the limit of 64 MB".into());
        }
        Ok(ClassFile { bytes, module: module.map(str::to_owned) })
    }
}

/// Finds classes by name, and parses each one on first use.
#[derive(Default)]
pub struct ClassPath {
    entries: Vec<(PathBuf, Arc<ClassPathEntry>)>,
    /// Whether the JDK's preview version of a class replaces its standard version.
    is_preview: bool,
    cache: Mutex<FxHashMap<String, Option<Arc<ClassDefinition>>>>,
}

fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn build_path_error(path: &Path, cause: impl ToString) -> ReadError {
    ReadError::new(cause.to_string()).in_input(&path.to_string_lossy())
}

impl ClassPath {
    /// Opens the directories, archives, JDKs, class files and listings in `paths`.
    pub fn open(paths: &[PathBuf]) -> Result<ClassPath, ReadError> {
        let mut class_path = ClassPath::default();
        for path in paths {
            if path.is_dir() {
                class_path.add_directory(path)?
            } else {
                class_path.add_file(path)?
            }
        }
        Ok(class_path)
    }

    /// Returns this class path as a JVM with `--enable-preview` searches it.
    pub fn with_preview(&self) -> ClassPath {
        ClassPath { entries: self.entries.clone(), is_preview: true, cache: Mutex::default() }
    }

    /// Whether [`ClassPath::with_preview`] finds other classes.
    pub fn has_preview_classes(&self) -> bool {
        self.entries.iter().any(|(_, entry)| match &**entry {
            ClassPathEntry::Image(image) => {
                image.iter_packages().any(|it| it.starts_with(PREVIEW_DIRECTORY))
            }
            ClassPathEntry::Archive(archive) => {
                let prefix = JMOD_PREVIEW_ROOT.as_bytes();
                lock_mutex(archive).file_names_raw().any(|name| name.starts_with(prefix))
            }
            ClassPathEntry::Directory | ClassPathEntry::Single { .. } => false,
        })
    }

    /// Whether the class `name` is found, and only a JVM with `--enable-preview` loads it.
    pub fn requires_preview(&self, name: &str) -> bool {
        matches!(self.find_class(name), Ok(Some(class)) if class.is_preview)
    }

    fn add_directory(&mut self, directory: &Path) -> Result<(), ReadError> {
        // A package manager's JDK may be a tree of links to the real one.
        let launcher = directory.join("bin/java").canonicalize().ok();
        let home =
            launcher.as_deref().and_then(|java| java.ancestors().nth(2)).unwrap_or(directory);
        if let Some(image) = [directory, home]
            .map(|home| home.join("lib/modules"))
            .iter()
            .find(|image| image.is_file())
        {
            return self.add_file(image);
        }
        self.entries.push((directory.to_owned(), Arc::new(ClassPathEntry::Directory)));
        for subdirectory in ["", "jmods", "jre/lib", "jre/lib/ext", "lib"] {
            let entries = directory.join(subdirectory).read_dir().into_iter().flatten().flatten();
            let mut files: Vec<_> =
                entries.map(|entry| entry.path()).filter(|path| is_class_source(path)).collect();
            files.sort();
            files.iter().try_for_each(|file| self.add_file(file))?;
        }
        Ok(())
    }

    fn add_file(&mut self, path: &Path) -> Result<(), ReadError> {
        let input = Input::open(path)?;
        let wrap_class = |parsed: Result<ClassDefinition, String>, bytes| {
            parsed.map(|class| ClassPathEntry::Single { class: Arc::new(class), bytes })
        };
        let entry = match input.bytes() {
            bytes if bytes.starts_with(class_file::MAGIC) => {
                wrap_class(class_file::parse_class_file(bytes), Some(input.share_bytes()))
            }
            bytes if bytes.starts_with(jimage::MAGIC) => {
                jimage::Image::open(input.share_bytes()).map(ClassPathEntry::Image)
            }
            bytes if listing::matches_format(bytes) => {
                wrap_class(listing::parse_listing(&input.text()), None)
            }
            _ => match ZipArchive::new(BufReader::new(
                File::open(path).map_err(|cause| build_path_error(path, cause))?,
            )) {
                Ok(archive) => Ok(ClassPathEntry::Archive(Mutex::new(archive))),
                Err(_) => Err("is not a jar, a jmod, a class file or a class listing".into()),
            },
        };
        self.entries.push((
            path.to_owned(),
            Arc::new(entry.map_err(|cause| build_path_error(path, cause))?),
        ));
        Ok(())
    }

    /// Returns the class with the binary `name`, from the first entry that has it.
    pub fn find_class(&self, name: &str) -> Result<Option<Arc<ClassDefinition>>, ReadError> {
        if let Some(cached) = lock_mutex(&self.cache).get(name) {
            return Ok(cached.clone());
        }
        let found =
            self.search_entries(name, |entry, path| entry.find_class(path, name, self.is_preview))?;
        lock_mutex(&self.cache).insert(name.to_owned(), found.clone());
        Ok(found)
    }

    /// Returns the unparsed class file for the binary `name`, from the first entry that has it.
    pub fn read_class_file(&self, name: &str) -> Result<Option<ClassFile>, ReadError> {
        self.search_entries(name, |entry, path| entry.read_class_file(path, name, self.is_preview))
    }

    /// Returns the first result of `search`, which looks for the class `name` in one entry.
    fn search_entries<T>(
        &self,
        name: &str,
        search: impl Fn(&ClassPathEntry, &Path) -> Result<Option<T>, String>,
    ) -> Result<Option<T>, ReadError> {
        // `name` is untrusted, and must not escape a directory. A slash marks a hidden class.
        if name.contains(['/', '\0']) || name.split('.').any(str::is_empty) {
            return Ok(None);
        }
        let search_entry = |(path, entry): &(PathBuf, Arc<ClassPathEntry>)| {
            let build_error = |cause| build_path_error(path, format_args!("class {name}: {cause}"));
            search(entry, path).map_err(build_error).transpose()
        };
        self.entries.iter().find_map(search_entry).transpose()
    }

    /// Returns the class `name` and its superclasses, up to the first that is missing.
    pub fn iter_superclasses(&self, name: &str) -> impl Iterator<Item = Arc<ClassDefinition>> {
        let find_superclass = |class: &Arc<ClassDefinition>| {
            self.find_class(class.class.superclass.as_ref()?).ok()?
        };
        // A malformed class may be its own superclass.
        std::iter::successors(self.find_class(name).ok().flatten(), find_superclass).take(256)
    }
}

impl ClassPathEntry {
    fn find_class(
        &self,
        path: &Path,
        name: &str,
        is_preview: bool,
    ) -> Result<Option<Arc<ClassDefinition>>, String> {
        if let ClassPathEntry::Single { class, .. } = self {
            return Ok((class.name == name).then(|| class.clone()));
        }
        let file = self.read_class_file(path, name, is_preview)?;
        let class = file.map(|file| class_file::parse_class_file(&file.bytes)).transpose()?;
        Ok(class.filter(|class| class.name == name).map(Arc::new))
    }

    fn read_class_file(
        &self,
        path: &Path,
        name: &str,
        is_preview: bool,
    ) -> Result<Option<ClassFile>, String> {
        let file_name = name.replace('.', "/") + ".class";
        match self {
            ClassPathEntry::Single { class, bytes } => {
                let bytes = bytes.as_ref().filter(|_| class.name == name);
                bytes.map(|bytes| ClassFile::read(&bytes[..], None)).transpose()
            }
            ClassPathEntry::Image(image) => {
                let preview_name = is_preview.then(|| format!("{PREVIEW_DIRECTORY}{file_name}"));
                let mut names = preview_name.iter().chain([&file_name]);
                let file = names.find_map(|name| image.open_file(name).transpose()).transpose()?;
                file.map(|file| ClassFile::read(file.reader, Some(file.module))).transpose()
            }
            ClassPathEntry::Directory => File::open(path.join(file_name))
                .ok()
                .map(|file| ClassFile::read(file, None))
                .transpose(),
            ClassPathEntry::Archive(archive) => {
                let mut archive = lock_mutex(archive);
                let mut roots =
                    is_preview.then_some(JMOD_PREVIEW_ROOT).into_iter().chain(ARCHIVE_ROOTS);
                let index =
                    roots.find_map(|root| archive.index_for_name(&format!("{root}{file_name}")));
                let Some(index) = index else { return Ok(None) };
                let reader = archive.by_index(index).map_err(|cause| cause.to_string())?;
                let module = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".jmod"));
                ClassFile::read(reader, module).map(Some)
            }
        }
    }
}

/// Whether a file found inside a directory is added to the class path.
fn is_class_source(path: &Path) -> bool {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("jar" | "jmod") => path.is_file(),
        Some("txt") => {
            path.is_file()
                && Input::open(path).is_ok_and(|input| listing::matches_format(input.bytes()))
        }
        _ => false,
    }
}
