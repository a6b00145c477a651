//! Input size limits, each with the error message that states it. All are far above real use.

/// The maximum size in bytes of a pipe's or a compressed file's contents.
pub const MAX_SPOOLED_SIZE: u64 = 16 << 30;
pub const TOO_LARGE: &str = "it expands to more than the limit of 16 GB, \
    or of 64 MB and 200 times its size; unpack it to a file first";

/// Returns the maximum decompressed size for `compressed_size` bytes. Logs compress about 20:1.
pub fn compute_max_unpacked_size(compressed_size: usize) -> u64 {
    MAX_SPOOLED_SIZE.min((64 << 20) + 200 * compressed_size as u64)
}

/// The maximum decoder memory that an xz header may request. `xz -9` needs 65 MB.
pub const MAX_XZ_MEMORY: u64 = 256 << 20;

/// The maximum line length in bytes.
pub const MAX_LINE_LENGTH: usize = 16 << 20;
pub const LINE_TOO_LONG: &str =
    "the line is longer than the limit of 16 MB, so this is not a JVM log";

/// The maximum size of a method's code or constant section. HotSpot's compilers bail out near 1 MB.
pub const MAX_CODE_SIZE: u64 = 8 << 20;
pub const CODE_TOO_LARGE: &str = "the method is larger than the limit of 8 MB of code";

/// The maximum size of one method's text, tables included.
pub const MAX_METHOD_TEXT_SIZE: usize = 64 << 20;
pub const TEXT_TOO_LARGE: &str = "the method's text is longer than the limit of 64 MB";

/// The maximum number of methods in one input.
pub const MAX_METHOD_COUNT: usize = 1_000_000;
pub const TOO_MANY_METHODS: &str = "contains more than the limit of 1,000,000 methods; split it";

/// The maximum nesting depth of archives, and of compression layers on one file.
pub const MAX_NESTING_DEPTH: usize = 4;
pub const NESTED_TOO_DEEPLY: &str =
    "it is nested deeper than the limit of 4 levels; unpack it first";
