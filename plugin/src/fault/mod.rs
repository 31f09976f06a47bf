//! Finding the line at which a kernel faulted.

pub mod company;
mod dump;
mod site;
mod source;

pub use dump::Thread;
pub use site::{Frame, Site};
pub use source::SourceLine;
