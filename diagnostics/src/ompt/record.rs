//! Trace records as `omp-tools.h` lays them out, and the clock that they are stamped by.

use std::sync::LazyLock;
use std::time::Instant;

use super::tool::{DataOperation, Endpoint};

/// Device time is in nanoseconds from this, on every device.
static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

/// `ompt_device_time_t`, which is never 0, as that stands for none.
pub(super) fn device_time(time: Instant) -> u64 {
    time.saturating_duration_since(*ORIGIN).as_nanos() as u64 + 1
}

pub(super) fn now() -> u64 {
    device_time(Instant::now())
}

/// `ompt_record_ompt_t`.
#[repr(C)]
pub(super) struct Record {
    /// An `ompt_callbacks_t`.
    pub(super) kind: u32,
    pub(super) time: u64,
    pub(super) thread: u64,
    pub(super) target: u64,
    pub(super) details: Details,
}

#[repr(C)]
pub(super) union Details {
    pub(super) target: Target,
    pub(super) data: DataOp,
    pub(super) kernel: Kernel,
}

/// `ompt_record_target_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Target {
    pub(super) kind: i32,
    pub(super) endpoint: Endpoint,
    pub(super) device: i32,
    pub(super) task: u64,
    pub(super) target: u64,
    pub(super) code: usize,
}

/// An address, and the number of the device that it is on.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Place(pub(super) usize, pub(super) i32);

/// `ompt_record_target_data_op_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct DataOp {
    pub(super) id: u64,
    pub(super) kind: DataOperation,
    pub(super) from: Place,
    pub(super) to: Place,
    pub(super) bytes: usize,
    pub(super) end: u64,
    pub(super) code: usize,
}

/// `ompt_record_target_kernel_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Kernel {
    pub(super) id: u64,
    pub(super) requested_teams: u32,
    pub(super) granted_teams: u32,
    pub(super) end: u64,
}

/// What a record is about.
#[derive(Clone, Copy)]
pub(super) enum Event {
    Target(Target),
    Data(DataOp),
    Kernel(Kernel),
}

impl Event {
    /// The `ompt_callbacks_t` of each kind of event, and of its `_emi` form.
    pub(super) const KINDS: [[u32; 2]; 3] = [[8, 33], [9, 34], [10, 35]];

    /// Its kinds, and its details if it ends at `end`.
    pub(super) fn describe(self, end: u64) -> ([u32; 2], Details) {
        match self {
            Self::Target(target) => (Self::KINDS[0], Details { target }),
            Self::Data(data) => (Self::KINDS[1], Details { data: DataOp { end, ..data } }),
            Self::Kernel(it) => (Self::KINDS[2], Details { kernel: Kernel { end, ..it } }),
        }
    }
}
