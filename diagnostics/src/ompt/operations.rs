//! The callbacks about constructs, data operations and kernels.
//!
//! A tool that has both forms of a callback gets the `_emi` one. An upload's two calls come as it
//! is queued. A download ends only once its data has arrived, as tools may read that.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use oxload_core::Variable;
use oxload_core::base::sync::Mutex;
use oxload_core::device::Device;
use oxload_core::device::activity::{Activity, Change, QueueId, Work};
use oxload_core::driver::Direction;
use oxload_core::mapping::Construct;

use super::caller::return_address;
use super::record::{self, DataOp, Event, Place};
use super::recording::Recording;
use super::tool::{Data, DataOperation, Endpoint, Tool};
use super::tracer::Tracer;

/// A data operation's kind, source, destination and size.
type Operation = (DataOperation, Place, Place, usize);

/// The constructs and copying routines in progress. Each is taken out while the tool is called for it.
static SCOPES: LazyLock<Mutex<HashMap<QueueId, Box<Scope>>>> = LazyLock::new(Mutex::default);

thread_local! {
    /// The construct that this thread last worked on, for the activities that name no queue.
    static CURRENT: Cell<Option<QueueId>> = const { Cell::new(None) };
}

fn fresh_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

/// One construct, or one call of a routine, as the tool sees it.
struct Scope {
    tool: &'static Tool,
    device: i32,
    /// `codeptr_ra`.
    code: usize,
    task: Data,
    target_task: Data,
    /// The tool's `ompt_data_t` for the construct, and for the operation in progress.
    target: u64,
    operation: u64,
    /// The construct's `ompt_target_t`.
    kind: i32,
    /// The teams that were asked for, and those that the kernel got.
    teams: [u32; 2],
    is_submitting: bool,
    /// The downloads that have not ended, of which the first has begun.
    downloads: Vec<Operation>,
    recording: Option<Recording>,
}

// SAFETY: the pointers are only handed to the tool, and their tasks outlive the construct.
unsafe impl Send for Scope {}

impl Scope {
    fn of_routine(tool: &'static Tool, tracer: &'static Tracer) -> Self {
        Self {
            tool,
            device: tracer.number as i32,
            code: return_address(),
            task: ptr::null_mut(),
            target_task: ptr::null_mut(),
            target: 0,
            operation: 0,
            kind: 0,
            teams: [0; 2],
            is_submitting: false,
            downloads: Vec::new(),
            recording: Recording::begin(tracer),
        }
    }

    fn begin_construct(&mut self, construct: Construct, is_nowait: bool) {
        const NOWAIT: i32 = 8;
        let kind = match construct {
            Construct::Target => 1,
            Construct::Enter => 2,
            Construct::Exit => 3,
            Construct::Update => 4,
        };
        self.kind = if is_nowait { kind + NOWAIT } else { kind };
        // SAFETY: both only read the calling thread's state.
        [self.task, self.target_task] = [self.tool.task_data, self.tool.target_task_data]
            .map(|get| get.map_or(ptr::null_mut(), |get| unsafe { get() }));
        self.target = if self.tool.target_emi.is_some() { 0 } else { fresh_id() };
        self.call_target(Endpoint::Begin);
        self.record(self.target_event(Endpoint::Begin), None);
    }

    fn call_target(&mut self, endpoint: Endpoint) {
        let Self { tool, kind, device, code, task, target_task, .. } = *self;
        // SAFETY: the arguments are OMPT's.
        unsafe {
            if let Some(call) = tool.target_emi {
                call(kind, endpoint, device, task, target_task, &raw mut self.target, code);
            } else if let Some(call) = tool.target {
                call(kind, endpoint, device, task, self.target, code);
            }
        }
    }

    fn target_event(&self, endpoint: Endpoint) -> Event {
        let Self { kind, device, target, code, .. } = *self;
        // SAFETY: the task outlives the construct.
        let task = unsafe { self.task.as_ref() }.copied().unwrap_or(0);
        Event::Target(record::Target { kind, endpoint, device, task, target, code })
    }

    /// Operations never nest, so those behind a download in flight begin when that has ended.
    fn data(&mut self, operation: Operation, work: Option<Work>) {
        if work == Some(Work::Download) {
            if self.downloads.is_empty() {
                self.begin_data(operation, work);
            }
            self.downloads.push(operation);
        } else {
            // Only a deletion can follow a download, and it comes after the wait.
            self.end_downloads();
            self.begin_data(operation, work);
            self.call_data(operation, Endpoint::End);
        }
    }

    fn end_downloads(&mut self) {
        for (index, download) in mem::take(&mut self.downloads).into_iter().enumerate() {
            if index != 0 {
                self.begin_data(download, Some(Work::Download));
            }
            self.call_data(download, Endpoint::End);
        }
    }

    fn begin_data(&mut self, operation @ (kind, from, to, bytes): Operation, work: Option<Work>) {
        self.operation = if self.tool.data_op_emi.is_some() { 0 } else { fresh_id() };
        self.call_data(operation, Endpoint::Begin);
        let event = DataOp { id: self.operation, kind, from, to, bytes, end: 0, code: self.code };
        self.record(Event::Data(event), work.map(|work| (work, bytes)));
    }

    fn call_data(&mut self, (kind, from, to, bytes): Operation, endpoint: Endpoint) {
        let Self { tool, code, target_task: task, .. } = *self;
        let (target, id) = (&raw mut self.target, &raw mut self.operation);
        // SAFETY: the arguments are OMPT's.
        unsafe {
            if let Some(call) = tool.data_op_emi {
                call(endpoint, task, target, id, kind, from.0, from.1, to.0, to.1, bytes, code);
            } else if let (Some(call), Endpoint::Begin) = (tool.data_op, endpoint) {
                call(*target, *id, kind, from.0, from.1, to.0, to.1, bytes, code);
            }
        }
    }

