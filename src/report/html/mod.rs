//! A self-contained HTML page: the command's status, a table of methods, and a view of each.
//!
//! All markup is rendered here. The page's script only decompresses a view, filters, sorts and
//! navigates, and its content security policy lets it load nothing.

mod annotations;
mod bench;
mod cfg;
mod check;
mod crash;
mod graph;
mod layout;
mod markup;
mod method;
mod moar;
mod page;
mod panels;
mod show;
mod view;

pub use annotations::MethodAnnotations;
pub use bench::build_bench_page;
pub use check::build_check_page;
pub use crash::build_crash_page;
pub use method::build_method_view;
pub use moar::build_moar_view;
pub use page::{Page, Row};
pub use show::build_show_page;
pub use view::{MethodView, ViewBudget};
