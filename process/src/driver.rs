//! The process's one handle on the CUDA driver.

use std::sync::OnceLock;

use oxload_core::Result;
use oxload_core::driver::cuda::Cuda;

static CUDA: OnceLock<Result<Cuda>> = OnceLock::new();

/// Opens `libcuda` without calling `cuInit`. `dlopen` takes the loader's lock, so racing threads
/// each open it: waiting for one another could deadlock.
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
