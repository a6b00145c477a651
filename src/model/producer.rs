//! How the code of each compiler differs, as one table.

use super::{Abi, Compiler, Method, RegisterRoles};

/// The properties of one compiler's code that analyses and the linker depend on.
#[derive(Debug)]
pub struct ProducerRules {
    /// Whether objects start with HotSpot's mark word and klass, and references may be compressed.
    pub has_object_headers: bool,
    /// Whether registers are reserved for the thread and the heap base.
    pub has_reserved_registers: bool,
    /// Whether the code comes from an object file. Its relocations then name every callee, variable
    /// and jump table, and its constant section is read-only.
    pub is_object_code: bool,
    /// Whether every control-flow edge is known, so that a block without a predecessor is dead.
    pub has_complete_edges: bool,
    /// Whether stack arguments are pushed for each call, and dropped by the unwinder. Otherwise the
    /// frame has one size at every safepoint.
    pub pushes_arguments: bool,
    /// Whether a prologue may save callee-saved registers other than the frame pointer.
    pub saves_callee_registers: bool,
    /// Bytes below the stack pointer that may hold values.
    pub red_zone_size: i32,
    /// Whether each deoptimization operand states its type.
    pub has_typed_scope_values: bool,
    /// Whether a root must be a reference on every path, and a derived pointer's base must be a
    /// root. LLVM lets a front end make a reference from any integer, or leave it undefined.
    pub has_strict_roots: bool,
    /// Whether the compiler may sink a null test or an equality test of references below a
    /// safepoint, and apply it to their old addresses.
    pub compares_unrelocated_references: bool,
}

const HOTSPOT: ProducerRules = ProducerRules {
    has_object_headers: true,
    has_reserved_registers: true,
    is_object_code: false,
    has_complete_edges: false,
    pushes_arguments: false,
    saves_callee_registers: false,
    // At most one vector.
    red_zone_size: 64,
    has_typed_scope_values: true,
    has_strict_roots: true,
    compares_unrelocated_references: false,
};

const LLVM: ProducerRules = ProducerRules {
    has_object_headers: false,
    has_reserved_registers: false,
    is_object_code: true,
    has_complete_edges: true,
    pushes_arguments: true,
    saves_callee_registers: true,
    red_zone_size: 128,
    has_typed_scope_values: false,
    has_strict_roots: false,
    compares_unrelocated_references: true,
};

impl Compiler {
    /// The rules that this compiler's code follows.
    pub(crate) fn get_rules(self) -> &'static ProducerRules {
        if self == Compiler::Llvm { &LLVM } else { &HOTSPOT }
    }
}

impl Method {
    /// The registers of its architecture, and their roles.
    pub fn get_registers(&self) -> &'static RegisterRoles {
        self.abi.get_registers()
    }

    /// The rules that this method's code follows.
    pub fn get_rules(&self) -> &'static ProducerRules {
        if self.abi == Abi::SystemV { &LLVM } else { self.header.compiler.get_rules() }
    }
}
