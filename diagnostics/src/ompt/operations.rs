//! The callbacks about constructs, data operations and kernels.
//!
//! A tool that has both forms of a callback gets the `_emi` one. A transfer's two calls come as it
//! is queued, and it is complete when its construct ends.

use std::cell::Cell;
use std::collections::HashMap;
use std::ptr;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use oxload_core::Variable;
use oxload_core::base::sync::Mutex;
use oxload_core::device::activity::{Activity, Change, QueueId, Work};
use oxload_core::driver::Direction;
use oxload_core::mapping::Construct;

use super::caller::return_address;
use super::tool::{Data, DataOperation, Endpoint, Tool};

/// An address, and the number of the device that it is on.
type AddressOnDevice = (usize, i32);
/// A data operation's kind, source, destination and size.
type Operation = (DataOperation, AddressOnDevice, AddressOnDevice, usize);

/// The constructs in progress. Each is taken out while the tool is called for it.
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
    teams: u32,
    is_submitting: bool,
}

// SAFETY: the pointers are only handed to the tool, and their tasks outlive the construct.
unsafe impl Send for Scope {}

impl Scope {
    fn of_routine(tool: &'static Tool, device: i32) -> Self {
        Self {
            tool,
            device,
            code: return_address(),
            task: ptr::null_mut(),
            target_task: ptr::null_mut(),
            target: 0,
            operation: 0,
            teams: 0,
            is_submitting: false,
        }
    }

    fn of_construct(tool: &'static Tool, device: i32) -> Self {
        // SAFETY: both only read the calling thread's state.
        let [task, target_task] = [tool.task_data, tool.target_task_data]
            .map(|get| get.map_or(ptr::null_mut(), |get| unsafe { get() }));
        let id = if tool.target_emi.is_some() { 0 } else { fresh_id() };
        Self { task, target_task, target: id, ..Self::of_routine(tool, device) }
    }

    fn target(&mut self, construct: Construct, endpoint: Endpoint) {
        let Self { tool, device, code, task, target_task, .. } = *self;
        let kind = match construct {
            Construct::Target => 1,
            Construct::Enter => 2,
            Construct::Exit => 3,
            Construct::Update => 4,
        };
        // SAFETY: the arguments are OMPT's.
        unsafe {
            if let Some(call) = tool.target_emi {
                call(kind, endpoint, device, task, target_task, &raw mut self.target, code);
            } else if let Some(call) = tool.target {
                call(kind, endpoint, device, task, self.target, code);
            }
        }
    }

    fn data(&mut self, (kind, (from, source), (to, sink), bytes): Operation) {
        self.operation = 0;
        let Self { tool, code, target_task: task, .. } = *self;
        let (target, id) = (&raw mut self.target, &raw mut self.operation);
        // SAFETY: the arguments are OMPT's.
        unsafe {
            if let Some(call) = tool.data_op_emi {
                for endpoint in [Endpoint::Begin, Endpoint::End] {
                    call(endpoint, task, target, id, kind, from, source, to, sink, bytes, code);
                }
            } else if let Some(call) = tool.data_op {
                call(*target, fresh_id(), kind, from, source, to, sink, bytes, code);
            }
        }
    }

    fn submit(&mut self, endpoint: Endpoint) {
        self.is_submitting = endpoint == Endpoint::Begin;
        if self.is_submitting {
            self.operation = 0;
        }
        let (target, operation) = (&raw mut self.target, &raw mut self.operation);
        // SAFETY: the arguments are OMPT's.
        unsafe {
            match (self.tool.submit_emi, self.tool.submit) {
                (Some(call), _) => call(endpoint, target, operation, self.teams),
                (_, Some(call)) if self.is_submitting => call(*target, fresh_id(), self.teams),
                _ => {}
            }
        }
    }

    fn notify(&mut self, activity: &Activity<'_>) {
        match *activity {
            Activity::Began { construct, .. } => self.target(construct, Endpoint::Begin),
            Activity::Ended { construct, .. } => self.target(construct, Endpoint::End),
            Activity::Launch { teams, .. } => self.teams = teams,
            Activity::Queueing { work: Work::Kernel, .. } => self.submit(Endpoint::Begin),
            Activity::Queued { .. } if self.is_submitting => self.submit(Endpoint::End),
            _ => {
                if let Some(operation) = data_operation(activity, self.tool.host, self.device) {
                    self.data(operation);
                }
            }
        }
    }
}

/// The data operation that an activity is to a tool, given the numbers of the host and the device.
fn data_operation(activity: &Activity<'_>, cpu: i32, device: i32) -> Option<Operation> {
    use DataOperation::*;
    let to_device = |kind, host: Variable, to| (kind, (host.begin, cpu), (to, device), host.bytes);
    let delete = |address| (Delete, (address, device), (0, -1), 0);
    Some(match *activity {
        Activity::Mapping(mapping) => match mapping.change {
            Change::Created => to_device(Allocate, mapping.host, mapping.address),
            Change::Removed => delete(mapping.address),
            Change::Found => return None,
        },
        Activity::Allocated { address, bytes } => (Allocate, (0, cpu), (address, device), bytes),
        Activity::Freed { address } => delete(address),
        Activity::Associated { host, address } => to_device(Associate, host, address),
        Activity::Disassociated { host, address } => to_device(Disassociate, host, address),
        Activity::Transfer { direction, host, address, .. } => match direction {
            Direction::Up => to_device(TransferToDevice, host, address),
            _ => (TransferFromDevice, (address, device), (host.begin, cpu), host.bytes),
        },
        // OpenMP 5 has no kind for a copy between devices, and LLVM uses this one.
        Activity::Exchange { target, span } => {
            (TransferFromDevice, (span.from, device), (span.to, target as i32), span.bytes)
        }
        _ => return None,
    })
}

pub(super) fn notify(tool: &'static Tool, device: i32, activity: &Activity<'_>) {
    let queue = match *activity {
        Activity::Began { queue, .. }
        | Activity::Ended { queue, .. }
        | Activity::Resumed { queue }
        | Activity::Transfer { queue, .. }
        | Activity::Queueing { queue, .. }
        | Activity::Queued { queue, .. } => Some(queue),
        Activity::Mapping(_) | Activity::Launch { .. } => CURRENT.get(),
        _ => None,
    };
    let scope = match activity {
        Activity::Began { .. } => Some(Box::new(Scope::of_construct(tool, device))),
        _ => queue.and_then(|queue| SCOPES.lock().remove(&queue)),
    };
    if let Some((queue, mut scope)) = queue.zip(scope) {
        scope.notify(activity);
        CURRENT.set(Some(queue).filter(|_| !matches!(activity, Activity::Ended { .. })));
        if CURRENT.get().is_some() {
            SCOPES.lock().insert(queue, scope);
        }
    } else if !matches!(activity, Activity::Mapping(_))
        && let Some(operation) = data_operation(activity, tool.host, device)
    {
        Scope::of_routine(tool, device).data(operation);
    }
}
