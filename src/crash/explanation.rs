//! The explanation of a crash, as plain data.

use crate::model::{Address, Compiler, Gpr, Header, Location, Method, ThreadKind};
use crate::verify::Finding;

/// What a crash log, core file or snapshot shows about a crash.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CrashExplanation {
    /// The JDK's feature release.
    pub release: Option<u32>,
    /// `SIGSEGV`, or a Windows exception such as `EXCEPTION_ACCESS_VIOLATION`.
    pub signal: Option<String>,
    /// The signal's code, such as `SEGV_MAPERR`.
    pub signal_code: Option<String>,
    /// What the VM reported, if no signal ended it.
    pub error: Option<String>,
    /// The instruction that raised the signal.
    pub pc: Option<Address>,
    /// The address that it accessed.
    pub fault_address: Option<Address>,
    /// That instruction, in Intel syntax.
    pub instruction: Option<String>,
    /// The registers that formed `fault_address`, with their values.
    pub registers: Vec<(Gpr, u64)>,
    /// Each definition that can reach those registers.
    pub origins: Vec<ValueOrigin>,
    /// The thread that crashed, then the others.
    pub threads: Vec<CrashThread>,
    /// The cause, with its evidence.
    pub diagnosis: Diagnosis,
    /// The verifier's findings, with those most related to the crash first.
    pub findings: Vec<CrashFinding>,
    /// The number of compiled methods whose oop maps were checked.
    pub verified_method_count: usize,
    /// A description of each part that the input lacks.
    pub missing_parts: Vec<String>,
    /// The code around `pc`, if the input has no compiled method there.
    pub(crate) excerpt: Option<Method>,
}

impl CrashExplanation {
    /// The frames of the thread that crashed, innermost first.
    pub fn get_frames(&self) -> &[CrashFrame] {
        self.threads.first().map_or(&[], |thread| &thread.frames)
    }
}

/// One way in which a register got its value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ValueOrigin {
    /// The register in the faulting address.
    pub register: Gpr,
    /// The steps, in execution order, such as "loaded from `Cell.next` at +0x1c".
    pub steps: Vec<String>,
}

/// The stack of one thread. Its name is omitted, since that is a string of the Java heap.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CrashThread {
    /// The operating system's id.
    pub id: Option<u32>,
    /// Its work.
    pub kind: ThreadKind,
    /// Innermost first. An inlined method has a frame of its own.
    pub frames: Vec<CrashFrame>,
}

/// The kind of code that a frame runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FrameKind {
    /// A method that is inlined in the next frame's.
    Inlined,
    /// A compiled method, or the wrapper of a native one.
    Compiled,
    /// A method that the interpreter runs.
    Interpreted,
    /// Code that the VM generated.
    Stub,
    /// A function of HotSpot.
    Vm,
    /// A function of any other library.
    #[default]
    Native,
}

/// One method or function on a stack.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CrashFrame {
    /// The kind of code.
    pub kind: FrameKind,
    /// `a.B::m`, or the name of a stub or a function. Empty if it is unknown.
    pub name: String,
    /// The shared library of a function.
    pub library: Option<String>,
    /// The bytecode index.
    pub bci: Option<i32>,
    /// The source line.
    pub line: Option<u32>,
    /// Whether `bci`, `line` and any inlining are those of nearby code, as the pc has no record.
    pub is_nearest: bool,
    /// The compile id of the code.
    pub id: Option<u32>,
    /// What produced the code.
    pub compiler: Option<Compiler>,
    /// The interrupted instruction of the innermost frame, and the return address of any other.
    pub pc: Option<Address>,
    /// The address and the text of a caller's call.
    pub call: Option<(Address, String)>,
    /// The VM's routine that the call goes to.
    pub routine: Option<String>,
    /// The references that its oop map lists, if the input has the JVM's memory.
    pub references: Vec<FrameReference>,
    /// The index of the code among the input's methods.
    pub(crate) method_index: Option<usize>,
}

impl CrashFrame {
    /// Whether it runs a Java method.
    pub fn is_java(&self) -> bool {
        matches!(self.kind, FrameKind::Inlined | FrameKind::Compiled | FrameKind::Interpreted)
    }
}

