//! Bytes to borrowed views: containers, ELF files, entry tables, kernel metadata and kernel names.
//!
//! Nothing here allocates or panics, input may have any alignment, and the work is linear in the
//! input whatever counts it claims. Names are bytes, as ELF promises no encoding.
//!
//! ```
//! use oxload_core::image::{Image, Target};
//!
//! let image = Image::parse(b".version 8.0\n.target sm_90\n")?;
//! assert_eq!(image.target(), Target::Ptx);
//! # Ok::<(), oxload_core::image::ImageError>(())
//! ```

#![forbid(unsafe_code)]
#![deny(
    clippy::arithmetic_side_effects,
    clippy::cast_possible_truncation,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unreachable,
    clippy::unwrap_used
)]

mod abi;
mod arch;
mod attribute;
mod bind;
mod bitcode;
mod bytes;
mod container;
mod elf;
mod entry;
mod error;
mod metadata;
mod name;
mod occupancy;
mod payload;
mod resources;
mod section;
mod symbol;

pub use abi::{Abi, EnvironmentParameter, LaunchEnvironment, release_of_soname};
pub use arch::{Arch, best_for};
pub use container::{Container, Containers};
pub use elf::Elf;
pub use entry::{Entries, Entry, EntryFlags};
pub use error::ImageError;
pub use metadata::{Description, ExecMode, KernelInfo, described_kernel};
pub use name::{KernelName, RegionName};
pub use occupancy::Occupancy;
pub use payload::{Image, Target};
pub use resources::Resources;
pub use symbol::{Symbol, SymbolKind};
