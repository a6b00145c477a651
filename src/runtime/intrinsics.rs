//! The stubs and C functions behind the compilers' intrinsics. All are leaves with the C convention.
//!
//! A row lists the arguments that every release passes. Those that only some pass are numbers.

use crate::runtime::{
    Operand, OperandLocation, OperandType, Preserves, Routine, RuntimeCall, StubOperand,
};

/// An address in an array, or in native memory.
const POINTER: OperandType = OperandType::Interior;
const NUMBER: OperandType = OperandType::Number;
const RAW: OperandType = OperandType::Raw;

const fn assign_operands<const N: usize>(types: [OperandType; N]) -> [Operand; N] {
    let mut operands = [(OperandLocation::C(0), NUMBER); N];
    let mut index = 0;
    while index < N {
        operands[index] = (OperandLocation::C(index), types[index]);
        index += 1;
    }
    operands
}

/// Each row is `names: (argument types) -> result type;`, where a stub may have several names.
macro_rules! define_leaves {
    ($($($name:literal)|+: $inputs:tt $(-> $result:ident)?;)*) => {
        &[$(Leaf {
            names: &[$($name),+],
            inputs: &const { assign_operands(define_leaves!(@array $inputs)) },
            result_types: &[$($result)?],
        }),*]
    };
    (@array ($($input:ident),*)) => { [$($input),*] };
}

struct Leaf {
    names: &'static [&'static str],
    inputs: &'static [Operand],
    /// Empty or one type.
    result_types: &'static [OperandType],
}

const LEAVES: &[Leaf] = define_leaves! {
    "vectorizedMismatch": (POINTER, POINTER, NUMBER, NUMBER) -> NUMBER;
    "unsafe_setmemory": (POINTER, NUMBER, NUMBER);
    "stringIndexOf" | "string_indexof_linear_ll" | "string_indexof_linear_uu"
        | "string_indexof_linear_ul": (POINTER, NUMBER, POINTER, NUMBER) -> NUMBER;
    "avx2_sort" | "avx512_sort": (POINTER, NUMBER, NUMBER, NUMBER);
    "avx2_partition" | "avx512_partition": (POINTER, NUMBER, NUMBER, NUMBER, POINTER, NUMBER, NUMBER);
    "data_cache_writeback" | "_data_cache_writeback": (RAW);
    "data_cache_writeback_sync" | "_data_cache_writeback_sync": (NUMBER);

    "updateBytesCRC32" | "updateBytesCRC32C" | "updateBytesAdler32": (NUMBER, POINTER, NUMBER) -> NUMBER;
    "base64_encodeBlock" | "implEncode": (POINTER, NUMBER, NUMBER, POINTER, NUMBER, NUMBER);
    "base64_decodeBlock" | "implDecode": (POINTER, NUMBER, NUMBER, POINTER, NUMBER, NUMBER) -> NUMBER;

    "multiplyToLen": (POINTER, NUMBER, POINTER, NUMBER, POINTER);
    "squareToLen": (POINTER, NUMBER, POINTER, NUMBER);
    "mulAdd": (POINTER, POINTER, NUMBER, NUMBER, NUMBER) -> NUMBER;
    "montgomery_multiply": (POINTER, POINTER, POINTER, NUMBER, NUMBER, POINTER);
    "montgomery_square": (POINTER, POINTER, NUMBER, NUMBER, POINTER);
    "bigIntegerLeftShiftWorker" | "bigIntegerRightShiftWorker": (POINTER, POINTER, NUMBER, NUMBER, NUMBER);

    "md5_implCompress" | "sha1_implCompress" | "sha256_implCompress" | "sha512_implCompress":
        (POINTER, POINTER);
    "md5_implCompressMB" | "sha1_implCompressMB" | "sha256_implCompressMB" | "sha512_implCompressMB":
        (POINTER, POINTER, NUMBER, NUMBER) -> NUMBER;
    "sha3_implCompress": (POINTER, POINTER, NUMBER);
    "sha3_implCompressMB": (POINTER, POINTER, NUMBER, NUMBER, NUMBER) -> NUMBER;
    "double_keccak": (POINTER, POINTER) -> NUMBER;
    "quad_keccak": (POINTER, POINTER, POINTER, POINTER) -> NUMBER;

    "aescrypt_encryptBlock" | "aescrypt_decryptBlock": (POINTER, POINTER, POINTER);
    "cipherBlockChaining_encryptAESCrypt" | "cipherBlockChaining_decryptAESCrypt":
        (POINTER, POINTER, POINTER, POINTER, NUMBER) -> NUMBER;
    "electronicCodeBook_encryptAESCrypt" | "electronicCodeBook_decryptAESCrypt":
        (POINTER, POINTER, POINTER, NUMBER) -> NUMBER;
    "counterMode_AESCrypt": (POINTER, POINTER, POINTER, POINTER, NUMBER, POINTER, POINTER) -> NUMBER;
    "galoisCounterMode_AESCrypt":
        (POINTER, NUMBER, POINTER, POINTER, POINTER, POINTER, POINTER, POINTER) -> NUMBER;
    "ghash_processBlocks": (POINTER, POINTER, POINTER, NUMBER);
    "chacha20Block": (POINTER, POINTER) -> NUMBER;
    "poly1305_processBlocks": (POINTER, NUMBER, POINTER, POINTER);
    "intpoly_montgomeryMult_P256" | "intpoly_mult_25519": (POINTER, POINTER, POINTER);
    "intpoly_square_25519": (POINTER, POINTER);
    "intpoly_assign": (NUMBER, POINTER, POINTER, NUMBER);

    "kyberNtt" | "kyberInverseNtt" | "dilithiumAlmostNtt" | "dilithiumAlmostInverseNtt":
        (POINTER, POINTER) -> NUMBER;
    "kyberNttMult" | "kyberAddPoly_3": (POINTER, POINTER, POINTER, POINTER) -> NUMBER;
    "kyberAddPoly_2" | "dilithiumNttMult": (POINTER, POINTER, POINTER) -> NUMBER;
    "kyber12To16": (POINTER, NUMBER, POINTER, NUMBER) -> NUMBER;
    "kyberBarrettReduce": (POINTER) -> NUMBER;
    "dilithiumMontMulByConstant": (POINTER, NUMBER) -> NUMBER;
    "dilithiumDecomposePoly": (POINTER, POINTER, POINTER, NUMBER, NUMBER) -> NUMBER;

    "dtrace_method_entry" | "dtrace_method_exit": (RAW, RAW);
    "elapsed_counter": () -> NUMBER;
};

/// One contract for each name.
pub fn list_intrinsics() -> Vec<RuntimeCall> {
    let result_location = OperandLocation::Stub(StubOperand::ResultRegister);
    let to_contracts = |leaf: &'static Leaf| {
        leaf.names.iter().map(move |name| RuntimeCall {
            name,
            routine: Routine::Opaque,
            inputs: leaf.inputs,
            result: leaf.result_types.first().map(|&result_type| (result_location, result_type)),
            preserves: Preserves::C,
            is_safepoint: false,
            returns: true,
        })
    };
    LEAVES.iter().flat_map(to_contracts).collect()
}