    fn submit(&mut self, endpoint: Endpoint) {
        self.is_submitting = endpoint == Endpoint::Begin;
        if self.is_submitting {
            self.operation = if self.tool.submit_emi.is_some() { 0 } else { fresh_id() };
        }
        let (target, id) = (&raw mut self.target, &raw mut self.operation);
        let [requested_teams, granted_teams] = self.teams;
        // SAFETY: the arguments are OMPT's.
        unsafe {
            match (self.tool.submit_emi, self.tool.submit) {
                (Some(call), _) => call(endpoint, target, id, requested_teams),
                (_, Some(call)) if self.is_submitting => call(*target, *id, requested_teams),
                _ => {}
            }
        }
        if self.is_submitting {
            let event =
                record::Kernel { id: self.operation, requested_teams, granted_teams, end: 0 };
            self.record(Event::Kernel(event), Some((Work::Kernel, 1)));
        }
    }

    fn record(&mut self, event: Event, part: Option<(Work, usize)>) {
        self.recording.iter_mut().for_each(|recording| recording.add(event, part));
    }

    fn notify(&mut self, device: &Device, activity: &Activity<'_>) {
        match *activity {
            Activity::Began { construct, is_nowait, .. } => {
                self.begin_construct(construct, is_nowait);
            }
            Activity::Launch { teams, geometry, .. } => self.teams = [teams, geometry.blocks[0]],
            Activity::Queueing { stream, work, .. } => {
                if work == Work::Kernel {
                    self.submit(Endpoint::Begin);
                }
                self.recording.iter_mut().for_each(|it| it.start_work(device, stream, work));
            }
            Activity::Queued { stream, .. } => {
                self.recording.iter_mut().for_each(|it| it.stop_work(device, stream));
                if self.is_submitting {
                    self.submit(Endpoint::End);
                }
            }
            _ => {
                let work = match *activity {
                    Activity::Transfer { direction, .. } => {
                        Some(Work::copy(direction == Direction::Down))
                    }
                    _ => None,
                };
                if let Some(operation) = data_operation(activity, self.tool.host, self.device) {
                    self.data(operation, work);
                }
            }
        }
    }

    /// The records come first, so that a tool which flushes in its last callback gets them.
    fn end(&mut self, device: &Device) {
        self.end_downloads();
        let last = (self.kind != 0).then(|| self.target_event(Endpoint::End));
        self.recording.take().into_iter().for_each(|it| it.end(device, self.target, last));
        if last.is_some() {
            self.call_target(Endpoint::End);
        }
    }
}

/// The data operation that an activity is to a tool, given the numbers of the host and the device.
fn data_operation(activity: &Activity<'_>, cpu: i32, device: i32) -> Option<Operation> {
    use DataOperation::*;
    let to_device =
        |kind, host: Variable, to| (kind, Place(host.begin, cpu), Place(to, device), host.bytes);
    let delete = |address| (Delete, Place(address, device), Place(0, -1), 0);
    Some(match *activity {
        Activity::Mapping(mapping) => match mapping.change {
            Change::Created => to_device(Allocate, mapping.host, mapping.address),
            Change::Removed => delete(mapping.address),
            Change::Found => return None,
        },
        Activity::Allocated { address, bytes } => {
            (Allocate, Place(0, cpu), Place(address, device), bytes)
        }
        Activity::Freed { address } => delete(address),
        Activity::Associated { host, address } => to_device(Associate, host, address),
        Activity::Disassociated { host, address } => to_device(Disassociate, host, address),
        Activity::Transfer { direction, host, address, .. } => match direction {
            Direction::Up => to_device(TransferToDevice, host, address),
            _ => (TransferFromDevice, Place(address, device), Place(host.begin, cpu), host.bytes),
        },
        // OpenMP 5 has no kind for a copy between devices, and LLVM uses this one.
        Activity::Exchange { target, span } => (
            TransferFromDevice,
            Place(span.from, device),
            Place(span.to, target as i32),
            span.bytes,
        ),
        _ => return None,
    })
}

pub(super) fn notify(
    tool: &'static Tool,
    tracer: &'static Tracer,
    device: &Device,
    activity: &Activity<'_>,
) {
    let queue = match *activity {
        Activity::Began { queue, .. }
        | Activity::Ended { queue, .. }
        | Activity::Resumed { queue }
        | Activity::Returned { queue }
        | Activity::Transfer { queue, .. }
        | Activity::Queueing { queue, .. }
        | Activity::Queued { queue, .. } => Some(queue),
        Activity::Mapping(_) | Activity::Launch { .. } => CURRENT.get(),
        _ => None,
    };
    let mut scope = match (activity, queue.and_then(|queue| SCOPES.lock().remove(&queue))) {
        (Activity::Began { .. }, _) => Box::new(Scope::of_routine(tool, tracer)),
        (_, Some(scope)) => scope,
        (Activity::Mapping(_), None) => return,
        _ if data_operation(activity, 0, 0).is_none() => return,
        _ => Box::new(Scope::of_routine(tool, tracer)),
    };
    scope.notify(device, activity);
    match (activity, queue) {
        (Activity::Ended { .. } | Activity::Returned { .. }, _) => {
            CURRENT.set(None);
            scope.end(device);
        }
        (_, None) => scope.end(device),
        (_, Some(queue)) => {
            CURRENT.set(Some(queue).filter(|_| scope.kind != 0));
            SCOPES.lock().insert(queue, scope);
        }
    }
}
