//! Running ahead: a construct that hands nothing back to the host returns once its work is queued.
//!
//! One queue of the device, the *leader*, carries all such work, and so keeps it in order. A
//! construct gets the leader if that is free. Otherwise it gets another queue, follows the leader's
//! *backlog*, and waits for its own work as usual.
//!
//! The leader may hold work back unsent, but only while no other construct is in progress. One that
//! starts has the backlog published before it takes anything that another could wait for.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::DataEnvironment;
use super::state::ConstructState;
use crate::Result;
use crate::base::sync::{Backoff, Mutex};
use crate::device::{Device, Fence, SERVES_OPENMP};
use crate::queue::{Lease, QueuePool};

/// The leader's index in the pool, which always keeps it.
const LEADER: usize = 0;

#[derive(Default)]
pub(super) struct Backlog<'d> {
    /// Whether a construct has the leader.
    is_lent: AtomicBool,
    /// The end of the work of the constructs that have run ahead.
    end: Mutex<Option<Fence<'d>>>,
}

impl<'d> Backlog<'d> {
    /// Adds the leader to an empty pool, if constructs are to run ahead on `device`.
    pub(super) fn open(
        device: &'d Device,
        states: &QueuePool<ConstructState<'d>>,
    ) -> Result<Option<Self>> {
        if !SERVES_OPENMP
            || !device.services().settings.runs_ahead
            || device.services().checker.is_completed()
            || !device.properties().is_gpu()
            || device.has_other_cuda_users()
        {
            return Ok(None);
        }
        let mut leader = states.add(|| ConstructState::new(device))?;
        let is_leader = leader.queue.enable_running_ahead();
        leader.is_leader = is_leader;
        leader.set_kept(is_leader);
        Ok(is_leader.then(Self::default))
    }

    /// How many of the pool's taken queues no construct has: the leader, or none.
    pub(super) fn idle_leaders(&self) -> usize {
        usize::from(!self.is_lent.load(Relaxed))
    }

    pub(super) fn lend_leader<'p>(
        &self,
        states: &'p QueuePool<ConstructState<'d>>,
    ) -> Option<Lease<'p, ConstructState<'d>>> {
        (!self.is_lent.swap(true, Acquire)).then(|| states.resume(LEADER))?
    }

    pub(super) fn return_leader(&self) {
        self.is_lent.store(false, Release);
    }

    /// Its end, unless that is known to have been reached.
    pub(super) fn end(&self) -> Option<Fence<'d>> {
        self.end.lock().filter(|end| !end.is_done())
    }

    /// Returns once none of it is held back.
    pub(super) fn publish(&self, states: &QueuePool<ConstructState<'d>>) -> Result<()> {
        let Some(end) = self.end() else { return Ok(()) };
        let backoff = Backoff::start();
        while !end.is_published() {
            let Some(mut leader) = self.lend_leader(states) else {
                backoff.pause();
                continue;
            };
            let published = leader.queue.publish();
            self.return_leader();
            published?;
        }
        Ok(())
    }
}

impl<'d> ConstructState<'d> {
    /// Makes this construct's work wait for that of the constructs that have run ahead.
    #[inline]
    pub(super) fn follow_backlog(&mut self, environment: &DataEnvironment<'d>) -> Result<()> {
        let end = environment.backlog().filter(|_| !self.is_leader).and_then(Backlog::end);
        end.map_or(Ok(()), |end| self.queue.follow(end))
    }

    /// Adds the work so far to the backlog, if the construct need not wait for it. Returns whether
    /// it did. Call it before dropping a reference or freeing memory that the work uses.
    #[inline]
    pub(super) fn run_ahead(&mut self, environment: &DataEnvironment<'d>) -> Result<bool> {
        let may = self.may_run_ahead && self.queue.may_run_ahead();
        let Some(backlog) = environment.backlog().filter(|_| may) else { return Ok(false) };
        if self.queue.may_hold_back() {
            let mut end = backlog.end.lock();
            if environment.in_progress() == 1 {
                *end = Some(self.queue.fence());
                return Ok(true);
            }
        }
        let published = self.queue.publish()?;
        *backlog.end.lock() = Some(published);
        Ok(true)
    }
}
