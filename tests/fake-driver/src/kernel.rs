//! A kernel, the limits on its launches, and what a launch does when it runs.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::builtin::{self, Phase};
use crate::device::{BLOCK_SHARED_BYTES, MAX_BLOCK, MAX_GRID};
use crate::error::{ILLEGAL_ADDRESS, INVALID_VALUE, LAUNCH_FAILED, NOT_SUPPORTED};
use crate::error::{Result, ensure, explain};
use crate::image::Signature;
use crate::machine::Handle;
use crate::module::Module;
use crate::queue::Queue;
use crate::record::{LAUNCHES, log};
use crate::settings::{SETTINGS, TwinSource};
use crate::twin;

/// Where a kernel's environment holds its reduction's element size and element count.
const REDUCTION_FIELDS: [usize; 2] = [20, 24];

/// A function that can be launched.
pub struct Kernel {
    pub module: Arc<Module>,
    pub name: String,
    pub signature: Signature,
    pub max_dynamic_shared_bytes: AtomicU32,
}

/// The size of a launch.
#[derive(Clone, Copy)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
}

/// All that a launch is given but its stream.
#[derive(Clone)]
pub struct Launch {
    pub kernel: Handle,
    pub shape: Shape,
    pub parameters: Vec<u8>,
}

impl Kernel {
    pub fn new(module: Arc<Module>, name: String, signature: Signature) -> Self {
        let spare = BLOCK_SHARED_BYTES.saturating_sub(signature.static_shared_bytes);
        Self { module, name, signature, max_dynamic_shared_bytes: spare.into() }
    }

    fn is_runtimes(&self) -> bool {
        self.module.kernels.contains_key(builtin::COPY_MANY)
    }

    pub fn max_threads(&self) -> u32 {
        let device = if self.is_runtimes() { MAX_BLOCK[0] } else { SETTINGS.max_threads };
        self.signature.max_threads.map_or(device, |own| own.min(device))
    }

    /// Checks and queues a launch, given its whole parameter buffer.
    pub fn launch(self: Arc<Self>, shape: Shape, parameters: &[u8], queue: Queue) -> Result {
        self.check(shape)?;
        let words = (self.signature.parameters.iter())
            .flat_map(|parameter| parameters[parameter.clone()].chunks(size_of::<usize>()))
            .map(|bytes| bytes.iter().rfold(0, |word, &byte| word << 8 | usize::from(byte)))
            .collect::<Vec<_>>();
        if self.is_runtimes() {
            return queue
                .submit(move || builtin::run(&self.name, queue.device, shape, &words))
                .map(drop);
        }
        let Shape { grid: [gx, gy, gz], block: [bx, by, bz], .. } = shape;
        log(format_args!("launch {} {gx},{gy},{gz} {bx},{by},{bz}", self.name));
        LAUNCHES.fetch_add(1, Relaxed);
        queue.submit_lasting(SETTINGS.kernel_time, move || self.run(shape, &words)).map(drop)
    }

    fn check(&self, Shape { grid, block, dynamic_shared_bytes }: Shape) -> Result {
        let fits = |size: [u32; 3], max: [u32; 3]| (0..3).all(|i| (1..=max[i]).contains(&size[i]));
        ensure(fits(grid, MAX_GRID) && fits(block, MAX_BLOCK), INVALID_VALUE)?;
        ensure(block.iter().product::<u32>() <= self.max_threads(), INVALID_VALUE)?;
        ensure(dynamic_shared_bytes <= self.max_dynamic_shared_bytes.load(Relaxed), INVALID_VALUE)
    }

    fn run(&self, shape: Shape, arguments: &[usize]) -> Result {
        let chosen = |part: &Option<String>| part.as_ref().is_some_and(|it| self.name.contains(it));
        ensure(!chosen(&SETTINGS.faulting_kernel), ILLEGAL_ADDRESS)?;
        ensure(!chosen(&SETTINGS.trapping_kernel), LAUNCH_FAILED)?;

        let body = || twin::with_launch(&self.module, shape, || self.run_twin(arguments));
        match (self.reduction_bytes(), arguments.first()) {
            (Some(bytes @ 1..), Some(&environment)) => {
                builtin::reduce(self.module.device, environment, bytes, body)
            }
            _ => body(),
        }
    }

    fn run_twin(&self, arguments: &[usize]) -> Result {
        let phase = Phase::ALL.into_iter().find(|phase| phase.kernel() == self.name);
        if let Some(phase) = phase {
            phase.check_table(&self.module)?;
        }
        let missing = || explain(NOT_SUPPORTED, format!("{} has no host twin", self.name));
        let pointers: Vec<_> = arguments.iter().map(|word| ptr::from_ref(word) as usize).collect();
        let array = [pointers.as_ptr() as usize];
        let arguments = if self.twin_takes_array() { &array } else { arguments };
        match (&self.module.twin, phase) {
            (Some(twin), Some(phase)) => twin.run_phase(phase),
            (Some(twin), None) => twin.run(&self.name, arguments).ok_or_else(missing)?,
            (None, _) if matches!(SETTINGS.twin, TwinSource::None) => Ok(()),
            (None, _) => Err(missing()),
        }
    }

    /// Clang 23's do. Its kernel environments are shorter than those before.
    fn twin_takes_array(&self) -> bool {
        let environment = format!("{}_kernel_environment", self.name);
        let reaches = |offset| self.module.read::<8>(&environment, offset).is_some();
        reaches(32) && !reaches(40)
    }

    fn reduction_bytes(&self) -> Option<usize> {
        let environment = format!("{}_kernel_environment", self.name);
        let read = |offset| Some(u32::from_le_bytes(self.module.read(&environment, offset)?));
        REDUCTION_FIELDS.into_iter().map(|offset| Some(read(offset)? as usize)).product()
    }
}
