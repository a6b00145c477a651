//! Classifies a crash by rules, of which the first that applies decides. None blames compiled code.

use super::explanation::{CrashFrame, CrashThread, Diagnosis, DiagnosisKind, FrameKind};
use super::instruction::Fault;
use super::origins::ValueKind;
use crate::model::{Address, Crash, CrashEvent, Pointee, ThreadKind};
use DiagnosisKind::*;

/// The guard zones at the end of a stack are at most this large by default.
const GUARD_SIZE: u64 = 64 << 10;
/// The distance below the stack pointer that a frame or a stack bang may touch.
const MAX_BANG_DISTANCE: u64 = 1 << 20;
const NULL_PAGE_SIZE: u64 = 4096;
/// The number of invalid references in frames that the evidence lists.
const MAX_REFERENCE_COUNT: usize = 3;
const UNSAFE_CLASSES: [&str; 3] =
    ["sun.misc.Unsafe::", "jdk.internal.misc.Unsafe::", "jdk.internal.misc.ScopedMemoryAccess::"];

struct Diagnoser<'a> {
    crash: &'a Crash,
    fault: Option<&'a Fault>,
    frames: &'a [CrashFrame],
    fault_address: Option<Address>,
}

pub fn diagnose_crash(crash: &Crash, fault: Option<&Fault>, threads: &[CrashThread]) -> Diagnosis {
    let reported = match crash.event {
        CrashEvent::Signal { fault_address, .. } => fault_address,
        _ => None,
    };
    let diagnoser = Diagnoser {
        crash,
        fault,
        frames: threads.first().map_or(&[], |thread| &thread.frames),
        fault_address: fault.and_then(|fault| fault.address).or(reported),
    };
    let rules = [
        Diagnoser::match_event,
        Diagnoser::match_stack_overflow,
        Diagnoser::match_thread,
        Diagnoser::match_internal_error,
        Diagnoser::match_java_code,
        Diagnoser::match_other_code,
    ];
    let mut diagnosis = rules.iter().find_map(|rule| rule(&diagnoser)).unwrap_or_default();
    diagnosis.evidence.extend(iter_invalid_references(threads).take(MAX_REFERENCE_COUNT));
    diagnosis
}

fn build_diagnosis(
    kind: DiagnosisKind,
    evidence: impl IntoIterator<Item = Option<String>>,
) -> Option<Diagnosis> {
    Some(Diagnosis {
        kind,
        is_tentative: false,
        evidence: evidence.into_iter().flatten().collect(),
    })
}

fn iter_invalid_references(threads: &[CrashThread]) -> impl Iterator<Item = String> {
    threads.iter().flat_map(|thread| {
        thread.frames.iter().flat_map(|frame| {
            let invalid = frame.references.iter().filter(|it| it.is_invalid == Some(true));
            invalid.map(|reference| {
                format!(
                    "the oop map of {} in thread {} lists `{}`, which holds {:#x}, and no object is there",
                    frame.name,
                    thread.id.unwrap_or(0),
                    reference.location,
                    reference.address
                )
            })
        })
    })
}

fn is_unsafe(frame: &CrashFrame) -> bool {
    match frame.kind {
        FrameKind::Vm => frame.name.starts_with("Unsafe_"),
        FrameKind::Stub => frame.name.to_ascii_lowercase().contains("unsafe_"),
        _ => UNSAFE_CLASSES.iter().any(|class| frame.name.starts_with(class)),
    }
}

