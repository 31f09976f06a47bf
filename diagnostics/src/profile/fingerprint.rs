//! Tells whether a copy carries what an earlier one did, at a small part of the cost of copying.
//!
//! Hashing a large array takes as long as sending it. So copies are matched by a sample of their
//! bytes, and a match is checked by a hash of the whole as often as a budget allows.

use std::hash::{BuildHasher, Hasher};
use std::time::Duration;

use foldhash::quality::FixedState;

/// A sample has a stretch of this many bytes for each span, within the bounds below.
const STRETCH: usize = 64;
const SPAN: usize = 32 << 10;
const FEWEST_STRETCHES: usize = 8;
const MOST_STRETCHES: usize = 256;

/// Bytes that may be hashed of content that is new, so that even its first repeat is certain.
const FIRST_SIGHT_BYTES: u64 = 16 << 20;
/// Bytes that may be hashed to check matches: some at once, and then under 1% of a core's worth.
const CHECKED_BYTES: u64 = 16 << 20;
const CHECKED_BYTES_PER_MICROSECOND: u64 = 50;

/// Whether the sample of so many bytes is all of them.
pub fn is_sampled_whole(bytes: usize) -> bool {
    bytes <= STRETCH * FEWEST_STRETCHES
}

/// A hash of the size, and of evenly spaced stretches from the first to the last.
pub fn sample(content: &[u8]) -> u64 {
    if is_sampled_whole(content.len()) {
        return whole(content);
    }
    let count = (content.len() / SPAN).clamp(FEWEST_STRETCHES, MOST_STRETCHES);
    let mut hasher = FixedState::with_seed(content.len() as u64).build_hasher();
    for index in 0..count {
        hasher.write(&content[(content.len() - STRETCH) * index / (count - 1)..][..STRETCH]);
    }
    hasher.finish()
}

fn whole(content: &[u8]) -> u64 {
    FixedState::default().hash_one(content)
}

/// How many bytes have been hashed whole.
#[derive(Default)]
pub struct Budget {
    at_first_sight: u64,
    in_checks: u64,
}

impl Budget {
    /// A hash of all of `content`, which has not been seen before, if that is affordable.
    pub fn hash_new(&mut self, content: &[u8]) -> Option<u64> {
        spend(&mut self.at_first_sight, FIRST_SIGHT_BYTES, content)
    }

    /// The same for content whose sample matches, when the run has lasted `elapsed`. With no
    /// earlier hash to compare with, it is worth making only if the next can be made too.
    pub fn hash_match(
        &mut self,
        content: &[u8],
        has_earlier: bool,
        elapsed: Duration,
    ) -> Option<u64> {
        let allowed = CHECKED_BYTES + elapsed.as_micros() as u64 * CHECKED_BYTES_PER_MICROSECOND;
        let reserve = if has_earlier { 0 } else { content.len() as u64 };
        spend(&mut self.in_checks, allowed.saturating_sub(reserve), content)
    }
}

fn spend(spent: &mut u64, allowed: u64, content: &[u8]) -> Option<u64> {
    *spent = Some(*spent + content.len() as u64).filter(|&total| total <= allowed)?;
    Some(whole(content))
}
