//! The routines that HotSpot has as C++ code, which no input holds: clocks, sorting and Montgomery
//! multiplication.

use super::{Machine, StopReason};
use crate::model::{Address, JavaType};
use crate::runtime::RuntimeCall;
use std::ops::Range;

/// The value of the first read of a clock.
const CLOCK_START: u64 = 1_000_000_000_000;
/// `BigInteger` uses the Montgomery routines up to this many `int`s.
const MAX_MONTGOMERY_LENGTH: u64 = 512;

/// The elements `range` of the primitive array whose first element is at `base`.
struct ArraySlice {
    base: Address,
    element: JavaType,
    range: Range<u64>,
}

impl ArraySlice {
    /// `inputs` start with the base, the JVM's basic type, and the range.
    fn from_inputs(inputs: &[u64]) -> Result<ArraySlice, StopReason> {
        let element = match inputs[1] as u32 {
            6 => JavaType::Float,
            7 => JavaType::Double,
            10 => JavaType::Int,
            11 => JavaType::Long,
            other => {
                return Err(StopReason::Fault(format!(
                    "the code sorts elements of basic type {other}"
                )));
            }
        };
        Ok(ArraySlice {
            base: inputs[0],
            element,
            range: u64::from(inputs[2] as u32)..u64::from(inputs[3] as u32),
        })
    }

    /// A number that is ordered as the element with these `bits` is.
    fn get_sort_key(&self, bits: u64) -> i64 {
        let signed = if self.element.primitive_size() == Some(4) {
            i64::from(bits as i32) << 32
        } else {
            bits as i64
        };
        if self.element.is_floating() && signed < 0 { signed ^ i64::MAX } else { signed }
    }
}

