//! A register or memory word that holds a pointer.

use crate::model::{Address, Location};
use crate::vm::{Machine, StopReason};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    /// A 64-bit address.
    Wide,
    /// A compressed oop in the low 32 bits.
    Narrow,
    /// As an object's field holds a reference.
    Field,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Slot {
    Register(Location, Encoding),
    Memory(Address, Encoding),
}

impl Slot {
    /// `location` in the top frame, or a stack slot of any frame.
    pub fn from_location(location: Location, stack_pointer: Address, encoding: Encoding) -> Slot {
        match location {
            Location::Stack(offset) => {
                Slot::Memory(stack_pointer.wrapping_add_signed(offset.into()), encoding)
            }
            register => Slot::Register(register, encoding),
        }
    }

    /// The decoded pointer.
    pub fn read(self, machine: &Machine) -> Result<Address, StopReason> {
        let (stored, encoding) = match self {
            Slot::Register(register, encoding) => (machine.read_location(register)?, encoding),
            Slot::Memory(address, encoding) => {
                (machine.engine.load(address, encoding.get_size(machine))?, encoding)
            }
        };
        Ok(match encoding {
            Encoding::Wide => stored,
            Encoding::Narrow => machine.layout.oops.decode(stored & u64::from(u32::MAX)),
            Encoding::Field => machine.layout.decode_reference(stored),
        })
    }

    pub fn write(self, machine: &mut Machine, pointer: Address) -> Result<(), StopReason> {
        let (Slot::Register(_, encoding) | Slot::Memory(_, encoding)) = self;
        let stored = match encoding {
            Encoding::Wide => pointer,
            Encoding::Narrow => machine.layout.oops.encode(pointer),
            Encoding::Field => machine.layout.encode_reference(pointer),
        };
        match self {
            Slot::Register(register, _) => machine.write_location(register, stored),
            Slot::Memory(address, _) => {
                Ok(machine.engine.store(address, encoding.get_size(machine), stored)?)
            }
        }
    }
}

impl Encoding {
    fn get_size(self, machine: &Machine) -> u64 {
        match self {
            Encoding::Wide => 8,
            Encoding::Narrow => 4,
            Encoding::Field => machine.layout.oops.get_width(),
        }
    }
}
