//! The view of one method, as the page stores it.

use super::markup::finish_markup;
use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::ZlibEncoder};
use maud::{Html, html};
use std::io::Write;

/// The markup of a method's panes, compressed with zlib and encoded in Base64. The browser
/// decompresses and parses it only when the method is opened.
#[derive(Debug)]
pub struct MethodView(String);

pub struct Panes {
    pub heading: Html,
    pub graph: Html,
    pub listing: Html,
    pub panels: Html,
}

impl MethodView {
    pub(super) fn new(Panes { heading, graph, listing, panels }: Panes) -> MethodView {
        let markup = finish_markup(html! {
            .heading { (heading) }
            .graph { (graph) }
            .listing tabindex="0" aria-label="Disassembly" { (listing) }
            aside { (panels) }
        });
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
        let bytes = encoder.write_all(markup.as_bytes()).and_then(|()| encoder.finish());
        MethodView(BASE64_STANDARD.encode(bytes.expect("a vector accepts any bytes")))
    }

    pub(super) fn get_base64(&self) -> &str {
        &self.0
    }
}

/// Limits the size of a page, by the total code size of the methods that have a view.
#[derive(Debug)]
pub struct ViewBudget {
    remaining_bytes: u64,
}

impl ViewBudget {
    const MAX_CODE_SIZE: u64 = 16 << 20;

    /// Without a page, no method gets a view.
    pub fn new(has_page: bool) -> ViewBudget {
        ViewBudget { remaining_bytes: if has_page { ViewBudget::MAX_CODE_SIZE } else { 0 } }
    }

    /// Returns whether a method of `code_size` bytes gets a view, and if so deducts its size.
    pub fn try_reserve(&mut self, code_size: u64) -> bool {
        let has_view = self.remaining_bytes > 0;
        self.remaining_bytes = self.remaining_bytes.saturating_sub(code_size);
        has_view
    }
}
