//! How many blocks and threads a region gets.
//!
//! This is a pure function of the kernel, its clauses and the device, so a reduction adds its
//! terms in the same order in every run.

use crate::backend::{Geometry, Properties};
use crate::image::{ExecMode, KernelInfo};

const USUAL_THREADS: u32 = 128;
/// The slots in a teams reduction's buffer. More teams than this have to wait for a slot.
const REDUCTION_SLOTS: u32 = 1024;
/// Each team of a reduction takes a turn at one counter, so it should have this much to add up.
const REDUCTION_ITERATIONS_PER_THREAD: u64 = 4;

/// What a construct's clauses ask for. Zero leaves a choice to the runtime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Request {
    /// `num_teams`. Only bare kernels use more than the first dimension.
    pub teams: [u32; 3],
    /// `thread_limit` or `num_threads`.
    pub threads: [u32; 3],
    /// The iterations of the region's loop.
    pub trip_count: u64,
    /// Dynamic shared memory per team, in bytes.
    pub shared_bytes: u32,
}

/// The user's bounds on every launch. Zero is no bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// The most teams.
    pub max_teams: u32,
    /// The most threads in a team.
    pub max_threads: u32,
    /// The least dynamic shared memory per team, in bytes.
    pub min_shared_bytes: u32,
}

/// How a kernel fits a device.
#[derive(Clone, Copy, Debug)]
pub struct Fit<'a> {
    /// The device.
    pub device: &'a Properties,
    /// What the compiler recorded.
    pub info: KernelInfo,
    /// The kernel's `MaxThreadsPerBlock`.
    pub max_threads: u32,
    /// How many of the kernel's threads one multiprocessor holds.
    pub resident_threads: u32,
}

fn at_most(value: u32, bound: u32) -> u32 {
    if bound == 0 { value } else { value.min(bound) }
}

impl Fit<'_> {
    fn cap_threads(&self, limits: &Limits, threads: u32) -> u32 {
        let bounds =
            [self.device.max_threads, limits.max_threads, self.max_threads, self.info.max_threads];
        bounds.into_iter().fold(threads, at_most)
    }

    /// The threads of a team for which no number was asked.
    pub fn usual_threads(&self, limits: &Limits) -> u32 {
        self.cap_threads(limits, USUAL_THREADS.max(self.info.min_threads))
    }

    fn threads(&self, limits: &Limits, request: &Request) -> u32 {
        match (request.threads[0], self.info.mode) {
            (0, _) => self.usual_threads(limits),
            (asked, ExecMode::Generic) => {
                self.cap_threads(limits, asked.saturating_add(self.device.warp_size))
            }
            (asked, _) => self.cap_threads(limits, asked),
        }
    }

    /// As many blocks as run at once. A partial second wave would leave most of the GPU idle.
    fn wave(&self, threads: u32) -> u32 {
        let mut each = (self.resident_threads / threads.max(USUAL_THREADS)).max(1);
        if self.info.reduction_bytes > 0 {
            each = each.min(REDUCTION_SLOTS / self.device.multiprocessors).max(1);
        }
        each * self.device.multiprocessors
    }

    fn teams(&self, request: &Request, threads: u32) -> u64 {
        let (iterations, wave) = (request.trip_count, u64::from(self.wave(threads)));
        let per_thread =
            if self.info.reduction_bytes > 0 { REDUCTION_ITERATIONS_PER_THREAD } else { 1 };
        match (request.teams[0], self.info.mode) {
            (_, ExecMode::SpmdNoLoop) if iterations > 0 => iterations.div_ceil(threads.into()),
            (0, _) if iterations == 0 => wave,
            (0, ExecMode::Spmd) => iterations.div_ceil(u64::from(threads) * per_thread).min(wave),
            (0, _) => iterations.min(wave),
            (asked, _) => asked.into(),
        }
    }
}

/// The geometry of one launch.
pub fn shape(fit: &Fit<'_>, limits: &Limits, request: &Request) -> Geometry {
    let shared_bytes = request.shared_bytes.max(limits.min_shared_bytes);
    if fit.info.mode == ExecMode::Bare {
        let [blocks, threads] =
            [request.teams, request.threads].map(|sizes| sizes.map(|size| size.max(1)));
        return Geometry { blocks, threads, shared_bytes };
    }
    let threads = fit.threads(limits, request);
    let mut blocks = fit.teams(request, threads).min(fit.device.max_blocks.into()) as u32;
    if fit.info.mode != ExecMode::SpmdNoLoop {
        blocks = at_most(blocks, limits.max_teams);
    }
    Geometry { shared_bytes, ..Geometry::linear(blocks, threads) }
}
