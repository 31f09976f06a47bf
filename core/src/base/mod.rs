//! Plain data, containers and locks, which know nothing of a device.

mod error;
pub mod journal;
pub mod loaded;
mod misuse;
mod requirements;
pub mod storage;
pub mod sync;
mod text;

pub use error::{Error, Obstruction, Result, Step, Variable};
pub use misuse::Misuse;
pub use requirements::Requirements;
pub use text::Text;
