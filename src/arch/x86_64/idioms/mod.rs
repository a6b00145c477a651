//! The fixed instruction sequences that HotSpot emits on x86-64.

mod call_sites;
mod calls;
mod checks;
mod entries;
mod external_constants;
mod frames;
mod jump_tables;
mod zgc;

pub use call_sites::*;
pub use calls::*;
pub use checks::*;
pub use entries::*;
pub use external_constants::*;
pub use frames::*;
pub use jump_tables::*;
pub use zgc::*;
