//! Streams and events. Work stays queued until someone waits for it, and runs on that thread.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, OnceLock};
use std::time::{Duration, Instant};

use crate::device::Ordinal;
use crate::error::{INVALID_HANDLE, NOT_READY, Result, ensure};
use crate::machine::{Handle, Machine, context, machine};
use crate::settings::SETTINGS;

/// Signalled whenever a piece of work ends.
static PROGRESS: Condvar = Condvar::new();

/// A point in a stream.
#[derive(Clone, Copy)]
pub struct Mark {
    stream: Handle,
    device: Ordinal,
    /// How many pieces of work come before it.
    position: u64,
    /// When a GPU, which needs no waiter, would get there.
    due: Instant,
}

enum Work {
    Await(Mark),
    /// Notes the time, for an event.
    Stamp(Arc<OnceLock<Instant>>),
    /// An error is a fault of the device.
    Run(Box<dyn FnOnce() -> Result + Send>),
}

/// A queue of work that runs in order.
pub struct Stream {
    pub device: Ordinal,
    /// Whether it takes turns with the default stream.
    blocking: bool,
    /// Its handle is dead, but its work will still run if someone waits for it.
    pub destroyed: bool,
    pending: VecDeque<Work>,
    running: bool,
    finished: u64,
    end: Mark,
    /// The queries that were turned away since work last ran.
    queries: u32,
}

/// A name for the mark at which it was last recorded.
#[derive(Clone)]
pub struct Event {
    pub device: Ordinal,
    pub timed: bool,
    /// The mark, and the time at which it was reached.
    pub recorded: Option<(Mark, Arc<OnceLock<Instant>>)>,
}

fn default_stream(device: Ordinal) -> Handle {
    Handle(device)
}

impl Machine {
    pub fn add_stream(&mut self, stream: Handle, device: Ordinal, blocking: bool) {
        self.streams.entry(stream).or_insert_with(|| Stream {
            device,
            blocking,
            destroyed: false,
            pending: VecDeque::new(),
            running: false,
            finished: 0,
            end: Mark { stream, device, position: 0, due: Instant::now() },
            queries: 0,
        });
    }

    pub fn has_reached(&self, mark: Mark) -> bool {
        self.streams.get(&mark.stream).is_none_or(|stream| stream.finished >= mark.position)
    }

    /// The ends of the busy streams that `chosen` picks.
    fn busy_ends(&self, chosen: impl Fn(&Stream) -> bool) -> Vec<Mark> {
        let ends = self.streams.values().filter(|stream| chosen(stream)).map(|stream| stream.end);
        ends.filter(|&end| !self.has_reached(end)).collect()
    }

    fn forget_if_spent(&mut self, handle: Handle) {
        if self.streams.get(&handle).is_some_and(|it| it.destroyed && self.has_reached(it.end)) {
            self.streams.remove(&handle);
        }
    }
}

impl Stream {
    fn push(&mut self, work: Work, duration: Duration) {
        let start = match &work {
            Work::Await(mark) => mark.due,
            Work::Stamp(_) | Work::Run(_) => Instant::now(),
        };
        self.end.due = self.end.due.max(start) + duration;
        self.end.position += 1;
        self.pending.push_back(work);
    }
}

/// A stream that was found alive, on a usable device.
#[derive(Clone, Copy)]
pub struct Queue {
    stream: Handle,
    pub device: Ordinal,
}

impl Queue {
    /// Finds a stream. Null and the two special handles mean the current context's default one.
    pub fn find(stream: Handle) -> Result<Self> {
        if stream.0 <= 2 {
            let device = context()?;
            machine().add_stream(default_stream(device), device, true);
            return Ok(Self { stream: default_stream(device), device });
        }
        let machine = machine();
        let found = machine.streams.get(&stream).filter(|stream| !stream.destroyed);
        let device = found.ok_or(INVALID_HANDLE)?.device;
        machine.devices[device].check_usable()?;
        Ok(Self { stream, device })
    }

    /// Finds a stream to give work to, which takes a current context.
    pub fn for_work(stream: Handle) -> Result<Self> {
        context()?;
        Self::find(stream)
    }

    /// Queues work that takes no time.
    pub fn submit(self, work: impl FnOnce() -> Result + Send + 'static) -> Result<Mark> {
        self.submit_lasting(Duration::ZERO, work)
    }

