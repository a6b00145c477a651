//! `replay --gdb`.

use super::method::{Method, build_single_case_scenario};
use crate::debugger::Streams;
use crate::job::debugger::debug_case;
use crate::job::replay::{CallRequest, ReplayOptions};
use crate::job::{Error, ListingOptions, ResultExt};
use crate::replay::{Replay, Scenario};
use serde_json::Value;
use std::io::{Read, Write};

impl Method<'_> {
    /// Serves GDB's remote protocol for a call with `args`, and returns its replay when GDB
    /// disconnects. `streams` are the two directions of the connection, such as a `TcpStream` and its
    /// clone. A thread reads the first until it ends. The engine is always the emulator.
    ///
    /// ```
    /// let dump = reheat::Dump::open("corpus/stock/ledger-17.txt")?;
    /// let (method, mut output) = (dump.method("Ledger::spread")?, Vec::new());
    /// method.serve_gdb([vec![3, 9, 40]], &Default::default(), (&b"$?#3f"[..], &mut output))?;
    /// assert!(output.starts_with(b"+$T05"));
    /// # Ok::<(), reheat::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Input`] if the call cannot start or GDB breaks the protocol, and those of
    /// [`Method::replay`].
    pub fn serve_gdb(
        &self,
        args: impl IntoIterator<Item = impl Into<Value>>,
        options: &ReplayOptions,
        streams: (impl Read + Send + 'static, impl Write),
    ) -> Result<Replay, Error> {
        self.serve_case(build_single_case_scenario(args), options, streams)
    }

    /// Like [`Method::serve_gdb`], for the only case of the scenario `toml`.
    ///
    /// # Errors
    ///
    /// [`Error::Input`] if `toml` is invalid or has several cases, and those of [`Method::serve_gdb`].
    pub fn serve_gdb_scenario(
        &self,
        toml: &str,
        options: &ReplayOptions,
        streams: (impl Read + Send + 'static, impl Write),
    ) -> Result<Replay, Error> {
        self.serve_case(Scenario::parse(toml).into_job_result()?, options, streams)
    }

    fn serve_case(
        &self,
        scenario: Scenario,
        options: &ReplayOptions,
        (reader, writer): (impl Read + Send + 'static, impl Write),
    ) -> Result<Replay, Error> {
        let request = CallRequest::new(scenario, options);
        let (replayer, annotator) =
            (request.create_replayer(self.version)?, ListingOptions::default().create_annotator()?);
        debug_case(&replayer, &request.get_cases(), &annotator, &|_| {}, || {
            Ok(Streams::new(reader, writer))
        })
    }
}
