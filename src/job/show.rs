//! Renders the selected methods of one input. Each is emitted as it is rendered, since the listing
//! of a whole log is too large to keep in memory.

use super::event::{Event, Listener};
use super::input::{IndexedInput, InputOptions, iter_option_paths};
use super::ranking::rank_methods;
use super::{Error, ListingOptions, Result};
use crate::ci::Status;
use crate::moar::SpeshLog;
use crate::output_file::{FileFormat, OutputFile};
use crate::read::{Dump, ReadError, ReadOptions, SelectError, Selection};
use crate::report::html::{self, MethodAnnotations, MethodView, Page, Row, ViewBudget};
use crate::report::list::{RankedMethod, list_columns};
use crate::report::listing::Annotator;
use crate::report::table::Align;
use crate::report::text::Text;
use crate::report::{Format, header, json, moar, show};
use crate::verify::FieldNamer;
use rayon::prelude::*;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The number of methods that are rendered in parallel before they are emitted.
const BATCH_SIZE: usize = 32;

pub struct ShowOptions {
    pub read: ReadOptions,
    pub sysroot: Option<PathBuf>,
    pub selection: Selection,
    pub listing: ListingOptions,
    pub format: Format,
    pub html: Option<PathBuf>,
}

/// The listing of one method.
pub enum Listing {
    Text(Text),
    Json(String),
}

pub struct ShowResults {
    pub status: Status,
    /// The errors of the methods that cannot be read.
    pub errors: Vec<String>,
}

/// Passes each listing to `emit`, until that breaks. A page always covers all selected methods.
pub fn show_methods(
    path: &Path,
    options: &ShowOptions,
    listener: Listener,
    emit: &mut dyn FnMut(Listing) -> ControlFlow<()>,
) -> Result<ShowResults> {
    let inputs: Vec<_> = iter_option_paths(&options.read).chain([path]).collect();
    let page_file =
        OutputFile::prepare_optional(options.html.as_deref(), FileFormat::Html, &inputs)?;
    let input_options = InputOptions::new(&options.read, options.sysroot.as_deref());
    let input = IndexedInput::open(path, input_options, &options.selection)?;
    let (listing, selection) = (&options.listing, &options.selection);
    let mut job = ShowJob::new(options.format, page_file.is_some(), listener, emit);
    let (name, columns) = match &input {
        IndexedInput::MachineCode(dump) => (dump.name(), job.show_dump(dump, selection, listing)?),
        IndexedInput::Moar(log) => {
            job.show_moar_log(log, selection);
            (log.name.as_str(), moar::COLUMNS.to_vec())
        }
    };
    let (page, results) = job.finish(name, &columns)?;
    page_file.iter().try_for_each(|file| file.write_bytes(page.render()))?;
    match results.status {
        Status::Unreadable => {
            Err(Error::Unreadable(ReadError::new("none of the selected methods could be read")))
        }
        _ => Ok(results),
    }
}

/// The page that [`show_methods`] writes, for a dump that is open.
pub fn render_page(dump: &Dump, selection: &Selection, listing: &ListingOptions) -> Result<String> {
    let mut emit = |_| ControlFlow::Break(());
    let mut job = ShowJob::new(Format::Text, true, &|_| {}, &mut emit);
    let columns = job.show_dump(dump, selection, listing)?;
    Ok(job.finish(dump.name(), &columns)?.0.render())
}

struct RenderedMethod {
    listing: Listing,
    view: Option<MethodView>,
    unusable_reason: Option<String>,
}

struct ShowJob<'a> {
    format: Format,
    has_page: bool,
    listener: Listener<'a>,
    emit: &'a mut dyn FnMut(Listing) -> ControlFlow<()>,
    view_budget: ViewBudget,
    rows: Vec<Row>,
    results: ShowResults,
    is_emitting: bool,
}

