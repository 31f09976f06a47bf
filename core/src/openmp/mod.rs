//! An OpenMP program's libraries and devices: the core of the `libomptarget` replacement.

mod accelerator;
mod descriptor;
mod discovery;
mod entrypoint;
mod interop;
mod loading;
mod pinned_ranges;
mod program;
mod routines;
mod rpc;
mod runtime;
mod shared_globals;
mod structors;

pub use accelerator::Accelerator;
pub use descriptor::{Descriptor, DeviceImage};
pub(crate) use discovery::choose_parsed;
pub use discovery::{Hardware, choose_image, discover, wants_gpu};
pub use entrypoint::Entrypoint;
pub use interop::Interop;
pub use pinned_ranges::PinnedRanges;
pub use program::{Numbering, Program, Symbol, check_image};
pub use routines::{Location, Rectangle, copy, copy_rectangle, fill};
pub use runtime::{Hooks, Policy, Runtime, Unload};
