//! The pool, and a queue that is only its steps.

#[path = "../../../core/src/queue/pool.rs"]
mod pool;

pub use pool::{Lease, QueuePool};

use crate::Result;
use crate::device::Fence;

/// Its current step.
pub struct Queue<'d>(pub Fence<'d>);

impl<'d> Queue<'d> {
    pub fn enable_running_ahead(&mut self) -> bool {
        true
    }

    pub fn may_run_ahead(&self) -> bool {
        true
    }

    pub fn may_hold_back(&self) -> bool {
        true
    }

    pub fn fence(&self) -> Fence<'d> {
        self.0
    }

    pub fn publish(&mut self) -> Result<Fence<'d>> {
        let step = self.0;
        self.0 = step.publish();
        Ok(step)
    }

    /// A real queue would wait for an unpublished step, which nobody may be left to publish.
    pub fn follow(&mut self, fence: Fence<'d>) -> Result<()> {
        fence.is_published().then_some(()).ok_or(())
    }
}