    /// Queues work that cannot end until `duration` after the work before it.
    pub fn submit_lasting(
        self,
        duration: Duration,
        work: impl FnOnce() -> Result + Send + 'static,
    ) -> Result<Mark> {
        self.append(Some((Work::Run(Box::new(work)), duration)))
    }

    /// Queues the noting of the time in `time`.
    pub fn stamp(self, time: Arc<OnceLock<Instant>>) -> Result<Mark> {
        self.append(Some((Work::Stamp(time), Duration::ZERO)))
    }

    /// Holds later work back until `mark` is reached.
    pub fn follow(self, mark: Mark) -> Result {
        self.append(Some((Work::Await(mark), Duration::ZERO))).map(drop)
    }

    /// The point after all work so far.
    pub fn end(self) -> Result<Mark> {
        self.append(None)
    }

    pub fn destroy(self) -> Result {
        ensure(self.stream.0 >= Handle::FIRST, INVALID_HANDLE)?;
        let mut machine = machine();
        machine.streams.get_mut(&self.stream).ok_or(INVALID_HANDLE)?.destroyed = true;
        machine.forget_if_spent(self.stream);
        Ok(())
    }

    fn append(self, work: Option<(Work, Duration)>) -> Result<Mark> {
        let mut machine = machine();
        let blocking = machine.streams.get(&self.stream).ok_or(INVALID_HANDLE)?.blocking;
        let is_default = |stream| stream == default_stream(self.device);
        let rivals = machine.busy_ends(|other| {
            let takes_turns = blocking && other.blocking && other.device == self.device;
            takes_turns && is_default(self.stream) != is_default(other.end.stream)
        });
        let stream = machine.streams.get_mut(&self.stream).ok_or(INVALID_HANDLE)?;
        let turns = rivals.into_iter().map(|rival| (Work::Await(rival), Duration::ZERO));
        turns.chain(work).for_each(|(work, duration)| stream.push(work, duration));
        Ok(stream.end)
    }
}

impl Mark {
    /// Runs the work before this mark, and reports the device's fault if it has one.
    pub fn wait(self) -> Result {
        self.reach();
        machine().devices[self.device].end_wait()
    }

    fn reach(self) {
        std::thread::sleep(self.due.saturating_duration_since(Instant::now()));
        while let Some((work, faulted)) = self.claim_next() {
            let mut outcome = Ok(());
            match work {
                _ if faulted => {}
                Work::Await(mark) => mark.reach(),
                Work::Stamp(time) => drop(time.set(Instant::now())),
                Work::Run(run) => {
                    machine().devices[self.device].write_due_dump();
                    outcome = run();
                }
            }
            self.finish(outcome);
        }
    }

    /// Says "not ready" as often as the settings ask, and then runs the work.
    pub fn query(self) -> Result {
        let mut machine = machine();
        let reached = machine.has_reached(self);
        if let Some(stream) = machine.streams.get_mut(&self.stream).filter(|_| !reached) {
            stream.queries = stream.queries.saturating_add(1);
            let asked_enough = stream.queries > SETTINGS.not_ready_answers;
            ensure(asked_enough && !stream.running && Instant::now() >= self.due, NOT_READY)?;
        }
        drop(machine);
        self.wait()
    }

    /// Takes the stream's next work, and whether its device has faulted, until the mark is reached.
    fn claim_next(self) -> Option<(Work, bool)> {
        let is_taken = |machine: &mut Machine| {
            !machine.has_reached(self) && machine.streams[&self.stream].running
        };
        let mut machine = PROGRESS.wait_while(machine(), is_taken).expect("a panic aborts");
        if machine.has_reached(self) {
            return None;
        }
        let faulted = machine.devices[self.device].fault.is_some();
        let stream = machine.streams.get_mut(&self.stream)?;
        let work = stream.pending.pop_front()?;
        stream.running = true;
        Some((work, faulted))
    }

    fn finish(self, outcome: Result) {
        let mut machine = machine();
        if let Err(fault) = outcome {
            machine.devices[self.device].suffer(fault);
        }
        if let Some(stream) = machine.streams.get_mut(&self.stream) {
            stream.running = false;
            stream.finished += 1;
            stream.queries = 0;
        }
        machine.forget_if_spent(self.stream);
        PROGRESS.notify_all();
    }
}

/// Runs all the work that `device` has so far.
pub fn drain(device: Ordinal) -> Result {
    let ends = machine().busy_ends(|stream| stream.device == device);
    // The newest stream goes first, since nothing promises the order of creation.
    ends.into_iter().rev().for_each(Mark::reach);
    machine().devices[device].end_wait()
}
