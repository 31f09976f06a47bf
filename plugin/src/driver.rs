//! The process's one handle on the CUDA driver.

use std::sync::OnceLock;

use oxload_core::Result;
use oxload_core::driver::cuda::Cuda;

static CUDA: OnceLock<Result<Cuda>> = OnceLock::new();

/// Opens the driver's library, without starting it. That takes the dynamic loader's lock, so a
/// thread that comes meanwhile does it too, rather than wait.
pub fn open() -> Result<&'static Cuda> {
    let opened = CUDA.get().unwrap_or_else(|| {
        let cuda = Cuda::open();
        CUDA.get_or_init(|| cuda)
    });
    opened.as_ref().map_err(|&error| error)
}

/// The driver, if it has been opened.
pub fn opened() -> Option<&'static Cuda> {
    CUDA.get()?.as_ref().ok()
}
