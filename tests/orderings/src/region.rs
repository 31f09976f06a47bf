//! The backlog, with as much of a construct as lends and returns the leader.

#[path = "../../../core/src/region/backlog.rs"]
mod backlog;

use backlog::Backlog;
use loom::thread;

use crate::base::Heap;
use crate::device::{Device, Fence, Settings};
use crate::queue::{Queue, QueuePool};
use crate::{Result, check, leak, region as state};

struct ConstructState<'d> {
    queue: Queue<'d>,
    is_leader: bool,
    may_run_ahead: bool,
}

impl ConstructState<'_> {
    fn new(_: &Device) -> Result<Self> {
        Ok(Self { queue: Queue(Fence::first()), is_leader: false, may_run_ahead: false })
    }
}

struct DataEnvironment<'d> {
    device: &'d Device,
    states: QueuePool<ConstructState<'d>>,
    backlog: Option<Backlog<'d>>,
}

impl<'d> DataEnvironment<'d> {
    fn backlog(&self) -> Option<&Backlog<'d>> {
        self.backlog.as_ref()
    }

    fn in_progress(&self) -> usize {
        self.states.in_use().saturating_sub(self.backlog().map_or(0, Backlog::idle_leaders))
    }

    fn construct(&self) -> Result<()> {
        let (backlog, states) = (self.backlog().unwrap(), &self.states);
        let make = || states.add(|| ConstructState::new(self.device));
        let mut state =
            backlog.lend_leader(states).or_else(|| states.take()).map_or_else(make, Ok)?;
        state.may_run_ahead = state.is_leader;
        if !state.is_leader {
            backlog.publish(states)?;
        }
        state.follow_backlog(self)?;
        if state.run_ahead(self)? {
            backlog.return_leader();
        }
        Ok(())
    }
}

#[test]
fn no_construct_follows_work_that_is_held_back() {
    for has_idle_queue in [false, true] {
        check(move || {
            let settings = Settings { runs_ahead: true };
            let device = leak(Device { settings, checker: std::sync::Once::new() });
            let states = QueuePool::new(Heap, 3).unwrap();
            let backlog = Backlog::open(device, &states).unwrap();
            if has_idle_queue {
                states.add(|| ConstructState::new(device)).unwrap();
            }
            let environment = leak(DataEnvironment { device, states, backlog });
            thread::spawn(|| environment.construct().unwrap());
            environment.construct().and_then(|()| environment.construct()).unwrap();
        });
    }
}