impl Diagnoser<'_> {
    fn get_signal(&self) -> (&str, &str) {
        match &self.crash.event {
            CrashEvent::Signal { name, code, .. } => (name, code.as_deref().unwrap_or_default()),
            _ => ("", ""),
        }
    }

    fn match_event(&self) -> Option<Diagnosis> {
        if let CrashEvent::OutOfMemory { request } = &self.crash.event {
            let figures = self.crash.memory_figures.iter();
            let figures = figures.map(|(name, value)| Some(format!("{name}: {value}")));
            let request = Some(request.clone()).filter(|request| !request.is_empty());
            return build_diagnosis(NativeMemory, [request].into_iter().chain(figures));
        }
        let (name, code) = self.get_signal();
        (code == "SI_USER" || code == "SI_QUEUE").then_some(())?;
        build_diagnosis(
            ExternalSignal,
            [Some(format!("{name} has the code {code}, which `kill` gives it"))],
        )
    }

    fn match_stack_overflow(&self) -> Option<Diagnosis> {
        let (name, _) = self.get_signal();
        let stack_pointer = self.crash.find_stack_pointer();
        let limit = self.crash.threads.first().and_then(|it| Some(it.bounds.as_ref()?.start));
        let is_in_guard =
            |address: Address| limit.is_some_and(|it| address.abs_diff(it) < GUARD_SIZE);
        let is_stack_access = |address: Address| {
            is_in_guard(address)
                && stack_pointer.is_none_or(|it| it.abs_diff(address) < MAX_BANG_DISTANCE)
        };
        let is_access_fault = ["SIGSEGV", "SIGBUS", "EXCEPTION_ACCESS_VIOLATION"].contains(&name);
        let evidence = match self.fault_address.or(stack_pointer) {
            _ if name == "EXCEPTION_STACK_OVERFLOW" => format!("Windows raised {name}"),
            Some(address) if is_access_fault && is_stack_access(address) => format!(
                "{address:#x} is in the guard zone of the thread's stack, which ends at {:#x}",
                limit?
            ),
            _ if is_access_fault && self.fault?.is_stack_bang && self.frames.first()?.is_java() => {
                "the instruction probes the stack below the frame".to_owned()
            }
            _ => return None,
        };
        build_diagnosis(StackOverflow, [Some(evidence), self.describe_recursion()])
    }

    /// Names the function that has the most frames, if it has several.
    fn describe_recursion(&self) -> Option<String> {
        let mut names: Vec<_> = self.frames.iter().map(|frame| &frame.name).collect();
        names.retain(|name| !name.is_empty());
        names.sort_unstable();
        let longest = names.chunk_by(|left, right| left == right).max_by_key(|it| it.len())?;
        (longest.len() > 2)
            .then(|| format!("`{}` has at least {} frames", longest[0], longest.len()))
    }

    fn describe_function(&self) -> Option<String> {
        if let CrashEvent::InternalError { message, .. } = &self.crash.event {
            return Some(format!("the VM reported `{message}`"));
        }
        let frame = self.frames.first()?;
        Some(match (frame.name.as_str(), &frame.library) {
            ("", None) => format!("the pc, {:#x}, is in no known code", self.crash.pc?),
            ("", Some(library)) => format!("the instruction is in {library}"),
            (name, None) => format!("the instruction is in `{name}`"),
            (name, Some(library)) => format!("the instruction is in `{name}` of {library}"),
        })
    }

    fn describe_address(&self) -> Option<String> {
        let address = self.fault_address?;
        let remark = match &self.crash.heap {
            _ if self.get_signal().1 == "BUS_ADRERR" => {
                "is mapped, but its file is truncated or its device is full"
            }
            _ if address < NULL_PAGE_SIZE => "is a small offset from null",
            _ if address >> 47 != 0 => "is outside the address space",
            Some(heap) if heap.contains(&address) => {
                "is in a part of the Java heap that is not committed"
            }
            Some(_) => "is outside the Java heap",
            None => return None,
        };
        Some(format!("the address {address:#x} {remark}"))
    }

    fn match_thread(&self) -> Option<Diagnosis> {
        match self.crash.threads.first()?.kind {
            ThreadKind::Collector => {
                let is_scanning = self.frames.iter().any(|it| it.name.contains("::oops_do_frames"));
                let work = if is_scanning {
                    "scanning the frames of a Java thread"
                } else {
                    "collecting garbage"
                };
                let work = Some(format!("the thread was {work}"));
                build_diagnosis(
                    Collector,
                    [work, self.describe_function(), self.describe_address()],
                )
            }
            ThreadKind::Compiler => {
                let task = self.crash.compiled_method.as_ref();
                let task =
                    task.map(|name| format!("it was compiling {name}, and none of that code ran"));
                build_diagnosis(Compiler, [task, self.describe_function()])
            }
            _ => None,
        }
    }

    fn match_internal_error(&self) -> Option<Diagnosis> {
        let CrashEvent::InternalError { message, .. } = &self.crash.event else { return None };
        let is_requested =
            ["OutOfMemory encountered", "Saw "].iter().any(|it| message.contains(it));
        build_diagnosis(if is_requested { RequestedAbort } else { Vm }, [self.describe_function()])
    }

    /// The innermost Java frame and those inside it.
    fn get_inner_frames(&self) -> &[CrashFrame] {
        let java_index = self.frames.iter().position(CrashFrame::is_java);
        &self.frames[..java_index.map_or(self.frames.len(), |index| index + 1)]
    }

    fn describe_unsafe_call(&self) -> Option<String> {
        let frames = self.get_inner_frames();
        let routine = frames.last()?.routine.as_ref().filter(|name| name.starts_with("unsafe_"));
        let frame = frames.iter().rfind(|it| is_unsafe(it) && !it.is_nearest);
        Some(format!("the access is made for `{}`", frame.map(|frame| &frame.name).or(routine)?))
    }

    fn describe_base(&self) -> Option<String> {
        let (register, address) = self.fault?.base?;
        let subject = format!("`{}` points to", register.name());
        match self.crash.pointees.get(&address)? {
            Pointee::Object(class) => {
                Some(format!("{subject} a valid {class}, so the offset is wrong"))
            }
            Pointee::Invalid => Some(format!("{subject} {address:#x}, where no object is")),
            Pointee::Stale => Some(format!("{subject} the old copy of an object that has moved")),
            Pointee::Null | Pointee::Unknown => None,
        }
    }

    /// A crash in a compiled or interpreted method, or in the dispatch of a call.
    fn match_java_code(&self) -> Option<Diagnosis> {
        let top = self.frames.first()?;
        (top.is_java() || top.kind == FrameKind::Stub && top.name.contains("vtable"))
            .then_some(())?;
        let address = self.describe_address();
        if let Some(call) = self.describe_unsafe_call() {
            return build_diagnosis(RawAddress, [Some(call), address]);
        }
        let Some(fault) = self.fault else { return build_diagnosis(Unknown, [address]) };
        if fault.is_halt {
            let evidence =
                "control reached an instruction that the compiler took to be unreachable";
            return build_diagnosis(Unknown, [Some(evidence.to_owned())]);
        }
        let find_origin = |kind| {
            let origins = fault.origins.iter().filter(|origin| origin.value.kind == kind);
            origins.min_by_key(|origin| origin.value.is_inferred)
        };
        let [klass, reference, raw] =
            [ValueKind::Klass, ValueKind::Reference, ValueKind::RawAddress].map(find_origin);
        let base = fault.base.and_then(|(_, address)| self.crash.pointees.get(&address));
        let has_valid_base = matches!(base, Some(Pointee::Object(_)));
        let is_base_reference = !has_valid_base && (fault.is_null_check || fault.decodes_oop);
        // The interpreter and the dispatch stubs call Unsafe, and access no raw address themselves.
        let is_compiled = top.compiler.is_some();
        let (kind, origin) = match (klass, reference, raw.filter(|_| is_compiled)) {
            (Some(origin), _, None) => (InvalidReference, origin),
            (None, None, Some(origin)) if !is_base_reference => (RawAddress, origin),
            (None, Some(origin), None) if !has_valid_base => (InvalidReference, origin),
            _ if !is_compiled && base.is_some_and(Pointee::is_bad) => {
                let diagnosis = build_diagnosis(InvalidReference, [self.describe_base(), address])?;
                return Some(Diagnosis { is_tentative: true, ..diagnosis });
            }
            _ if is_base_reference => {
                let evidence = "the instruction accesses an object through a reference".to_owned();
                return build_diagnosis(
                    InvalidReference,
                    [Some(evidence), self.describe_base().or(address)],
                );
            }
            _ => {
                return build_diagnosis(
                    Unknown,
                    [self.describe_base().filter(|_| has_valid_base), address],
                );
            }
        };
        let (register, value) = (origin.register.name(), &origin.value);
        let evidence = match (value.kind, &value.java_type) {
            (ValueKind::Klass, _) => [
                Some(format!(
                    "`{register}` comes from an object's header, and that names no class"
                )),
                None,
            ],
            (ValueKind::RawAddress, _) => [
                Some(format!(
                    "`{register}` holds a `long`, and only Unsafe and the APIs on it dereference one"
                )),
                self.describe_base().filter(|_| has_valid_base).or(address),
            ],
            (_, java_type) => {
                let declared = java_type.as_ref().map_or_default(|it| format!(" to {it}"));
                [
                    Some(format!("`{register}` should be a reference{declared}")),
                    self.describe_base().or(address),
                ]
            }
        };
        let is_tentative = value.is_inferred && !(kind == InvalidReference && is_base_reference);
        Some(Diagnosis { is_tentative, ..build_diagnosis(kind, evidence)? })
    }

    fn match_other_code(&self) -> Option<Diagnosis> {
        let top = self.frames.first()?;
        let unsafe_call = self.describe_unsafe_call();
        let vm_caller = self.get_inner_frames().iter().find(|frame| frame.kind == FrameKind::Vm);
        let kind = match top.kind {
            FrameKind::Stub => Stub,
            _ if unsafe_call.is_some() && self.is_unsafe_access() => RawAddress,
            FrameKind::Vm => Vm,
            _ if top.library.is_none() && vm_caller.is_none() && self.frames.len() == 1 => Unknown,
            _ => NativeCode,
        };
        let caller = self.frames.iter().find(|frame| frame.is_java());
        let caller = caller.map(|frame| format!("the innermost Java method is {}", frame.name));
        build_diagnosis(
            kind,
            [self.describe_function(), unsafe_call.or(caller), self.describe_address()],
        )
    }

    /// Whether the innermost method of `Unsafe` takes an address, unlike `park` or `defineClass`.
    fn is_unsafe_access(&self) -> bool {
        let frame = self.get_inner_frames().iter().rfind(|frame| is_unsafe(frame));
        let name = frame.and_then(|frame| frame.name.rsplit([':', '_']).next());
        let name = name.unwrap_or_default().to_ascii_lowercase();
        name.contains("memory") && !name.starts_with("allocate")
            || ["get", "put", "set", "compareand"].iter().any(|prefix| name.starts_with(prefix))
    }
}
