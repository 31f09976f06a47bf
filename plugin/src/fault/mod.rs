//! Finding the line at which a kernel faulted: from the driver's core dump on a GPU, and from a
//! signal on the host device.

mod arming;
mod crash;
mod dump;
mod site;
mod source;
mod stack;

pub use arming::{NoSite, arm, site};
pub use crash::{is_handled_by_program, watch_host_kernels};
pub use dump::Thread;
pub use site::{Frame, Site};
pub use source::SourceLine;
pub use stack::HostStack;
