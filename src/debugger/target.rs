//! The replayed call as a target of `gdbstub`.

use super::connection::Streams;
use super::monitor::Monitor;
use super::symbol_file::build_symbol_file;
use super::timeline::{Hit, Triggers, Watchpoint};
use super::x86_64::{Architecture, list_register_edits, read_registers};
use crate::replay::{PausedCall, Replay, StateEdit};
use crate::report::listing::Annotator;
use crate::vm::StopReason;
use gdbstub::arch::Arch;
use gdbstub::common::{Pid, Signal};
use gdbstub::conn::ConnectionExt;
use gdbstub::stub::run_blocking::{BlockingEventLoop, Event, WaitForStopReasonError};
use gdbstub::stub::{DisconnectReason, GdbStub, SingleThreadStopReason};
use gdbstub::target::ext::base::{BaseOps, reverse_exec::*, singlethread::*};
use gdbstub::target::ext::{breakpoints::*, exec_file::*, host_io::*, monitor_cmd::*};
use gdbstub::target::{Target, TargetError, TargetResult};
use std::{io, marker::PhantomData};

/// The only file that GDB can open. It is in memory.
const SYMBOL_FILE_NAME: &[u8] = b"/reheat-symbols";
/// The number of instructions between two checks for an interrupt.
const POLL_INTERVAL: u64 = 100_000;
const MAX_WATCHED_SIZE: u64 = 4096;

type Registers = <Architecture as Arch>::Registers;
type Stop = SingleThreadStopReason<u64>;

/// What GDB debugs.
pub struct Session<'a> {
    pub call: PausedCall<'a>,
    /// The result of `call`.
    pub replay: &'a Replay,
    pub annotator: &'a Annotator,
}

#[derive(Clone, Copy)]
enum Motion {
    Continue,
    Step,
    ReverseContinue,
    ReverseStep,
}

struct ReplayTarget<'a> {
    /// `None` only while it is being restarted, or if that has failed.
    call: Option<PausedCall<'a>>,
    monitor: Monitor<'a>,
    symbol_file: Vec<u8>,
    triggers: Triggers,
    motion: Motion,
}

/// Serves GDB until it detaches, kills the target, or closes `streams`.
pub fn serve_session(session: Session, mut streams: Streams) -> Result<(), String> {
    let Session { call, replay, annotator } = session;
    let symbol_file = build_symbol_file(call.get_machine(), &annotator.source_path);
    let mut target = ReplayTarget {
        symbol_file: symbol_file.map_err(|error| format!("cannot build the symbols: {error}"))?,
        call: Some(call),
        monitor: Monitor { annotator, replay },
        triggers: Triggers::default(),
        motion: Motion::Continue,
    };
    let connection: &mut dyn ConnectionExt<Error = io::Error> = &mut streams;
    match GdbStub::new(connection).run_blocking::<EventLoop>(&mut target) {
        Ok(DisconnectReason::Kill) => streams.acknowledge_kill(),
        Err(error) if !error.is_connection_error() => return Err(error.to_string()),
        _ => {}
    }
    Ok(())
}

fn build_restart_error() -> StopReason {
    StopReason::Refused("the call could not be restarted".to_owned())
}

impl<'a> ReplayTarget<'a> {
    fn get_call(&mut self) -> TargetResult<&mut PausedCall<'a>, Self> {
        self.call.as_mut().ok_or_else(|| TargetError::Fatal(build_restart_error()))
    }

    fn add_edit(&mut self, edit: StateEdit) -> TargetResult<(), Self> {
        self.get_call()?.add_edit(edit).map_err(|_| TargetError::NonFatal)
    }

    /// Performs `motion`, or a part of it. Returns `None` if it is not complete.
    fn perform_motion(&mut self) -> Result<Option<Stop>, StopReason> {
        let mut call = self.call.take().ok_or_else(build_restart_error)?;
        let origin = call.get_position();
        let hit = match self.motion {
            Motion::Continue => self.triggers.run_forward(&mut call, POLL_INTERVAL),
            Motion::Step => self.triggers.run_forward(&mut call, 1),
            Motion::ReverseContinue | Motion::ReverseStep => {
                let step_count = if let Motion::ReverseStep = self.motion { 1 } else { u64::MAX };
                let hit;
                (call, hit) = self.triggers.run_backward(call, step_count)?;
                hit
            }
        };
        let has_moved = call.get_position() != origin;
        let end_of_history = |pos| Some(Stop::ReplayLog { tid: None, pos });
        let stop = match (hit, self.motion, call.get_end()) {
            (Some(Hit::Watchpoint(Watchpoint { range, kind })), ..) => {
                Some(Stop::Watch { tid: (), kind, addr: range.start })
            }
            (_, _, Some(Err(StopReason::Fault(_)))) if has_moved => {
                Some(Stop::Signal(Signal::SIGSEGV))
            }
            (_, Motion::Step | Motion::ReverseStep, _) if has_moved => Some(Stop::DoneStep),
            (Some(Hit::Breakpoint), ..) => Some(Stop::SwBreak(())),
            (_, Motion::ReverseContinue | Motion::ReverseStep, _) => {
                end_of_history(ReplayLogPosition::Begin)
            }
            (_, _, Some(_)) => end_of_history(ReplayLogPosition::End),
            (_, _, None) => None,
        };
        self.call = Some(call);
        Ok(stop)
    }
}

