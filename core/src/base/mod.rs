//! Plain data, ranges of memory, containers and locks, which know nothing of a device.

mod error;
pub mod journal;
pub mod loaded;
mod misuse;
pub(crate) mod pages;
pub mod processor;
mod range;
mod requirements;
pub mod storage;
pub mod sync;
mod text;

pub use error::{Error, Obstruction, Result, Step, Variable};
pub use misuse::Misuse;
pub use range::{DeviceRange, HostRange};
pub(crate) use range::{OnDevice, OnHost, Pitched};
pub use requirements::Requirements;
pub use text::Text;
