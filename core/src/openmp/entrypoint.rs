//! The launch of one of a program's kernels.

#![allow(unsafe_code, reason = "it launches kernels")]

use super::Program;
use crate::Result;
use crate::base::journal::Argument;
use crate::kernel::Kernel;
use crate::queue::{Call, Queue};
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
        let (queue, arguments) = region.begin_launch(self.kernel, pace)?;
        // SAFETY: the items gave the kernel's arguments, and stay mapped until the region ends.
        unsafe { self.call(queue, call, arguments) }?;
        region.end_launch()
    }

    /// Queues it in `queue`.
    ///
    /// # Safety
    ///
    /// As for [`Queue::call`].
    #[inline]
    pub unsafe fn call(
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
        unsafe { queue.call(self.kernel, call, arguments) }?;
        if let Some(last_reduction) = &mut last_reduction {
            **last_reduction = Some(queue.publish()?);
        }
        Ok(())
    }
}
