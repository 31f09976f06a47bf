//! The drop-in: `libomptarget`'s own interface.
//!
//! Each export checks and converts its arguments, and hands them to [`oxload_core::openmp`].

mod constructs;
mod exit_handlers;
mod items;
mod libomp;
mod memory;
mod nowait;
mod queries;
mod registration;

use std::sync::LazyLock;

pub use items::Arrays;
use oxload_core::Result;
use oxload_core::backend::cuda::Cuda;
use oxload_core::openmp::{Accelerator, Hooks, Runtime};

use crate::driver;
use crate::report::Context;
use crate::services::SERVICES;

const SUCCESS: i32 = 0;
const FAILURE: i32 = -1;

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Context::default().require(Runtime::new(&SERVICES, &Process)));

struct Process;

impl Hooks for Process {
    fn start_cuda(&self) -> Result<&'static Cuda> {
        let cuda = driver::open()?;
        exit_handlers::postpone(cuda, || cuda.start()).map(|()| cuda)
    }

    fn images_loaded(&self) {
        registration::watch_for_exit();
    }
}

/// The device that a routine names, or `None` for the host.
fn device(number: i32) -> Result<Option<&'static Accelerator>> {
    RUNTIME.device(number.into(), libomp::policy())
}