struct EventLoop<'a, 'c>(PhantomData<(ReplayTarget<'a>, &'c ())>);

impl<'a, 'c> BlockingEventLoop for EventLoop<'a, 'c> {
    type Target = ReplayTarget<'a>;
    type Connection = &'c mut dyn ConnectionExt<Error = io::Error>;
    type StopReason = Stop;

    fn wait_for_stop_reason(
        target: &mut ReplayTarget<'a>,
        streams: &mut Self::Connection,
    ) -> Result<Event<Stop>, WaitForStopReasonError<StopReason, io::Error>> {
        loop {
            if streams.peek().map_err(WaitForStopReasonError::Connection)?.is_some() {
                return streams
                    .read()
                    .map(Event::IncomingData)
                    .map_err(WaitForStopReasonError::Connection);
            }
            if let Some(stop) = target.perform_motion().map_err(WaitForStopReasonError::Target)? {
                return Ok(Event::TargetStopped(stop));
            }
        }
    }

    fn on_interrupt(_: &mut ReplayTarget<'a>) -> Result<Option<Stop>, StopReason> {
        Ok(Some(Stop::Signal(Signal::SIGINT)))
    }
}

/// Defines each `support_*` method of a `gdbstub` trait as enabling its extension.
macro_rules! enable_extensions {
    ($($method:ident -> $operations:ty),* $(,)?) => {
        $(fn $method(&mut self) -> Option<$operations> {
            Some(self)
        })*
    };
}

impl Target for ReplayTarget<'_> {
    type Arch = Architecture;
    type Error = StopReason;

    fn base_ops(&mut self) -> BaseOps<'_, Architecture, StopReason> {
        BaseOps::SingleThread(self)
    }

    enable_extensions! {
        support_breakpoints -> BreakpointsOps<'_, Self>,
        support_monitor_cmd -> MonitorCmdOps<'_, Self>,
        support_exec_file -> ExecFileOps<'_, Self>,
        support_host_io -> HostIoOps<'_, Self>,
    }
}

impl SingleThreadBase for ReplayTarget<'_> {
    fn read_registers(&mut self, registers: &mut Registers) -> TargetResult<(), Self> {
        *registers = read_registers(self.get_call()?.get_machine().engine);
        Ok(())
    }

    fn write_registers(&mut self, registers: &Registers) -> TargetResult<(), Self> {
        let edits = list_register_edits(self.get_call()?.get_machine().engine, registers);
        edits.ok_or(TargetError::NonFatal)?.into_iter().try_for_each(|edit| self.add_edit(edit))
    }

    fn read_addrs(&mut self, address: u64, buffer: &mut [u8]) -> TargetResult<usize, Self> {
        match self.get_call()?.read_known_bytes(address, buffer) {
            0 => Err(TargetError::NonFatal),
            count => Ok(count),
        }
    }

    fn write_addrs(&mut self, address: u64, bytes: &[u8]) -> TargetResult<(), Self> {
        // GDB probes for binary writes with an empty one.
        if bytes.is_empty() {
            Ok(())
        } else {
            self.add_edit(StateEdit::Memory(address, bytes.to_vec()))
        }
    }

    enable_extensions!(support_resume -> SingleThreadResumeOps<'_, Self>);
}

impl SingleThreadResume for ReplayTarget<'_> {
    fn resume(&mut self, _: Option<Signal>) -> Result<(), StopReason> {
        self.motion = Motion::Continue;
        Ok(())
    }

    enable_extensions! {
        support_single_step -> SingleThreadSingleStepOps<'_, Self>,
        support_reverse_step -> ReverseStepOps<'_, (), Self>,
        support_reverse_cont -> ReverseContOps<'_, (), Self>,
    }
}

impl SingleThreadSingleStep for ReplayTarget<'_> {
    fn step(&mut self, _: Option<Signal>) -> Result<(), StopReason> {
        self.motion = Motion::Step;
        Ok(())
    }
}

impl ReverseStep<()> for ReplayTarget<'_> {
    fn reverse_step(&mut self, (): ()) -> Result<(), StopReason> {
        self.motion = Motion::ReverseStep;
        Ok(())
    }
}

