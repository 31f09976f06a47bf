//! The shapes that a region's kernel is launched in, and how well they suit the GPU.

use oxload_core::driver::{Geometry, Properties};
use oxload_core::image::{ExecMode, KernelInfo, Occupancy, Resources};
use oxload_core::kernel::{self, Fit, Kernel, Limits, Request};

/// A `num_teams` clause is remarked on if it is this many times what the runtime would choose, or
/// that small a part of it. Fewer teams than fill the GPU often keep its memory busy all the same.
const TOO_MANY: u32 = 4;
const TOO_FEW: u32 = 8;

/// One launch, as the core describes it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Launch {
    pub mode: ExecMode,
    pub geometry: Geometry,
    /// What `num_teams` asked for, or 0.
    pub teams: u32,
    pub trip_count: u64,
}

/// What is made of a launch.
#[derive(Clone, Copy)]
pub struct Shape {
    pub mode: ExecMode,
    pub teams: u64,
    pub threads: u32,
    /// Only a cubin records them.
    pub resources: Option<Resources>,
    /// The share of the GPU's warps that the launch fills at once, from 0 to 1.
    pub occupancy: Option<f64>,
    pub has_reduction: bool,
    /// How many teams the loop would get without its `num_teams`, if that is far from what it asks.
    pub suited_teams: Option<u32>,
}

impl Shape {
    pub fn new(
        device: &Properties,
        kernel: &Kernel,
        resources: Option<Resources>,
        launch: Launch,
    ) -> Self {
        let Launch { mode, geometry, trip_count, .. } = launch;
        let teams = geometry.blocks.into_iter().map(u64::from).product();
        let threads = geometry.threads.into_iter().product();
        let has_reduction = kernel.info(true).reduction_bytes != 0 || kernel.shares_reduction();
        let resident = resources
            .zip(device.sm)
            .and_then(|(it, sm)| it.occupancy(sm, threads, geometry.shared_bytes));
        let resident = resident.filter(|it| it.blocks != 0);
        let filled = |it: Occupancy| {
            it.fraction * (teams as f64 / f64::from(it.blocks * device.multiprocessors)).min(1.0)
        };
        let suited = |resident: Occupancy| {
            let fit = Fit {
                device,
                info: KernelInfo::new(mode),
                max_threads: threads,
                resident_threads: resident.blocks * threads,
                may_reduce: has_reduction,
                has_fixed_share: true,
            };
            let request = Request { threads: [threads, 0, 0], trip_count, ..Request::default() };
            kernel::shape(&fit, &Limits::default(), &request).blocks[0]
        };
        let asked = geometry.blocks[0];
        // Teams that share no loop may each have a task of their own, so their number is not free.
        let suited_teams = resident.filter(|_| launch.teams != 0 && trip_count != 0).map(suited);
        let suited_teams =
            suited_teams.filter(|&it| asked / TOO_MANY >= it || it / TOO_FEW >= asked);
        Self {
            mode,
            teams,
            threads,
            resources,
            occupancy: resident.map(filled),
            has_reduction,
            suited_teams,
        }
    }
}

/// All of a region's launches.
#[derive(Clone, Copy)]
pub struct Launches {
    pub fewest_teams: u64,
    /// The one with the most teams.
    pub largest: Shape,
    /// How many had [`Shape::suited_teams`], and the largest of those.
    pub unsuited: u64,
    pub largest_unsuited: Option<Shape>,
}

impl Launches {
    pub fn of(shape: Shape) -> Self {
        let largest_unsuited = shape.suited_teams.map(|_| shape);
        let unsuited = largest_unsuited.is_some().into();
        Self { fewest_teams: shape.teams, largest: shape, unsuited, largest_unsuited }
    }

    pub fn merge(&mut self, other: &Self) {
        let teams = |shape: Option<Shape>| shape.map(|shape| shape.teams);
        self.fewest_teams = self.fewest_teams.min(other.fewest_teams);
        self.unsuited += other.unsuited;
        if other.largest.teams > self.largest.teams {
            self.largest = other.largest;
        }
        if teams(other.largest_unsuited) > teams(self.largest_unsuited) {
            self.largest_unsuited = other.largest_unsuited;
        }
    }
}
