//! Reads `lib/modules`, the jimage file that contains a JDK's classes.
//!
//! After a header come a hash table, the offsets of the locations, the locations, the strings and
//! the files. A location is a list of attributes, each a byte of kind and size and then a number.

use crate::read::Bytes;
use rustc_hash::FxHashMap;
use std::{ffi::CStr, io::Read, ops::Range};

pub const MAGIC: &[u8] = b"\xda\xda\xfe\xca";
/// The major and minor versions of the format up to JDK 28.
const VERSIONS: [(u32, u32); 2] = [(1, 0), (1, 1)];
const HEADER_SIZE: usize = 28;
/// The size of the header that `jlink --compress` prepends to a file.
const COMPRESSION_HEADER_SIZE: usize = 29;

// The attribute kinds.
const MODULE: usize = 1;
const PACKAGE: usize = 2;
const BASE_NAME: usize = 3;
const EXTENSION: usize = 4;
const OFFSET: usize = 5;
const COMPRESSED_SIZE: usize = 6;
const SIZE: usize = 7;
/// Added in version 1.1. The flags repeat what a file's path says.
const PREVIEW_FLAGS: usize = 8;

pub struct Image {
    bytes: Bytes,
    /// The byte range of the string table. The files follow it.
    strings: Range<usize>,
    /// The locations of the class files in each directory, such as `java/lang`.
    packages: FxHashMap<String, Vec<Attributes>>,
}

/// The values of one location's attributes, indexed by kind.
type Attributes = [usize; PREVIEW_FLAGS + 1];

/// One file of an image.
pub struct ImageFile<'a> {
    pub module: &'a str,
    pub reader: Box<dyn Read + 'a>,
}

impl Image {
    pub fn open(bytes: Bytes) -> Result<Image, String> {
        let version = bytes.get(4..).and_then(<[u8]>::first_chunk).copied().map(u32::from_le_bytes);
        if let Some((major, minor)) = version.map(|version| (version >> 16, version & 0xffff))
            && !VERSIONS.contains(&(major, minor))
        {
            return Err(format!(
                "is a JDK image of the unknown version {major}.{minor}; give the JDK's `jmods`"
            ));
        }
        Image::parse_index(bytes).ok_or_else(|| "is a damaged JDK image".into())
    }

    /// The directories that contain class files.
    pub fn iter_packages(&self) -> impl Iterator<Item = &str> {
        self.packages.keys().map(String::as_str)
    }

    /// Equal strings share one offset, so locations are grouped without reading their names.
    fn parse_index(bytes: Bytes) -> Option<Image> {
        let read_u32 =
            |offset: usize| Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?) as usize);
        let (count, locations_size, strings_size) = (read_u32(16)?, read_u32(20)?, read_u32(24)?);
        let offsets_start = HEADER_SIZE + 4 * count;
        let locations_start = offsets_start + 4 * count;
        let strings_start = locations_start + locations_size;
        let locations = bytes.get(locations_start..strings_start)?;
        let mut groups: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for index in 0..count {
            let file = parse_attributes(locations.get(read_u32(offsets_start + 4 * index)?..)?)?;
            groups.entry((file[PACKAGE], file[EXTENSION])).or_default().push(file);
        }
        let strings = strings_start..strings_start + strings_size;
        let mut image = Image { bytes, strings, packages: FxHashMap::default() };
        for ((package, extension), files) in groups {
            if image.read_string(extension) == Some("class") {
                let package = image.read_string(package)?.to_owned();
                image.packages.entry(package).or_default().extend(files);
            }
        }
        Some(image)
    }

    fn read_string(&self, offset: usize) -> Option<&str> {
        let rest = self.bytes.get(self.strings.clone())?.get(offset..)?;
        CStr::from_bytes_until_nul(&rest[..rest.len().min(1024)]).ok()?.to_str().ok()
    }

    /// Opens the class file with this `path`, such as `java/lang/String.class`.
    pub fn open_file(&self, path: &str) -> Result<Option<ImageFile<'_>>, String> {
        let (package, name) = path.rsplit_once('/').unwrap_or(("", path));
        let has_name =
            |file: &&Attributes| self.read_string(file[BASE_NAME]) == name.strip_suffix(".class");
        let file = self.packages.get(package).and_then(|files| files.iter().rfind(has_name));
        self.bytes.check_unchanged().map_err(|error| error.to_string())?;
        let Some(file) = file else { return Ok(None) };
        let is_compressed = file[COMPRESSED_SIZE] != 0;
        let stored_size = file[if is_compressed { COMPRESSED_SIZE } else { SIZE }];
        let get_stored =
            || self.bytes.get(self.strings.end..)?.get(file[OFFSET]..)?.get(..stored_size);
        let stored = get_stored().ok_or("is cut short")?;
        let module = self.read_string(file[MODULE]).ok_or("has no module name")?;
        if !is_compressed {
            return Ok(Some(ImageFile { module, reader: Box::new(stored) }));
        }
        let compressed = stored.get(COMPRESSION_HEADER_SIZE..).unwrap_or_default();
        // A zlib stream starts with the method "deflate" and a header checksum.
        match compressed.first_chunk() {
            Some(&header @ [method, _])
                if method & 0xf == 8 && u16::from_be_bytes(header).is_multiple_of(31) =>
            {
                let reader = Box::new(flate2::bufread::ZlibDecoder::new(compressed));
                Ok(Some(ImageFile { module, reader }))
            }
            _ => Err("is compressed in a way other than zip".into()),
        }
    }
}

fn parse_attributes(mut location: &[u8]) -> Option<Attributes> {
    let mut values = [0; PREVIEW_FLAGS + 1];
    for _ in 0..values.len() {
        let tag = usize::from(*location.split_off_first()?);
        if tag >> 3 == 0 {
            break;
        }
        let digits = location.split_off(..=tag & 7)?;
        *values.get_mut(tag >> 3)? =
            digits.iter().fold(0, |high, &low| high << 8 | usize::from(low));
    }
    Some(values)
}