impl ReverseCont<()> for ReplayTarget<'_> {
    fn reverse_cont(&mut self) -> Result<(), StopReason> {
        self.motion = Motion::ReverseContinue;
        Ok(())
    }
}

/// Removes one of `items` that equals `item`, and returns whether there was one.
fn remove_item<T: PartialEq>(items: &mut Vec<T>, item: &T) -> bool {
    items.iter().position(|other| other == item).map(|index| items.remove(index)).is_some()
}

impl Breakpoints for ReplayTarget<'_> {
    enable_extensions! {
        support_sw_breakpoint -> SwBreakpointOps<'_, Self>,
        support_hw_watchpoint -> HwWatchpointOps<'_, Self>,
    }
}

impl SwBreakpoint for ReplayTarget<'_> {
    fn add_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        self.triggers.breakpoints.push(address);
        Ok(true)
    }

    fn remove_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        Ok(remove_item(&mut self.triggers.breakpoints, &address))
    }
}

impl HwWatchpoint for ReplayTarget<'_> {
    fn add_hw_watchpoint(
        &mut self,
        address: u64,
        size: u64,
        kind: WatchKind,
    ) -> TargetResult<bool, Self> {
        let watchpoint = Watchpoint { range: address..address.saturating_add(size), kind };
        self.triggers.watchpoints.extend((size <= MAX_WATCHED_SIZE).then_some(watchpoint));
        Ok(size <= MAX_WATCHED_SIZE)
    }

    fn remove_hw_watchpoint(
        &mut self,
        address: u64,
        size: u64,
        kind: WatchKind,
    ) -> TargetResult<bool, Self> {
        let watchpoint = Watchpoint { range: address..address.saturating_add(size), kind };
        Ok(remove_item(&mut self.triggers.watchpoints, &watchpoint))
    }
}

impl MonitorCmd for ReplayTarget<'_> {
    fn handle_monitor_cmd(
        &mut self,
        command: &[u8],
        mut output: ConsoleOutput,
    ) -> Result<(), StopReason> {
        let call = self.call.as_mut().ok_or_else(build_restart_error)?;
        let text = self.monitor.run_command(call, &String::from_utf8_lossy(command));
        output.write_raw(text.to_string().as_bytes());
        Ok(())
    }
}

/// Copies at most `count` bytes from `offset` of `contents` to `buffer`, and returns their number.
fn copy_part(contents: &[u8], offset: u64, count: usize, buffer: &mut [u8]) -> usize {
    let rest = usize::try_from(offset).ok().and_then(|it| contents.get(it..)).unwrap_or_default();
    let count = count.min(rest.len()).min(buffer.len());
    buffer[..count].copy_from_slice(&rest[..count]);
    count
}

impl ExecFile for ReplayTarget<'_> {
    fn get_exec_file(
        &self,
        _: Option<Pid>,
        offset: u64,
        count: usize,
        buffer: &mut [u8],
    ) -> TargetResult<usize, Self> {
        Ok(copy_part(SYMBOL_FILE_NAME, offset, count, buffer))
    }
}

impl HostIo for ReplayTarget<'_> {
    enable_extensions! {
        support_open -> HostIoOpenOps<'_, Self>,
        support_close -> HostIoCloseOps<'_, Self>,
        support_pread -> HostIoPreadOps<'_, Self>,
        support_fstat -> HostIoFstatOps<'_, Self>,
    }
}

impl HostIoOpen for ReplayTarget<'_> {
    fn open(
        &mut self,
        name: &[u8],
        _: HostIoOpenFlags,
        _: HostIoOpenMode,
    ) -> HostIoResult<u32, Self> {
        (name == SYMBOL_FILE_NAME).then_some(1).ok_or(HostIoError::Errno(HostIoErrno::ENOENT))
    }
}

impl HostIoClose for ReplayTarget<'_> {
    fn close(&mut self, _: u32) -> HostIoResult<(), Self> {
        Ok(())
    }
}

impl HostIoPread for ReplayTarget<'_> {
    fn pread(
        &mut self,
        _: u32,
        count: usize,
        offset: u64,
        buffer: &mut [u8],
    ) -> HostIoResult<usize, Self> {
        Ok(copy_part(&self.symbol_file, offset, count, buffer))
    }
}

impl HostIoFstat for ReplayTarget<'_> {
    fn fstat(&mut self, _: u32) -> HostIoResult<HostIoStat, Self> {
        Ok(HostIoStat {
            st_dev: 0,
            st_ino: 0,
            st_mode: HostIoOpenMode::S_IFREG | HostIoOpenMode::S_IRUSR,
            st_nlink: 1,
            st_uid: 0,
            st_gid: 0,
            st_rdev: 0,
            st_size: self.symbol_file.len() as u64,
            st_blksize: 0,
            st_blocks: 0,
            st_atime: 0,
            st_mtime: 0,
            st_ctime: 0,
        })
    }
}