/// A location that an oop map lists, checked against the heap.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FrameReference {
    /// The register or stack slot.
    pub location: Location,
    /// Its value, uncompressed.
    pub address: Address,
    /// The class of the object there.
    pub class: Option<String>,
    /// Whether the value is neither null nor an object. `None` if the collector may be moving it.
    pub is_invalid: Option<bool>,
}

/// The cause of a crash.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnosis {
    /// Its category.
    pub kind: DiagnosisKind,
    /// Whether the evidence only makes it probable.
    pub is_tentative: bool,
    /// The facts that support it, each as a sentence with no full stop.
    pub evidence: Vec<String>,
}

/// The categories of crashes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "`DiagnosisKind::get_summary` says what each means")]
pub enum DiagnosisKind {
    FaultyOopMap,
    InvalidReference,
    RawAddress,
    StackOverflow,
    Stub,
    Collector,
    Compiler,
    Vm,
    NativeCode,
    NativeMemory,
    ExternalSignal,
    RequestedAbort,
    #[default]
    Unknown,
}

impl DiagnosisKind {
    /// What happened, in a few words.
    pub fn get_summary(self) -> &'static str {
        self.get_summary_and_help().0
    }

    /// What to do next.
    pub fn get_help(self) -> &'static str {
        self.get_summary_and_help().1
    }

    #[rustfmt::skip]
    fn get_summary_and_help(self) -> (&'static str, &'static str) {
        use DiagnosisKind::*;
        match self {
            FaultyOopMap => ("a faulty oop map from the JIT compiler", "update the JDK, or exclude the method with -XX:CompileCommand=exclude"),
            InvalidReference => ("a stale or invalid reference", "look for Unsafe or JNI code that writes to the heap; -XX:+VerifyBeforeGC and -Xcheck:jni fail earlier"),
            RawAddress => ("an access to a raw address, through Unsafe", "check the lifetime and the bounds of that off-heap buffer or mapped file"),
            StackOverflow => ("a stack overflow", "limit the recursion, or raise -Xss; for native frames, raise -XX:StackShadowPages too"),
            Stub => ("a crash inside a stub", "check the arguments that the innermost Java frame passes"),
            Collector => ("a crash inside the garbage collector", "the heap is usually corrupted earlier; -XX:+VerifyBeforeGC and -Xcheck:jni fail closer to the cause"),
            Compiler => ("a crash of a compiler thread", "update the JDK, or exclude the method with -XX:CompileCommand=exclude"),
            Vm => ("a crash inside the VM", "search the JDK's bug database for the function or the message"),
            NativeCode => ("a crash in native code", "debug that library; -Xcheck:jni checks its use of JNI"),
            NativeMemory => ("native memory exhausted", "lower -Xmx or the number of threads, or add memory; -XX:NativeMemoryTracking=summary shows the use"),
            ExternalSignal => ("a signal that a process sent", "find the sender; no instruction faulted"),
            RequestedAbort => ("an abort that a JVM option requested", "handle the Java error; -XX:+CrashOnOutOfMemoryError or -XX:AbortVMOnException made it fatal"),
            Unknown => ("unknown cause", "read the core file or the whole crash log, if there is one"),
        }
    }
}

/// A finding of the verifier, and what relates it to the crash.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CrashFinding {
    /// The compiled method.
    pub header: Header,
    /// The fault in its oop map.
    pub finding: Finding,
    /// The strongest relation to the crash.
    pub relation: FindingRelation,
    /// The index of the method in the input.
    pub(crate) method_index: usize,
}

/// How a finding relates to a crash, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "`FindingRelation::get_description` says what each means")]
pub enum FindingRelation {
    InvalidValueOnStack,
    CrossedByBadValue,
    SafepointOnStack,
    ReturnsBadValueType,
    MethodOnStack,
    Unrelated,
}

impl FindingRelation {
    /// The relation, as a sentence about the finding.
    pub fn get_description(self) -> &'static str {
        use FindingRelation::*;
        match self {
            InvalidValueOnStack => {
                "a thread is at this safepoint, and the location holds no object"
            }
            CrossedByBadValue => "the bad value can cross this safepoint in that location",
            SafepointOnStack => "a thread is at this safepoint",
            ReturnsBadValueType => "this method returns the declared type of the bad value",
            MethodOnStack => "this method is on a stack, at another instruction",
            Unrelated => "this method is on no stack, though it may have run earlier",
        }
    }
}
