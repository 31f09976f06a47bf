//! When to poll, and when to sleep, while a GPU works.
//!
//! Spinning ends a wait on time, but takes a core; a nap gives the core back, but can end 0.1 ms
//! late. Work usually takes as long as it did before, so such a wait naps until just before its end,
//! and then spins. No nap is more than a small part of the time waited, so a wrong guess costs little.
//!
//! A thread that spins beside another on one core loses that core for whole time slices. Once that has
//! happened, even short waits nap for a while, so that the scheduler has no cause to do it again.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};
use core::time::Duration;

use spin::RelaxStrategy;

use crate::Result;
use crate::base::sync::{BRIEFEST_NAP, Backoff, Yield, is_core_shared, nap, note_absence, now};

/// A shorter wait is neither predicted nor remembered.
const SHORTEST: Duration = Duration::from_micros(100);
/// More than a nap overruns by.
const MARGIN: Duration = Duration::from_micros(150);

/// About how much a nap usually overruns by.
const OVERRUN: Duration = Duration::from_micros(60);
/// After a longer nap the core is cold, and the next region takes 18 µs more.
const LIGHT_NAP: Duration = Duration::from_micros(80);
/// For work of this length that no longer matters, and fewer naps take less of the core.
const LONG_WORK: Duration = Duration::from_millis(10);

/// By a work's signature: its top 16 bits, and its last two times in microseconds, in 24 bits each.
static HISTORY: [AtomicU64; 256] = [const { AtomicU64::new(0) }; 256];
const TIME: u64 = (1 << 24) - 1;
/// How many threads are in a wait that has outlasted its first spin.
static WAITERS: AtomicUsize = AtomicUsize::new(0);

/// Waits until `has_arrived` or `is_done` says so. Only the second, which asks the driver, can
/// report a fault; if the first is given, that is polled more often. Equal work has an equal
/// `signature`, and unknown work 0.
#[inline]
pub(crate) fn wait_until(
    signature: u64,
    has_arrived: Option<impl Fn() -> bool>,
    is_done: impl Fn() -> Result<bool>,
) -> Result<()> {
    let has_ended = || has_arrived.as_ref().map_or_else(&is_done, |has_arrived| Ok(has_arrived()));
    if has_ended()? {
        return Ok(());
    }
    let clock = Backoff::start();
    while clock.is_spinning() {
        #[cfg(test)]
        crate::schedules::switch();
        if has_ended()? {
            return Ok(());
        }
    }
    WAITERS.fetch_add(1, Relaxed);
    let result = wait_long(signature, clock, has_arrived.as_ref().map(|it| it as _), &is_done);
    WAITERS.fetch_sub(1, Relaxed);
    result
}

fn wait_long(
    signature: u64,
    clock: Backoff,
    has_arrived: Option<&dyn Fn() -> bool>,
    is_done: &dyn Fn() -> Result<bool>,
) -> Result<()> {
    let history = &HISTORY[signature as usize % HISTORY.len()];
    let known = Some(history.load(Relaxed))
        .filter(|known| signature != 0 && known >> 48 == signature >> 48);
    let times = known.map(|known| [known & TIME, known >> 24 & TIME]);
    let expected = times.and_then(expected_end);
    let gives_way_until = times.filter(|_| is_core_shared(now())).map(last_brief_nap);
    let (mut next_query, mut last_poll) = (Duration::ZERO, Some(Duration::ZERO));
    let time_poll = |last_poll: Option<Duration>| {
        let waited = clock.waited();
        last_poll.inspect(|&last_poll| note_absence(waited - last_poll));
        waited
    };
    while !has_arrived.is_some_and(|has_arrived| has_arrived()) {
        #[cfg(test)]
        crate::schedules::switch();
        let waited = time_poll(last_poll);
        if has_arrived.is_none() || waited >= next_query {
            next_query = waited + waited / 8;
            if is_done()? {
                break;
            }
        }
        let length = nap_length(waited, expected.as_ref())
            .or((Some(waited) < gives_way_until).then_some(BRIEFEST_NAP));
        last_poll = length.is_none().then_some(waited);
        match length {
            Some(length) => nap(length),
            // Another waiter may need this core to submit its next work.
            None if WAITERS.load(Relaxed) > 1 => Yield::relax(),
            None => {}
        }
    }
    let waited = time_poll(last_poll);
    if signature != 0 && (waited >= SHORTEST || known.is_some()) {
        let (last, time) = (known.unwrap_or(0) & TIME, (waited.as_micros() as u64).min(TIME));
        history.store(signature >> 48 << 48 | last << 24 | time, Relaxed);
    }
    Ok(())
}

/// When work is expected to end, if its last two times agree.
fn expected_end([first, second]: [u64; 2]) -> Option<Range<Duration>> {
    let [short, long] = [first.min(second), first.max(second)].map(Duration::from_micros);
    let earliest = (short - short / 32).checked_sub(MARGIN)?;
    (long - short <= short / 16).then(|| earliest..long + long / 32 + MARGIN)
}

/// The latest start of a brief nap that ends before the work does, by its last two times.
fn last_brief_nap([first, second]: [u64; 2]) -> Duration {
    Duration::from_micros(first.min(second)).saturating_sub(OVERRUN)
}

/// How long to sleep before the next poll, or `None` to spin.
fn nap_length(waited: Duration, expected: Option<&Range<Duration>>) -> Option<Duration> {
    match expected {
        Some(end) if end.contains(&waited) => None,
        Some(end) if (SHORTEST..end.start).contains(&waited) => {
            let longest = if end.start < LONG_WORK { LIGHT_NAP } else { Duration::MAX };
            Some((waited / 8).min(end.start - waited).min(longest))
        }
        _ => (waited >= Backoff::AWAKE).then(|| waited / 64),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How late a wait for work of `length` ends and how long it spins, if each nap overruns by 0.1 ms.
    fn simulate(length: u64, earlier: [u64; 2]) -> (u64, u64) {
        let (expected, mut waited, mut spun) = (expected_end(earlier), 0, 0);
        while waited < length {
            let nap = nap_length(Duration::from_micros(waited), expected.as_ref());
            waited += nap.map_or(1, |nap| nap.as_micros() as u64 + 100);
            spun += u64::from(nap.is_none());
        }
        (waited - length, spun)
    }

    #[test]
    fn repeated_work_ends_on_time_and_takes_under_a_fifth_of_a_core() {
        for length in [2_000, 3_000, 10_000, 100_000] {
            let (late, spun) = simulate(length, [length + length / 100, length]);
            assert!(late == 0 && spun < length / 5, "{length}: {late}, {spun}");
        }
    }

    #[test]
    fn only_long_work_lets_the_core_go_cold() {
        let longest_nap = |length| {
            let expected = expected_end([length; 2]);
            let nap = |waited| nap_length(Duration::from_micros(waited), expected.as_ref());
            (0..length).filter_map(nap).max()
        };
        assert_eq!([longest_nap(3_000), longest_nap(10_000)], [Some(LIGHT_NAP); 2]);
        assert!(longest_nap(20_000) > Some(Duration::from_millis(1)));
    }

    #[test]
    fn a_wrong_guess_costs_little() {
        for length in [50, 300, 1_000, 7_000, 50_000] {
            for earlier in [[0, 0], [400, 400], [20_000, 20_000], [900, 30_000]] {
                assert!(simulate(length, earlier).0 <= length / 8 + 100, "{length}, {earlier:?}");
            }
        }
    }
}
