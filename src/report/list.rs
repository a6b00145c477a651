//! Renders the methods of several inputs as tables or JSON.

use super::header::{COLUMNS, render_cells, render_header_json};
use super::profile::{TimeShare, format_cpu_time, render_summary, render_summary_json};
use super::table::{Align, render_table};
use super::text::{Style, Text};
use super::{Format, moar};
use crate::moar::Specialization;
use crate::model::{CpuProfile, Header};
use crate::read::Dump;
use serde_json::Value;
use std::cmp::Reverse;

const TIME_COLUMNS: [(&str, Align); 2] = [("share", Align::Right), ("time", Align::Right)];

/// A method of a dump, with its time if its process was profiled.
pub struct RankedMethod<'a> {
    /// Among the dump's headers.
    pub index: usize,
    pub header: &'a Header,
    pub share: Option<TimeShare>,
}

/// The columns of [`RankedMethod::render_cells`].
pub fn list_columns(has_time: bool) -> Vec<(&'static str, Align)> {
    TIME_COLUMNS.into_iter().filter(|_| has_time).chain(COLUMNS).collect()
}

impl RankedMethod<'_> {
    pub fn render_cells(&self, has_time: bool) -> Vec<Text> {
        let time_cells =
            self.share.filter(|share| share.microseconds > 0).map_or_default(|share| {
                [share.render_percentage(), Text::from_plain(format_cpu_time(share.microseconds))]
            });
        time_cells.into_iter().filter(|_| has_time).chain(render_cells(self.header)).collect()
    }

    fn render_json(&self, file: &str) -> Value {
        let mut row = render_header_json(file, self.header);
        self.share.into_iter().for_each(|share| share.add_json_fields(&mut row));
        row
    }
}

/// The output of `reheat list`, which is accumulated in one format.
pub struct MethodList {
    format: Format,
    /// A title and a table for each JVM process.
    tables: Vec<(String, Text)>,
    json_rows: Vec<Value>,
    json_profiles: Vec<Value>,
    /// The errors of truncated inputs.
    pub errors: Vec<String>,
}

impl MethodList {
    pub fn new(format: Format) -> MethodList {
        let (tables, json_rows, json_profiles, errors) = Default::default();
        MethodList { format, tables, json_rows, json_profiles, errors }
    }

    pub fn is_empty(&self) -> bool {
        self.tables.is_empty() && self.json_rows.is_empty()
    }

    /// JSON keeps the order of `methods`. Text keeps it within each process, and starts with the
    /// process that has the most time in compiled code.
    pub fn add_methods(&mut self, dump: &Dump, methods: &mut [RankedMethod]) {
        let file = dump.name();
        if self.format == Format::Json {
            self.json_rows.extend(methods.iter().map(|method| method.render_json(file)));
            self.json_profiles.extend(dump.runs().iter().enumerate().filter_map(
                |(run, process)| {
                    Some(render_summary_json(file, run, process.cpu_profile.as_ref()?))
                },
            ));
            return;
        }
        let profiles = dump.runs().iter().map(|process| process.cpu_profile.as_ref());
        let times: Vec<_> = profiles.map(|it| it.map(CpuProfile::compute_compiled_time)).collect();
        methods.sort_by_key(|method| (Reverse(times[method.header.run]), method.header.run));
        let has_several_processes = methods.iter().any(|method| method.header.run > 0);
        for methods in methods.chunk_by(|a, b| a.header.run == b.header.run) {
            let run = methods[0].header.run;
            let title = match has_several_processes {
                true => format!("{file}, VM run {}", run + 1),
                false => file.to_owned(),
            };
            let profile = dump.runs()[run].cpu_profile.as_ref();
            let mut table = Text::new();
            if let Some(profile) = profile {
                table.append(&render_summary(profile)).end_line();
            }
            let rows = methods.iter().map(|method| method.render_cells(profile.is_some()));
            table.append(&render_table(&list_columns(profile.is_some()), rows));
            self.tables.push((title, table));
        }
    }

    pub fn add_specializations(&mut self, file: &str, specializations: &[&Specialization]) {
        let specializations = specializations.iter().copied();
        match self.format {
            Format::Text => {
                let rows = specializations.map(moar::format_list_row);
                self.tables.push((file.to_owned(), render_table(&moar::COLUMNS, rows)));
            }
            Format::Json => self.json_rows.extend(
                specializations.map(|specialization| moar::build_header_json(file, specialization)),
            ),
        }
    }

    /// The tables, with their titles if there are several.
    pub fn render_text(&self) -> Text {
        let mut text = Text::new();
        for (title, table) in &self.tables {
            if !text.is_empty() {
                text.end_line();
            }
            if self.tables.len() > 1 {
                text.push_styled(Style::Note, title).end_line();
            }
            text.append(table);
        }
        text
    }

    pub fn into_json(self) -> Value {
        let mut document = Value::from_iter([
            ("methods", Value::from(self.json_rows)),
            ("unreadable", self.errors.into()),
        ]);
        if !self.json_profiles.is_empty() {
            document["profiles"] = self.json_profiles.into();
        }
        document
    }
}
