//! Which launches are examined. It goes by counts and sizes, so each run examines the same ones.

use std::collections::{HashMap, HashSet};

use oxload_core::Text;

/// Each kernel may have this many bytes examined, beyond its first launches.
const ALLOWANCE: usize = 32 << 20;
/// And this many more on launches at which something has changed.
const ALLOWANCE_FOR_CHANGES: usize = 256 << 20;
/// An examination, and each block in it, take as long as this many bytes do.
const FIXED_COST: usize = 1 << 20;
const BLOCK_COST: usize = 128 << 10;
/// For how many launches of a kernel a sample of the host's data is compared before each.
const SAMPLED_LAUNCHES: u64 = 256;

#[derive(Default)]
pub struct Schedule(HashMap<Text, History>);

/// What is known of one kernel.
#[derive(Default)]
pub struct History {
    launches: u64,
    spent: usize,
    spent_on_changes: usize,
    last_cost: usize,
    /// A hash of each set of sections that it has been examined with.
    shapes: HashSet<u64>,
    /// Whether it could reach other blocks than its arguments, when it was last examined.
    pub follows_pointers: bool,
    /// How often its results have differed between runs on equal data.
    pub irreproducible: u32,
}

impl Schedule {
    pub fn of(&mut self, kernel: Text) -> &mut History {
        self.0.entry(kernel).or_default()
    }
}

impl History {
    pub fn is_sampled(&self) -> bool {
        self.launches < SAMPLED_LAUNCHES
    }

    /// Counts a launch, and returns whether to examine it: the first two, a cheap one, one with new
    /// sections or after the host has changed its data, and ever fewer of the others.
    pub fn next(&mut self, shape: u64, has_host_changed: bool) -> bool {
        self.launches += 1;
        let step = if self.last_cost < ALLOWANCE / 4 { 1 } else { 4 };
        let is_due = self.launches <= 2
            || self.spent + self.last_cost <= ALLOWANCE
            || self.launches.is_power_of_two() && self.launches.ilog2().is_multiple_of(2 * step);
        let is_changed = !is_due
            && self.spent_on_changes < ALLOWANCE_FOR_CHANGES
            && (has_host_changed || !self.shapes.contains(&shape));
        if is_changed {
            self.spent_on_changes += self.last_cost.max(ALLOWANCE_FOR_CHANGES / 32);
        }
        if is_due || is_changed {
            self.shapes.insert(shape);
        }
        is_due || is_changed
    }

    pub fn charge(&mut self, blocks: usize, bytes: usize) {
        self.last_cost = FIXED_COST + blocks * BLOCK_COST + bytes;
        self.spent += self.last_cost;
    }
}
