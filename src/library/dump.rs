//! An open input.

use super::method::Method;
use crate::job::verify::{VerifyOptions, select_methods};
use crate::job::{Error, ListingOptions, input, ranking::rank_methods, show};
use crate::read::{self, ReadOptions, SelectError, Selection};
use crate::report::profile::TimeShare;
use crate::verify::{self, MethodReport};
use std::{fmt, path::Path};

/// A log, snapshot, core file or object file. Opening one only indexes it: each method is parsed
/// when it is used.
pub struct Dump(read::Dump);

impl Dump {
    /// Opens a file of machine code in any supported format.
    ///
    /// # Errors
    ///
    /// [`Error::Unreadable`] if the file cannot be read, or contains no compiled method.
    pub fn open(path: impl AsRef<Path>) -> Result<Dump, Error> {
        Dump::open_with(path, &ReadOptions::default())
    }

    /// Like [`Dump::open`], with class files or LLVM IR that supplement the file.
    ///
    /// ```
    /// let options = reheat::ReadOptions { ir: Some("corpus/llvm/cases.ll".into()), classes: vec![] };
    /// let dump = reheat::Dump::open_with("corpus/llvm/cases14.o", &options)?;
    /// assert_eq!(dump.method("hidden")?.verify().verdict, reheat::Verdict::Faulty);
    /// # Ok::<(), reheat::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Unreadable`] if one of the files cannot be read.
    pub fn open_with(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Dump, Error> {
        Ok(Dump(input::open_dump(path.as_ref(), options)?))
    }

    /// Opens a dump that is in memory, such as a JVM's output. Messages call it `name`.
    ///
    /// ```
    /// let error = reheat::Dump::from_bytes("output", "Hello\n").unwrap_err();
    /// assert!(error.to_string().contains("no compiled method"));
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Unreadable`] if `bytes` contains no compiled method.
    pub fn from_bytes(name: &str, bytes: impl Into<Vec<u8>>) -> Result<Dump, Error> {
        Ok(Dump(read::Dump::from_bytes(name, bytes.into())?))
    }

    /// Every compiled method, in the input's order.
    pub fn methods(&self) -> impl ExactSizeIterator<Item = Method<'_>> {
        (0..self.0.headers().len()).map(|index| Method::new(&self.0, index))
    }

    /// The methods in which `capture --profile` sampled time, hottest first.
    pub fn list_hottest_methods(&self) -> Vec<(Method<'_>, TimeShare)> {
        let methods = rank_methods(&self.0, &Selection::default()).into_iter();
        let methods = methods.filter_map(|it| Some((Method::new(&self.0, it.index), it.share?)));
        methods.filter(|(_, share)| share.microseconds > 0).collect()
    }

    /// The page that `reheat show --html` writes for the methods of `selection`.
    ///
    /// ```
    /// let dump = reheat::Dump::open("corpus/stock/ledger-17.txt")?;
    /// let page = dump.render_html(&Default::default(), &Default::default())?;
    /// assert!(page.contains("Ledger::spread"));
    /// # Ok::<(), reheat::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Selection`] if no method matches, and [`Error::Input`] if a source directory does
    /// not exist.
    pub fn render_html(
        &self,
        selection: &Selection,
        options: &ListingOptions,
    ) -> Result<String, Error> {
        show::render_page(&self.0, selection, options)
    }

    /// The method that matches `name`, which may be a glob. Of several versions, it is the last
    /// that is not an OSR version.
    ///
    /// # Errors
    ///
    /// [`Error::Selection`] if no method matches, or several different methods do.
    pub fn method(&self, name: &str) -> Result<Method<'_>, Error> {
        self.select(&Selection { method: Some(name.to_owned()), ..Selection::default() })
    }

    /// Like [`Dump::method`], also by compile id or compiler.
    ///
    /// ```
    /// use reheat::{Compiler, Dump, Selection};
    ///
    /// let dump = Dump::open("corpus/stock/ledger-21.txt")?;
    /// let method = Some("Ledger::spread".to_owned());
    /// let c1 = dump.select(&Selection { method, id: None, compiler: Some(Compiler::C1) })?;
    /// assert_eq!(c1.header().tier, Some(3));
    /// # Ok::<(), reheat::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Selection`] if no method matches, or several different methods do.
    pub fn select(&self, selection: &Selection) -> Result<Method<'_>, Error> {
        Ok(Method::new(&self.0, self.0.select_one(selection)?.index))
    }

    /// Verifies every method, in parallel. The reports are in the input's order.
    ///
    /// Assert on [`Verdict`](crate::Verdict)s: an unchecked method has no findings either.
    ///
    /// ```
    /// let reports = reheat::Dump::open("corpus/stock/ledger-25.txt")?.verify();
    /// assert!(reports.iter().all(|report| report.verdict.passes()));
    /// # Ok::<(), reheat::Error>(())
    /// ```
    pub fn verify(&self) -> Vec<MethodReport> {
        let indexes = self.0.select(&Selection::default());
        verify::verify_methods(&self.0, &indexes, &verify::Options::default(), &|_| {})
    }

    /// Like [`Dump::verify`], for the methods that match `selection` and with `options`.
    ///
    /// # Errors
    ///
    /// [`Error::Selection`] if no method matches, and [`Error::Unreadable`] or [`Error::Input`] if
    /// the scenario is invalid.
    pub fn verify_with(
        &self,
        selection: &Selection,
        options: &VerifyOptions,
    ) -> Result<Vec<MethodReport>, Error> {
        let options = options.resolve()?;
        match &select_methods(&self.0, selection, &options)?[..] {
            [] => Err(SelectError::Nothing.into()),
            indexes => Ok(verify::verify_methods(&self.0, indexes, &options, &|_| {})),
        }
    }

    pub(super) fn get_inner(&self) -> &read::Dump {
        &self.0
    }
}

impl fmt::Debug for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dump")
            .field("name", &self.0.name())
            .field("method_count", &self.0.headers().len())
            .finish()
    }
}
