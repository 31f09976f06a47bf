//! Builds whole OpenMP programs and runs them against oxload. `README.md` is the guide.
//!
//! A [`Suite`] runs each test once for each [`Setup`]. There a [`Program`] is built into a [`Run`],
//! which ends in an [`Outcome`].

mod absent;
mod driver_log;
mod folders;
mod outcome;
mod program;
mod recipe;
mod run;
mod setup;
mod suite;

pub use driver_log::{DriverLog, Launch};
pub use folders::{embedding_prefix, prefix, root, toolchain};
pub use outcome::{Outcome, normalised};
pub use program::Program;
pub use recipe::Recipe;
pub use run::Run;
pub use setup::{Compiler, Machine, Place, Setup};
pub use suite::Suite;
