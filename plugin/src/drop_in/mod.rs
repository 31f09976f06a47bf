//! The drop-in: `libomptarget`'s own interface.
//!
//! Each export checks and converts its arguments, and hands them to [`oxload_core::openmp`].

mod constructs;
mod devices;
mod exit_handlers;
mod interop;
mod items;
mod jit;
mod kernel_language;
mod libomp;
mod lifetime;
mod memory;
mod nowait;
mod queries;
mod registration;
mod replay;
mod run_ahead;
mod separate_arguments;
mod tasks;
mod tool;

use std::sync::LazyLock;

use oxload_core::Result;
use oxload_core::driver::cuda::{Cuda, Gpu};
use oxload_core::image::Image;
use oxload_core::openmp::{Accelerator, Hooks, Runtime};
use oxload_diagnostics::profile::StartUp;
use oxload_diagnostics::registry::{self, OpenDevice};
use oxload_diagnostics::report::Context;
use oxload_diagnostics::{check, crash, listeners, profile};
use oxload_process::{driver, thread_count};

use crate::services::{self, SERVICES};

const SUCCESS: i32 = 0;
const FAILURE: i32 = -1;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    registry::set_device_list(open_devices);
    profile::start();
    check::start(&SERVICES, libomp::expect_default_teams);
    listeners::attach_if_wanted(&SERVICES);
    Context::default().require(Runtime::new(&SERVICES, &Process))
});

struct Process;

impl Hooks for Process {
    fn start_cuda(&self) -> Result<&'static Cuda> {
        let start_up = StartUp::begin();
        let cuda = driver::open()?;
        thread_count::begin_internal_threads();
        exit_handlers::postpone(cuda, || cuda.start())?;
        thread_count::end_internal_threads();
        lifetime::watch_for_fork();
        services::arm_core_dumps(cuda);
        start_up.end();
        Ok(cuda)
    }

    fn opening_device(&self) {
        replay::refuse_setting();
        tool::connect();
        StartUp::opening_device();
        thread_count::begin_internal_threads();
    }

    fn load_compiler(&self, release: Option<u16>, gpu: &Gpu) -> Result<()> {
        jit::load_compiler(release, gpu)
    }

    fn compile(&self, bitcode: &Image<'_>, gpu: &Gpu) -> Result<&'static [u8]> {
        jit::compile(bitcode, gpu)
    }

    fn images_loaded(&self) {
        StartUp::images_loaded();
        thread_count::end_internal_threads();
        run_ahead::explain_refusal();
        lifetime::watch_for_exit();
        lifetime::watch_for_fork();
        if RUNTIME.open_devices().any(|open| open.device().gpu().is_none()) {
            crash::watch_host_kernels(busy_device);
        }
    }
}

fn open_devices() -> Vec<OpenDevice> {
    let of = |open: &'static Accelerator| OpenDevice {
        device: open.device(),
        allocations: open.allocations(),
        environment: Some(open.environment()),
    };
    RUNTIME.open_devices().map(of).collect()
}

fn busy_device() -> Option<usize> {
    let mut devices = RUNTIME.open_devices().map(Accelerator::device);
    devices.find(|device| device.running_launches().next().is_some()).map(|device| device.number())
}

/// The device that a routine names, or `None` for the host.
fn device(number: i32) -> Result<Option<&'static Accelerator>> {
    lifetime::check_usable()?;
    let accelerator = RUNTIME.device(number.into(), libomp::policy())?;
    accelerator.map_or(Ok(()), |open| open.device().make_current()).map(|()| accelerator)
}
