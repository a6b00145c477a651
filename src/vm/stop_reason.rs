//! Why a run cannot continue.

use super::FrameLocation;
use crate::engine::{EngineError, Unmapped};
use crate::model::{Address, HeapPolicy, JavaType, VmProcess};

/// The end of a run that has no result.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum StopReason {
    #[error(transparent)]
    Missing(#[from] MissingInput),
    /// The code did what correct code on a real VM does not, such as a wild access.
    #[error("{0}")]
    Fault(String),
    #[error("the instruction `{0}` is not supported")]
    Unsupported(String),
    #[error("the budget of instructions ran out; if the code does end, raise --budget")]
    OutOfBudget,
    #[error("the heap of {} MiB is full; {cause}", .size >> 20)]
    HeapFull { size: u64, cause: String },
    #[error(transparent)]
    WrongOopMap(#[from] OopMapError),
    #[error("the run was interrupted")]
    Interrupted,
    /// The program cannot be set up as asked.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Engine(#[from] EngineError),
}

/// How a collection showed that an oop map is wrong.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum OopMapError {
    /// `suspects` are the unlisted locations that may have held it, likeliest first.
    #[error(
        "the code uses the address {address:#x}, from which a collection has moved all objects"
    )]
    StaleReference { address: Address, suspects: Vec<FrameLocation> },
    #[error("the oop map omits `{}`, which holds a reference that is used after a collection", .0.location)]
    MissingOop(FrameLocation),
    #[error("the oop map lists `{}`, which holds {:#x}, where no object starts", .0.location, .1)]
    NotAnOop(FrameLocation, Address),
    #[error("the oop map lists `{}`, which the callee does not preserve", .0.location)]
    BadLocation(FrameLocation),
}

impl OopMapError {
    /// The map and the location that are wrong, if they are known.
    pub fn get_location(&self) -> Option<FrameLocation> {
        match *self {
            OopMapError::StaleReference { .. } => None,
            OopMapError::MissingOop(it)
            | OopMapError::NotAnOop(it, _)
            | OopMapError::BadLocation(it) => Some(it),
        }
    }
}

impl From<Unmapped> for StopReason {
    fn from(Unmapped(address): Unmapped) -> StopReason {
        StopReason::Fault(format!("a runtime call was given the wild address {address:#x}"))
    }
}

/// Something that the result could depend on and that the input does not hold.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum MissingInput {
    #[error("the {size}-byte static field at offset {offset} of {class}")]
    Static { class: JavaType, offset: u64, size: u64 },
    #[error("the static field {class}.{name}")]
    NamedStatic { class: String, name: String },
    #[error("the {size} bytes at offset {offset} of the constant {class} at {address:#x}")]
    ConstantField { class: JavaType, address: Address, offset: u64, size: u64 },
    #[error("the {size}-byte field at offset {offset} of an input of class {class}")]
    Field { class: JavaType, offset: u64, size: u64 },
    #[error("the field at offset {offset} of the VM's klass for {class}")]
    KlassField { class: JavaType, offset: u64 },
    #[error("the {size} bytes of VM data at {address:#x}")]
    Data { address: Address, size: u64 },
    #[error("the field at offset {0} of the VM's thread")]
    ThreadField(u32),
    #[error("to know whether {subtype} is a subtype of {supertype}")]
    Subtype { subtype: JavaType, supertype: JavaType },
    #[error("the class of the object at {0:#x}")]
    ClassOf(Address),
    #[error("the size of an instance of {0}")]
    Size(JavaType),
    #[error("the layout of java.lang.String")]
    StringLayout,
    #[error("the code of the runtime routine {name} at {target:#x}")]
    Routine { name: String, target: Address },
    #[error("a class or field that was not resolved yet when the method was printed")]
    Patch,
    #[error("the relocation of the constant {0:#x}, which another one hides in the text")]
    HiddenRelocation(u64),
    #[error("the exception handlers of {method}, to know whether it catches {exception}")]
    Handlers { method: String, exception: JavaType },
    #[error("the target of the call to {name}")]
    Callee { name: String, candidate: Option<String> },
    #[error("the value that the stubbed call to {0} returns")]
    StubResult(String),
    #[error("{}", if *.0 < 0 { "more local variables or locks than were given".to_owned() } else { format!("the local variable in slot {}", .0) })]
    Local(i64),
    #[error("to know {0}, which the code does not show")]
    Layout(&'static str),
    #[error("to know whether {0} is a value class, and its fields")]
    ValueLayout(JavaType),
    #[error("to know whether an array of {0} is flat")]
    FlatArray(JavaType),
    #[error("to know which parameters of {0} are scalarized")]
    ScalarizedParameters(String),
    #[error("{subject}")]
    Described { subject: String, help: String },
    #[error("the descriptor of {0}")]
    Descriptor(String),
    #[error("to know whether {0} is initialized")]
    Initialization(JavaType),
    #[error("{0} of an exception, which only the VM can produce")]
    ExceptionState(&'static str),
    #[error("to know whether the string {0} is interned")]
    StringIdentity(String),
    #[error(
        "to know whether the constant {class} at {address:#x} is the object at {other:#x}, moved by a collection"
    )]
    MovedConstant { class: JavaType, address: Address, other: Address },
    #[error("to know whether the input {input} is the constant {class} at {address:#x}")]
    ObjectIdentity { input: String, class: JavaType, address: Address },
}

