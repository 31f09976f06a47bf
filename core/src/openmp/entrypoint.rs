//! The launch of one of a program's kernels.

#![allow(unsafe_code, reason = "it launches kernels")]

use core::ffi::c_void;
use core::iter;

use super::Program;
use crate::Result;
use crate::base::journal::Argument;
use crate::base::storage::List;
use crate::device::activity::Activity;
use crate::device::{CheckedLaunch, Checker};
use crate::driver::{Geometry, Stream};
use crate::image::{Abi, ExecMode};
use crate::kernel::{Kernel, Request};
use crate::mapping::WORD;
use crate::queue::{Call, Fallback, Queue};
use crate::region::{Pace, Region};

/// A kernel of a program.
#[derive(Clone, Copy)]
pub struct Entrypoint<'p, 'd> {
    program: &'p Program<'d>,
    kernel: &'p Kernel,
}

impl<'p, 'd> Entrypoint<'p, 'd> {
    pub(super) fn new(program: &'p Program<'d>, kernel: &'p Kernel) -> Self {
        Self { program, kernel }
    }

    /// The kernel.
    pub fn kernel(self) -> &'p Kernel {
        self.kernel
    }

    /// Whether its `teams` construct, if it has one, is run by the host's libomp.
    pub fn forks_teams(self) -> bool {
        self.program.forks_teams
    }

    /// Maps the items of `region`, and queues this kernel with them.
    ///
    /// # Safety
    ///
    /// The region must be a `target` of the kernel's device, with an item for each parameter.
    #[inline]
    pub unsafe fn launch(self, region: &mut Region<'_, 'd>, call: &Call, pace: Pace) -> Result<()> {
        if let Some(&checker) = self.program.device.services().checker.get() {
            // SAFETY: the contract is the same.
            return unsafe { self.launch_checked(checker, region, call) };
        }
        let (queue, arguments) = region.begin_launch(self.kernel, pace)?;
        // SAFETY: the items gave the kernel's arguments, and stay mapped until the region ends.
        unsafe { self.enqueue(queue, call, arguments) }?;
        region.end_launch()
    }

    /// As [`launch`](Self::launch), through `checker`. The work is complete when this returns.
    #[cold]
    unsafe fn launch_checked(
        self,
        checker: &dyn Checker,
        region: &mut Region<'_, 'd>,
        call: &Call,
    ) -> Result<()> {
        let (kernel, device) = (self.kernel, self.program.device);
        let heap = device.services().heap;
        let (mut arguments, mut privates) = (List::new(heap, 16)?, List::new(heap, 0)?);
        let (_, mut passed) = region.begin_launch(kernel, Pace::Blocking)?;
        passed.try_for_each(|argument| arguments.push(argument).map(drop))?;
        drop(passed);
        let (queue, mut copies) = region.queue_and_privates();
        copies.try_for_each(|copy| privates.push(copy).map(drop))?;
        drop(copies);
        queue.wait()?;
        let run = &mut || {
            // SAFETY: the items gave the kernel's arguments, and stay mapped until the region ends.
            unsafe { self.enqueue(queue, call, arguments.iter().copied()) }?;
            queue.signal_end(true)?;
            queue.wait()
        };
        let (arguments, privates) = (&*arguments, &*privates);
        let calls_host = self.program.calls_host;
        let forks_default_teams = self.forks_teams() && call.request.teams[0] == 0;
        let mut launch =
            CheckedLaunch { kernel, arguments, privates, calls_host, forks_default_teams, run };
        checker.launch(device, &mut launch)
    }

    /// Queues it in `queue`.
    ///
    /// # Safety
    ///
    /// As for [`Queue::launch_region`].
    #[inline]
    pub unsafe fn enqueue(
        self,
        queue: &mut Queue<'d>,
        call: &Call,
        arguments: impl Iterator<Item: Into<Argument>>,
    ) -> Result<()> {
        let mut last_reduction =
            self.kernel.shares_reduction().then(|| self.program.last_reduction.lock());
        if let Some(&Some(previous)) = last_reduction.as_deref() {
            // Only the kernel has to wait, so the uploads go first.
            queue.publish()?;
            queue.follow(previous)?;
        }
        // SAFETY: there is an argument for each parameter, and their memory outlives the next wait.
        unsafe { queue.launch_region(self.kernel, call, arguments) }?;
        if let Some(last_reduction) = &mut last_reduction {
            **last_reduction = Some(queue.publish()?);
        }
        Ok(())
    }

    /// Runs a `<<<...>>>` launch in `region` when the stream `after` is idle, and waits for it.
    ///
    /// # Safety
    ///
    /// The region and the stream must be of the kernel's device. The `bytes` at `values` must be a
    /// struct of the kernel's parameters, with which it is sound to run.
    pub unsafe fn run_packed(
        self,
        mut region: Region<'_, 'd>,
        geometry: &Geometry,
        after: Option<Stream>,
        (values, bytes): (*const c_void, usize),
    ) -> Result<()> {
        let (kernel, device) = (self.kernel, self.program.device);
        let mut addresses = List::new(device.services().heap, 0)?;
        let mut add = |offset| addresses.push(values.wrapping_byte_add(offset)).map(drop);
        // `cuLaunchKernel` refuses the struct as a whole if it ends in padding.
        if let Some(gpu) = device.gpu() {
            let (function, _) = kernel.resolve(device.backend())?;
            let mut places = (0..).map_while(|index| gpu.parameter(function, index).transpose());
            places.try_for_each(|place| add(place?.start))?;
        } else {
            (0..bytes).step_by(WORD).try_for_each(add)?;
        }
        let (queue, _) = region.begin_launch(kernel, Pace::Blocking)?;
        let (mode, teams) = (ExecMode::Bare, geometry.blocks[0]);
        device.notify(|| Activity::Launch {
            kernel,
            mode,
            geometry: *geometry,
            teams,
            trip_count: 0,
        });
        after.map_or(Ok(()), |stream| device.backend().flush_output(stream))?;
        let serial = device.services().journal.launched(kernel.name().into(), device.number(), &[]);
        // SAFETY: there is an address in `values` for each parameter.
        unsafe { queue.launch(kernel, geometry, &addresses, Some(serial)) }?;
        region.end_launch()?;
        region.finish()
    }

    /// Runs it on one thread if it is a constructor or a destructor, and waits for it.
    pub(super) fn run_structor(self, queue: &mut Queue<'d>) -> Result<()> {
        let call =
            Call { request: Request::default(), fallback: Fallback::Abort, abi: Abi::OLDEST };
        if self.kernel.is_structor() {
            // SAFETY: such a kernel has no parameters.
            unsafe { self.enqueue(queue, &call, iter::empty::<usize>()) }?;
        }
        queue.wait()
    }
}