impl Machine<'_> {
    /// The result of the clock `name`, such as `java.lang.System::nanoTime`. Each read is one later.
    pub fn read_clock(&mut self, name: &str) -> u64 {
        self.environment.inputs.insert(format!(
            "{name} returns {CLOCK_START} plus the number of earlier reads of a clock"
        ));
        self.environment.clock_read_count += 1;
        CLOCK_START + self.environment.clock_read_count - 1
    }

    /// Performs `call` if it is one of these routines, and returns whether it was.
    pub(super) fn perform_library_routine(
        &mut self,
        call: &RuntimeCall,
        inputs: &[u64],
    ) -> Result<bool, StopReason> {
        match (call.name, inputs) {
            ("javaTimeNanos" | "javaTimeMillis", _) => {
                let method =
                    if call.name == "javaTimeNanos" { "nanoTime" } else { "currentTimeMillis" };
                let time = self.read_clock(&format!("java.lang.System::{method}"));
                self.set_result(time)?;
            }
            ("avx2_sort" | "avx512_sort", [_, _, _, _]) => {
                self.sort_slice(&ArraySlice::from_inputs(inputs)?, |key| key)?;
            }
            ("avx2_partition" | "avx512_partition", &[_, _, _, _, result, first, second]) => {
                self.partition_slice(
                    &ArraySlice::from_inputs(inputs)?,
                    [first, second].map(|it| (it as u32).into()),
                    result,
                )?;
            }
            ("montgomery_multiply", &[left, right, modulus, length, inverse, result])
            | ("montgomery_square", &[left @ right, modulus, length, inverse, result]) => {
                self.multiply_montgomery(
                    [left, right, modulus],
                    (length as u32).into(),
                    inverse,
                    result,
                )?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Sorts by `get_rank` of each element's key, stably, and returns the elements.
    fn sort_slice(
        &mut self,
        slice: &ArraySlice,
        get_rank: impl Fn(i64) -> i64,
    ) -> Result<Vec<u64>, StopReason> {
        let size = self.layout.get_field_size(&slice.element);
        let addresses = slice.range.clone().map(|index| slice.base.wrapping_add(index * size));
        self.charge_bytes(slice.range.end.saturating_sub(slice.range.start) * size)?;
        let mut elements =
            addresses.clone().map(|it| self.load(it, size)).collect::<Result<Vec<_>, _>>()?;
        elements.sort_by_key(|&bits| get_rank(slice.get_sort_key(bits)));
        addresses
            .zip(&elements)
            .try_for_each(|(address, &bits)| self.store(address, size, bits))?;
        Ok(elements)
    }

    /// Stores two indexes at `result`: the bounds of the elements that equal a single pivot, or the new
    /// positions of two pivots.
    fn partition_slice(
        &mut self,
        slice: &ArraySlice,
        pivot_indexes: [u64; 2],
        result: Address,
    ) -> Result<(), StopReason> {
        let size = self.layout.get_field_size(&slice.element);
        let [low, high] =
            pivot_indexes.map(|index| self.load(slice.base.wrapping_add(index * size), size));
        let (low, high) = (slice.get_sort_key(low?), slice.get_sort_key(high?));
        let sorted = self.sort_slice(slice, |key| key.cmp(&low) as i64 + key.cmp(&high) as i64)?;
        let start =
            slice.range.start + sorted.partition_point(|&it| slice.get_sort_key(it) < low) as u64;
        let end =
            slice.range.start + sorted.partition_point(|&it| slice.get_sort_key(it) <= high) as u64;
        self.store(result, 4, start)?;
        self.store(
            result.wrapping_add(4),
            4,
            end.wrapping_sub((pivot_indexes[0] != pivot_indexes[1]).into()),
        )
    }

    /// Each of `operands` (two factors and the modulus) and `result` is `length` `int`s, highest first.
    fn multiply_montgomery(
        &mut self,
        operands: [Address; 3],
        length: u64,
        inverse: u64,
        result: Address,
    ) -> Result<(), StopReason> {
        if !(1..=MAX_MONTGOMERY_LENGTH).contains(&length) {
            return Err(StopReason::Fault(format!(
                "the code multiplies numbers of {length} words"
            )));
        }
        let list_addresses =
            |start: Address| (0..length).rev().map(move |index| start.wrapping_add(4 * index));
        let [left, right, modulus] = operands.map(|start| {
            list_addresses(start).map(|it| self.load(it, 4)).collect::<Result<Vec<_>, _>>()
        });
        self.charge_bytes(length * length)?;
        let product = compute_montgomery_product(&left?, &right?, &modulus?, inverse as u32);
        list_addresses(result)
            .zip(product)
            .try_for_each(|(address, digit)| self.store(address, 4, digit))
    }
}

/// `left * right / 2^(32 * length)` modulo `modulus`, reduced only until it fits, as HotSpot leaves it.
/// Numbers are 32-bit digits, lowest first. `inverse` is `-1 / modulus` modulo 2^32.
fn compute_montgomery_product(
    left: &[u64],
    right: &[u64],
    modulus: &[u64],
    inverse: u32,
) -> Vec<u64> {
    const DIGIT_MASK: u64 = u32::MAX as u64;
    let add_multiple = |sum: &mut [u64], number: &[u64], factor: u64| {
        let mut carry = 0;
        for (index, digit) in sum.iter_mut().enumerate() {
            carry += *digit + number.get(index).unwrap_or(&0) * factor;
            (*digit, carry) = (carry & DIGIT_MASK, carry >> 32);
        }
    };
    let length = modulus.len();
    let mut sum = vec![0; 2 * length + 1];
    for (index, &digit) in left.iter().enumerate() {
        add_multiple(&mut sum[index..], right, digit);
        let quotient = (sum[index] as u32).wrapping_mul(inverse);
        add_multiple(&mut sum[index..], modulus, quotient.into());
    }
    let mut product = sum.split_off(length);
    if product.pop() != Some(0) {
        // Adding the complement and one subtracts, and the carry is dropped.
        add_multiple(
            &mut product,
            &modulus.iter().map(|digit| digit ^ DIGIT_MASK).collect::<Vec<_>>(),
            1,
        );
        add_multiple(&mut product, &[1], 1);
    }
    product
}
