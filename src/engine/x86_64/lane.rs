//! A vector register, seen as lanes of any type.

/// The 128 bits within which most instructions work.
pub type Block = [u8; 16];

/// A type that a vector can be split into.
pub trait Lane: Copy {
    const SIZE: usize = size_of::<Self>();
    const PER_BLOCK: usize = 16 / Self::SIZE;
    fn read(block: &Block, index: usize) -> Self;
    fn write(self, block: &mut Block, index: usize);
}

macro_rules! impl_lane {
    ($($type:ty)*) => {$(
        impl Lane for $type {
            #[inline(always)]
            fn read(block: &Block, index: usize) -> Self {
                Self::from_le_bytes(block.as_chunks().0[index & (Self::PER_BLOCK - 1)])
            }

            #[inline(always)]
            fn write(self, block: &mut Block, index: usize) {
                block.as_chunks_mut().0[index & (Self::PER_BLOCK - 1)] = self.to_le_bytes();
            }
        }
    )*};
}

impl_lane!(u8 u16 u32 u64 u128 i8 i16 i32 i64 f32 f64);

/// The block whose lanes are `lane(0)`, `lane(1)` and so on.
#[inline(always)]
pub fn build_block<T: Lane>(lane: impl Fn(usize) -> T) -> Block {
    let mut block = [0; 16];
    for index in 0..T::PER_BLOCK {
        lane(index).write(&mut block, index);
    }
    block
}

/// The 512 bits of a register. Lane numbers wrap around.
#[derive(Clone, Copy)]
#[repr(align(16))]
pub struct Vector(pub [Block; 4]);

impl Vector {
    pub const ZERO: Vector = Vector([[0; 16]; 4]);

    pub fn from_words(words: [u64; 8]) -> Vector {
        Vector(std::array::from_fn(|block| build_block(|index| words[2 * block + index])))
    }

    pub fn to_words(self) -> [u64; 8] {
        std::array::from_fn(|index| self.get(index))
    }

    #[inline(always)]
    pub fn get<T: Lane>(&self, index: usize) -> T {
        T::read(&self.0[index / T::PER_BLOCK % 4], index)
    }

    #[inline(always)]
    pub fn set<T: Lane>(&mut self, index: usize, value: T) {
        value.write(&mut self.0[index / T::PER_BLOCK % 4], index);
    }

    #[inline(always)]
    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_flattened()
    }

    #[inline(always)]
    pub fn as_bytes_mut(&mut self) -> &mut [u8] {
        self.0.as_flattened_mut()
    }

    /// The top bit of each of the first `lanes` lanes of `size` bytes.
    pub fn collect_sign_bits(&self, size: u8, lanes: u8) -> u64 {
        let top_bytes =
            self.as_bytes().chunks(size.into()).take(lanes.into()).filter_map(<[u8]>::last);
        top_bytes.rev().fold(0, |signs, top| signs << 1 | u64::from(top >> 7))
    }
}
