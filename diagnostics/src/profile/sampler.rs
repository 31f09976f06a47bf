//! Which calls of a region are timed on the device.
//!
//! Timing a call costs about as much as a small region does. So a region's first calls are all
//! timed, and later ones at random, about once for each [`PERIOD`] that the region takes. A fixed
//! stride could fall in step with the program's own loops.

use std::time::Duration;

const FIRST_CALLS: u64 = 32;
const PERIOD: Duration = Duration::from_millis(1);
const LONGEST_MEAN_GAP: u128 = 128;

#[derive(Default)]
pub struct Sampler {
    /// The calls since the last timed one, and how many of them there are to be.
    passed: u32,
    gap: u32,
}

impl Sampler {
    /// How many calls the next one stands for; 0 if it is not to be timed. `calls` and `spent`
    /// are the region's totals so far.
    pub fn weigh(
        &mut self,
        calls: u64,
        spent: impl FnOnce() -> Duration,
        random: &mut fastrand::Rng,
    ) -> u32 {
        self.passed += 1;
        if self.passed < self.gap {
            return 0;
        }
        if calls + 1 >= FIRST_CALLS {
            let mean_gap = PERIOD.as_nanos() * u128::from(calls) / spent().as_nanos().max(1);
            self.gap = random.u32(1..2 * mean_gap.clamp(1, LONGEST_MEAN_GAP) as u32);
        }
        std::mem::take(&mut self.passed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn weights(each: Duration, calls: u32) -> Vec<u32> {
        let (mut sampler, mut random) = (Sampler::default(), fastrand::Rng::with_seed(1));
        (0..calls).map(|call| sampler.weigh(call.into(), || each * call, &mut random)).collect()
    }

    #[test]
    fn first_calls_and_long_calls_are_all_timed() {
        assert_eq!(weights(Duration::from_nanos(1), 32), [1; 32]);
        assert_eq!(weights(PERIOD, 1000), [1; 1000]);
    }

    #[test]
    fn few_short_calls_stand_for_all_whatever_their_phase() {
        let weights = weights(PERIOD / 100, 1_000_000);
        assert!(weights.iter().filter(|&&weight| weight != 0).count() < 11_000);
        for phase in 0..4 {
            let covered: u32 = weights.iter().skip(phase).step_by(4).sum();
            assert!(covered.abs_diff(250_000) < 20_000, "{covered} in phase {phase}");
        }
    }
}