impl MissingInput {
    /// The subject of the sentence that states its assumed value.
    pub fn get_subject(&self) -> String {
        self.to_string().trim_start_matches("to know ").to_owned()
    }

    /// How to supply it, given what `process` holds.
    pub fn get_help(&self, process: &VmProcess) -> String {
        let capture = match process.heap_policy {
            HeapPolicy::Unrecorded if process.memory.is_empty() => "use `reheat capture --heap`",
            HeapPolicy::ConstantsOnly => "capture again with --heap",
            HeapPolicy::RecordedCall => {
                "record with a larger --heap-object-size, or a smaller heap"
            }
            _ => "capture again with --heap and a larger --heap-depth or --heap-object-size",
        };
        let help = match self {
            MissingInput::Static { class, .. } => {
                return format!("give it under [statics.\"{class}\"] in a scenario, or {capture}");
            }
            MissingInput::NamedStatic { class, .. } => {
                return format!("give it under [statics.\"{class}\"] in a scenario, or {capture}");
            }
            MissingInput::ConstantField { address, .. } => {
                return format!(
                    "give it under [constants.\"{address:#x}\"] in a scenario, or {capture}"
                );
            }
            MissingInput::Data { address, .. } if process.find_symbol(*address).is_some() => {
                "use `reheat capture`"
            }
            MissingInput::Data { .. } | MissingInput::ClassOf(_) => capture,
            MissingInput::ValueLayout(class) | MissingInput::FlatArray(class) => {
                return format!(
                    "give `value` under [classes.\"{class}\"] in a scenario, or use `reheat capture`"
                );
            }
            MissingInput::Initialization(class) => {
                return format!(
                    "state `initialized = true` under [classes.\"{class}\"] in a scenario, or replay a later version of the method"
                );
            }
            MissingInput::StringIdentity(text) => {
                return format!(
                    "write {{\"@interned\": {text}}} for the literal, or {{\"@new\": {text}}} for another object"
                );
            }
            MissingInput::ObjectIdentity { address, .. } => {
                return format!(
                    "write {{\"@constant\": \"{address:#x}\"}} for the constant, add \"@new\": true to another object, or use `reheat capture`"
                );
            }
            MissingInput::MovedConstant { .. } => {
                "replay a later version from `reheat capture`, or pass --assume"
            }
            MissingInput::Described { help, .. } => help,
            MissingInput::ThreadField(_) if process.java_runtime.thread.is_some() => {
                "no input holds it; add a [[stub]] for the method that reads it, or pass --assume"
            }
            MissingInput::Descriptor(_) => "pass --classes",
            MissingInput::ExceptionState(_) => {
                "add a [[stub]] for the call that reads it, or pass --assume"
            }
            MissingInput::Field { offset, .. } => {
                return format!("add a field such as \"int@{offset}\" to the object");
            }
            MissingInput::Subtype { subtype, .. } => {
                return format!(
                    "pass --classes, or give `extends` under [classes.\"{subtype}\"] in a scenario"
                );
            }
            MissingInput::Callee { candidate: Some(candidate), .. } => {
                return format!(
                    "{candidate} matches by name: confirm it with --classes or a [[stub]] that `runs` it, or pass --assume"
                );
            }
            MissingInput::Callee { .. } => "add a [[stub]] to a scenario",
            MissingInput::StubResult(_) => "give the [[stub]] a `returns`",
            MissingInput::Routine { .. } => {
                "use `reheat capture`, or print the log with -XX:+PrintStubCode"
            }
            MissingInput::Patch => "replay a later version of the method, or use `reheat capture`",
            MissingInput::Local(_) => "give every slot up to the method's max_locals",
            MissingInput::Layout(_) => "state it under [vm] in a scenario",
            MissingInput::StringLayout => {
                "give its fields under [classes.\"java.lang.String\"] in a scenario"
            }
            _ => "use `reheat capture`, which keeps it",
        };
        help.to_owned()
    }
}
