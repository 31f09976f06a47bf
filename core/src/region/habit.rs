//! Learns which regions are faster without copies. This is arithmetic on their times.
//!
//! Nothing says how hard a kernel works on its data, so each region keeps an account. Runs with
//! copies pay in a little, until a trial is affordable. Runs without pay in what they save, or are
//! charged what they lose. So trials that fail cost a bounded share of the region's time.
//!
//! The account speaks only for runs like those that made it, so novel [`Inputs`] get copies.

use core::hash::{BuildHasher, Hash};
use core::ops::{Index, IndexMut};
use core::time::Duration;

use rustc_hash::FxBuildHasher;

use super::inputs::Inputs;

/// A region that takes longer than this has little to gain from the window, and much to lose.
const SHORT_REGION: Duration = Duration::from_micros(200);
/// A run with copies pays in its time divided by this.
const LEVY: i32 = 32;
/// The balance at which a trial starts, in nanoseconds like the rest.
const STAKE: i32 = 32_000;
/// Savings are kept up to this, so that a region outlasts the times when its thread is preempted.
const RESERVE: i32 = 4_000_000;
/// What a trial lost, its stake included, is repaid this many times over before the next.
const PENALTY: i32 = 8;
/// One run in this many has copies anyway, as the time to beat may have changed.
const RECHECK: u8 = 64;

/// The habits that are remembered. Regions that share a place take it from each other.
const PLACES: usize = 64;

/// How a region's small maps reach its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Route {
    Copies,
    ZeroCopy,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Habit {
    tag: u32,
    /// The recent time of a run with copies; 0 before the first.
    to_beat: i32,
    balance: i32,
    runs: u8,
    favours_zero_copy: bool,
    /// What its short runs with copies were given.
    familiar: Inputs,
}

impl Habit {
    /// The route for the next run.
    pub(super) fn route(&self, inputs: &Inputs) -> Route {
        let is_recheck = self.runs.is_multiple_of(RECHECK) || !self.familiar.covers(inputs);
        if self.favours_zero_copy && !is_recheck { Route::ZeroCopy } else { Route::Copies }
    }

    pub(super) fn record(&mut self, route: Route, inputs: &Inputs, time: Duration) {
        let nanoseconds = time.as_nanos().try_into().unwrap_or(i32::MAX);
        self.runs = self.runs.wrapping_add(1);
        match route {
            Route::ZeroCopy => self.deposit(self.to_beat - nanoseconds),
            Route::Copies if time > SHORT_REGION => {
                (self.balance, self.favours_zero_copy) = (self.balance.min(0), false);
            }
            Route::Copies => {
                self.familiar.include(inputs);
                let earlier = if self.to_beat == 0 { nanoseconds } else { self.to_beat };
                self.to_beat = earlier + (nanoseconds - earlier) / 4;
                self.deposit(nanoseconds / LEVY);
            }
        }
    }

    /// Puts off the next trial, as other threads want the region's mappings, and would wait for them.
    pub(super) fn give_way(&mut self) {
        (self.balance, self.favours_zero_copy) = (self.balance.min(-STAKE * PENALTY), false);
    }

    fn deposit(&mut self, amount: i32) {
        self.balance = self.balance.saturating_add(amount).min(RESERVE);
        if self.favours_zero_copy && self.balance < 0 {
            self.balance = self.balance.saturating_sub(STAKE).saturating_mul(PENALTY);
            self.favours_zero_copy = false;
        }
        self.favours_zero_copy |= self.balance >= STAKE;
    }
}

pub(super) struct Habits([Habit; PLACES]);

impl Habits {
    pub(super) fn new() -> Self {
        Self([Habit::default(); PLACES])
    }

    /// The index of the habit of `region`, which is new if that was not remembered.
    pub(super) fn find(&mut self, region: impl Hash) -> usize {
        let hash = FxBuildHasher.hash_one(region);
        let (index, tag) = (hash as usize % PLACES, (hash >> 32) as u32);
        if self.0[index].tag != tag {
            self.0[index] = Habit { tag, ..Habit::default() };
        }
        index
    }
}

impl Index<usize> for Habits {
    type Output = Habit;

    fn index(&self, index: usize) -> &Habit {
        &self.0[index]
    }
}

impl IndexMut<usize> for Habits {
    fn index_mut(&mut self, index: usize) -> &mut Habit {
        &mut self.0[index]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mean microseconds of `runs` runs, where each route takes the given number.
    fn mean(habit: &mut Habit, runs: u32, with_copies: u64, without: u64) -> f64 {
        let run = |_| {
            let route = habit.route(&Inputs::default());
            let took = if route == Route::Copies { with_copies } else { without };
            habit.record(route, &Inputs::default(), Duration::from_micros(took));
            took as f64
        };
        (0..runs).map(run).sum::<f64>() / f64::from(runs)
    }

    #[test]
    fn a_light_region_goes_without_copies_and_outlasts_a_preemption() {
        let mut habit = Habit::default();
        assert_eq!(mean(&mut habit, 60, 15, 10), 15.0);
        assert!(mean(&mut habit, 1000, 15, 10) < 10.2);
        habit.record(Route::ZeroCopy, &Inputs::default(), Duration::from_millis(3));
        assert!(mean(&mut habit, 100, 15, 10) < 10.2);
    }

    #[test]
    fn failed_trials_cost_under_one_percent() {
        for without in [45, 50, 200, 2000, 7000, 30_000] {
            assert!(mean(&mut Habit::default(), 100_000, 44, without) < 44.0 * 1.01);
        }
    }

    #[test]
    fn a_long_region_is_never_tried() {
        assert_eq!(mean(&mut Habit::default(), 100_000, 300, 30_000), 300.0);
    }

    #[test]
    fn a_region_that_changes_is_judged_again() {
        let mut habit = Habit::default();
        assert!(mean(&mut habit, 5000, 100, 90) < 91.0);
        mean(&mut habit, 1000, 15, 90);
        assert!(mean(&mut habit, 100_000, 15, 90) < 15.0 * 1.01);
    }
}
