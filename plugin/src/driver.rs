//! The process's one handle on the CUDA driver.

use std::sync::OnceLock;

use oxload_core::Result;
use oxload_core::backend::cuda::Cuda;

use crate::fault;

static CUDA: OnceLock<Result<Cuda>> = OnceLock::new();

/// Opens the driver's library, without starting it.
pub fn open() -> Result<&'static Cuda> {
    _ = fault::consider();
    CUDA.get_or_init(Cuda::open).as_ref().map_err(|&error| error)
}

/// The driver, if it has been opened.
pub fn opened() -> Option<&'static Cuda> {
    CUDA.get()?.as_ref().ok()
}