type Columns = Vec<(&'static str, Align)>;

impl<'a> ShowJob<'a> {
    fn new(
        format: Format,
        has_page: bool,
        listener: Listener<'a>,
        emit: &'a mut dyn FnMut(Listing) -> ControlFlow<()>,
    ) -> Self {
        let (view_budget, rows) = (ViewBudget::new(has_page), Vec::new());
        let results = ShowResults { status: Status::Clean, errors: Vec::new() };
        ShowJob { format, has_page, listener, emit, view_budget, rows, results, is_emitting: true }
    }

    fn finish(self, name: &str, columns: &Columns) -> Result<(Page, ShowResults)> {
        let ShowJob { rows, mut results, .. } = self;
        if rows.is_empty() {
            return Err(SelectError::Nothing.into());
        }
        if results.errors.len() == rows.len() {
            results.status = Status::Unreadable;
        }
        Ok((html::build_show_page(name, results.status, columns, rows, &results.errors), results))
    }

    /// Shows the hottest methods first. Returns the columns of their rows.
    fn show_dump(
        &mut self,
        dump: &Dump,
        selection: &Selection,
        listing: &ListingOptions,
    ) -> Result<Columns> {
        let (annotator, format) = (listing.create_annotator()?, self.format);
        let namers: Vec<_> = dump.runs().iter().map(|_| OnceLock::new()).collect();
        let methods = rank_methods(dump, selection);
        let has_time = methods.iter().any(|method| method.share.is_some());
        for batch in methods.chunks(BATCH_SIZE) {
            if !self.is_emitting && !self.has_page {
                break;
            }
            let reserve_view = |method: &RankedMethod| {
                (method.index, self.view_budget.try_reserve(header::get_code_size(method.header)))
            };
            let tasks: Vec<_> = batch.iter().map(reserve_view).collect();
            let render = |(index, has_view): (usize, bool)| {
                let run = dump.headers()[index].run;
                let namer = namers[run].get_or_init(|| FieldNamer::new(&dump.runs()[run]));
                render_method(dump, index, &annotator, namer, format, has_view)
            };
            let rendered: Vec<_> = tasks.into_par_iter().map(render).collect();
            dump.check_unchanged()?;
            for (method, rendered) in batch.iter().zip(rendered) {
                self.add_method(method.render_cells(has_time), rendered);
            }
        }
        Ok(list_columns(has_time))
    }

    fn show_moar_log(&mut self, log: &SpeshLog, selection: &Selection) {
        for specialization in log.select_specializations(selection) {
            let listing = match self.format {
                Format::Text => Listing::Text(moar::format_listing(specialization)),
                Format::Json => Listing::Json(json::format_printable(&moar::build_listing_json(
                    &log.name,
                    specialization,
                ))),
            };
            let has_view = self.view_budget.try_reserve(moar::estimate_code_size(specialization));
            let method = RenderedMethod {
                listing,
                view: has_view.then(|| html::build_moar_view(specialization, &[])),
                unusable_reason: specialization.get_unusable_reason(),
            };
            self.add_method(moar::format_list_row(specialization), Ok(method));
        }
    }

    fn add_method(&mut self, cells: Vec<Text>, method: Result<RenderedMethod>) {
        let mut row = Row { id: self.rows.len(), cells, view: None, warning: None };
        match method {
            Ok(RenderedMethod { listing, view, unusable_reason }) => {
                (row.view, row.warning) = (view, unusable_reason);
                self.is_emitting = self.is_emitting && (self.emit)(listing).is_continue();
            }
            Err(error) => {
                (self.listener)(Event::Warning(error.to_string()));
                self.results.errors.push(error.to_string());
                row.warning = Some("unreadable".to_owned());
            }
        }
        if row.warning.is_some() {
            self.results.status = Status::Incomplete;
        }
        self.rows.push(row);
    }
}

fn render_method(
    dump: &Dump,
    index: usize,
    annotator: &Annotator,
    namer: &FieldNamer,
    format: Format,
    has_view: bool,
) -> Result<RenderedMethod> {
    let method = dump.method(index)?;
    let crash_pc = dump.get_crash_pc(&method.header);
    let code = annotator.annotate(&method, &dump.runs()[method.header.run]).with_field_names(namer);
    let listing = match format {
        Format::Text => Listing::Text(show::render_text(&code, crash_pc)),
        Format::Json => {
            Listing::Json(json::format_printable(&show::render_json(dump.name(), &code, crash_pc)))
        }
    };
    let annotations = MethodAnnotations { crash_pc, ..MethodAnnotations::default() };
    let view = has_view.then(|| html::build_method_view(dump.name(), code, &annotations));
    Ok(RenderedMethod { listing, view, unusable_reason: method.unusable_reason.clone() })
}
