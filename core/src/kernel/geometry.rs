//! How many blocks and threads a region gets.
//!
//! This is a pure function of the kernel, its clauses and the device, so a reduction adds its
//! terms in the same order in every run.

use crate::driver::{Geometry, Properties};
use crate::image::{ExecMode, KernelInfo};

const USUAL_THREADS: u32 = 128;
/// No GPU holds more on one multiprocessor, however small they are.
const MOST_RESIDENT_BLOCKS: u32 = 32;
/// A long loop gets several waves of blocks, to balance the load among multiprocessors, as long as
/// each thread keeps this many iterations to amortise its start-up.
const ITERATIONS_PER_THREAD: u64 = 4;
const MOST_WAVES: u64 = 32;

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
    /// The smallest block size to which a short loop's teams are reduced. Zero means one warp.
    pub short_loop_threads: u32,
    /// Whether a long loop gets a thread for each of its iterations.
    pub covers_loops: bool,
}

/// The properties of a kernel and a device that decide the geometry.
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
    /// Whether it has, or may have, a teams reduction, whose cost grows with the number of teams.
    pub may_reduce: bool,
    /// Whether each team's share of a loop is a compile-time constant, whatever the block size.
    pub has_fixed_share: bool,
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

    /// The block size when no clause gives one.
    pub fn usual_threads(&self, limits: &Limits) -> u32 {
        self.cap_threads(limits, USUAL_THREADS.max(self.info.min_threads))
    }

    /// Whether to spread a short loop, whose body may be heavy, over smaller teams on more
    /// multiprocessors. With a fixed share per team, smaller teams would only be slower.
    fn spreads(&self, limits: &Limits, request: &Request) -> bool {
        let is_share_fixed = self.has_fixed_share && limits.short_loop_threads == 0;
        request.teams[0] == 0 && request.trip_count > 0 && !is_share_fixed
    }

    fn threads(&self, limits: &Limits, request: &Request) -> u32 {
        match (request.threads[0], self.info.mode) {
            (0, ExecMode::Spmd) if self.spreads(limits, request) => {
                let share = request.trip_count.div_ceil(self.device.multiprocessors.into());
                let share = share.min(self.device.max_threads.into()) as u32;
                let fewest = Some(limits.short_loop_threads).filter(|&fewest| fewest >= share);
                let warps = share.next_multiple_of(self.device.warp_size);
                self.usual_threads(limits).min(fewest.unwrap_or(warps))
            }
            (0, _) => self.usual_threads(limits),
            (asked, ExecMode::Generic) => {
                self.cap_threads(limits, asked.saturating_add(self.device.warp_size))
            }
            (asked, _) => self.cap_threads(limits, asked),
        }
    }

    /// As many blocks as run at once. A partial last wave would leave most of the GPU idle.
    fn wave(&self, threads: u32) -> u64 {
        let each = (self.resident_threads / threads).clamp(1, MOST_RESIDENT_BLOCKS);
        u64::from(each * self.device.multiprocessors)
    }

    fn teams(&self, limits: &Limits, request: &Request, threads: u32) -> u64 {
        let (iterations, wave) = (request.trip_count, self.wave(threads));
        let covering = iterations.div_ceil(threads.into());
        match (request.teams[0], self.info.mode) {
            (_, ExecMode::SpmdNoLoop) if iterations > 0 => covering,
            (0, _) if iterations == 0 => wave,
            (0, ExecMode::Spmd) if limits.covers_loops => covering,
            (0, _) if limits.covers_loops => iterations,
            (0, ExecMode::Spmd) => {
                let most_waves = if self.may_reduce { 1 } else { MOST_WAVES };
                covering.min(wave * (covering / wave / ITERATIONS_PER_THREAD).clamp(1, most_waves))
            }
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
    let mut blocks = fit.teams(limits, request, threads).min(fit.device.max_blocks.into()) as u32;
    if fit.info.mode != ExecMode::SpmdNoLoop {
        blocks = at_most(blocks, limits.max_teams);
    }
    Geometry { shared_bytes, ..Geometry::linear(blocks, threads) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const H100: Properties = Properties {
        sm: Some(90),
        memory: 80 << 30,
        reaches_host_memory: false,
        needs_synchronization: false,
        multiprocessors: 132,
        threads_per_multiprocessor: 2048,
        max_blocks: i32::MAX as u32,
        max_threads: 1024,
        max_shared_bytes: 227 << 10,
        warp_size: 32,
    };

    /// Blocks and threads for a kernel that can have 512 threads, and fills the GPU.
    fn launch(
        mode: ExecMode,
        may_reduce: bool,
        [teams, threads]: [u32; 2],
        trip_count: u64,
    ) -> [u32; 2] {
        let info = KernelInfo::new(mode);
        let fit = Fit {
            device: &H100,
            info,
            max_threads: 512,
            resident_threads: 2048,
            may_reduce,
            has_fixed_share: false,
        };
        let request = Request {
            teams: [teams, 0, 0],
            threads: [threads, 0, 0],
            trip_count,
            ..Request::default()
        };
        let geometry = shape(&fit, &Limits::default(), &request);
        [geometry.blocks[0], geometry.threads[0]]
    }

    #[test]
    fn clauses_are_kept_within_the_kernel_s_limit() {
        assert_eq!(launch(ExecMode::Spmd, false, [7, 64], 1 << 20), [7, 64]);
        assert_eq!(launch(ExecMode::Generic, false, [7, 64], 0), [7, 96]);
        assert_eq!(launch(ExecMode::Generic, false, [7, u32::MAX], 0), [7, 512]);
    }

    #[test]
    fn a_short_loop_keeps_the_team_size_that_it_was_compiled_for() {
        let info = KernelInfo { max_threads: 128, ..KernelInfo::new(ExecMode::Spmd) };
        let fit = Fit {
            device: &H100,
            info,
            max_threads: 128,
            resident_threads: 2048,
            may_reduce: false,
            has_fixed_share: true,
        };
        let request = Request { trip_count: 4096, ..Request::default() };
        assert_eq!(shape(&fit, &Limits::default(), &request), Geometry::linear(32, 128));
    }

    #[test]
    fn a_loop_gets_whole_waves_or_is_covered() {
        let spmd = |may_reduce, trip_count| launch(ExecMode::Spmd, may_reduce, [0, 0], trip_count);
        assert_eq!(spmd(false, 4096), [128, 32]);
        assert_eq!(spmd(true, 65536), [512, 128]);
        assert_eq!(spmd(false, 1 << 20), [2112, 128]);
        assert_eq!(spmd(false, u64::MAX), [32 * 2112, 128]);
        assert_eq!(spmd(true, u64::MAX), [2112, 128]);
        assert_eq!(launch(ExecMode::SpmdNoLoop, false, [0, 0], 1 << 30), [1 << 23, 128]);
    }
}
