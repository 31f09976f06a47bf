//! Finding the line at which a kernel faulted: from the driver's core dump on a GPU, and from the
//! call stack on the host device.

mod arming;
mod dump;
mod host;
mod site;
mod source;
mod stack;

pub use arming::arm;
pub(crate) use arming::{NoSite, site};
pub(crate) use dump::Thread;
pub(crate) use host::{function_at, read_host, variable_at};
pub(crate) use site::{FaultSite, Frame, region_of};
use source::SourceLine;
pub(crate) use stack::{HostStack, file_name_at, program_frame_before};
