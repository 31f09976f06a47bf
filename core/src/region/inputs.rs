//! A digest of the values that a region is given.
//!
//! A region that was light may turn heavy when a count grows or a flag flips. Either sets a bit
//! that its light runs never had, so the digest is an OR, and not a hash.

use core::{array, slice};

use super::Item;
use super::item::WORD;

/// Items of up to a word take one of these each, so that no array of noise hides a count.
const SCALARS: usize = 32;
/// Larger items are folded into [`WORDS_PER_ITEM`] of these each.
const AGGREGATES: usize = 16;
const WORDS_PER_ITEM: usize = 8;
/// Reading more of an item would show in the region's time.
const BYTES_READ: usize = 2 << 10;
/// Stands for a word of zeros, which would otherwise set no bit.
const ZERO: u64 = 1 << 63;

#[derive(Clone, Copy)]
pub(super) struct Inputs([u64; SCALARS + AGGREGATES]);

impl Default for Inputs {
    fn default() -> Self {
        Self([0; SCALARS + AGGREGATES])
    }
}

impl Inputs {
    /// Whether it has every bit of `other`.
    pub(super) fn covers(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).fold(0, |novel, (known, word)| novel | word & !known) == 0
    }

    pub(super) fn include(&mut self, other: &Self) {
        self.0 = array::from_fn(|index| self.0[index] | other.0[index]);
    }
}

/// Makes the [`Inputs`] of one run.
#[derive(Default)]
pub(super) struct Digest {
    pub(super) inputs: Inputs,
    /// How many words of each kind it has taken. Later ones share the places of earlier ones.
    scalars: usize,
    aggregates: usize,
}

impl Digest {
    /// Adds an item that is passed by value. The compiler may leave junk above its size.
    pub(super) fn add_literal(&mut self, item: &Item) {
        self.add(&item.base.to_le_bytes()[..item.bytes.clamp(1, WORD)]);
    }

    /// # Safety
    ///
    /// The item's range must be readable.
    pub(super) unsafe fn add_range(&mut self, item: &Item) {
        // SAFETY: the caller vouches for it.
        self.add(unsafe { slice::from_raw_parts(item.begin as _, item.bytes.min(BYTES_READ)) });
    }

    fn add(&mut self, bytes: &[u8]) {
        let (lines, rest) = bytes.as_chunks::<{ WORDS_PER_ITEM * WORD }>();
        let mut folded = [0; WORDS_PER_ITEM * WORD];
        folded[..rest.len()].copy_from_slice(rest);
        for line in lines {
            folded = array::from_fn(|index| folded[index] | line[index]);
        }
        let (places, taken) = match self.inputs.0.split_at_mut(SCALARS) {
            (scalars, _) if bytes.len() <= WORD => (scalars, &mut self.scalars),
            (_, aggregates) => (aggregates, &mut self.aggregates),
        };
        for &word in folded.as_chunks().0.iter().take(bytes.len().div_ceil(WORD)) {
            let word = u64::from_le_bytes(word);
            places[*taken % places.len()] |= if word == 0 { ZERO } else { word };
            *taken += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(items: &[&[u8]]) -> Inputs {
        let mut digest = Digest::default();
        items.iter().for_each(|item| digest.add(item));
        digest.inputs
    }

    #[test]
    fn a_count_is_novel_only_above_what_was_seen() {
        let mut known = Inputs::default();
        (0..1000_u32).for_each(|count| known.include(&of(&[&count.to_le_bytes()])));
        assert!(known.covers(&of(&[&1023_u32.to_le_bytes()])));
        assert!(!known.covers(&of(&[&1024_u32.to_le_bytes()])));
    }

    #[test]
    fn a_flag_is_novel_either_way_beside_arrays_of_noise() {
        let with_flag = |flag| of(&[[&[0xff; 1000][..]; 9].as_slice(), &[&[flag]]].concat());
        assert!(!with_flag(0).covers(&with_flag(1)) && !with_flag(1).covers(&with_flag(0)));
    }

    #[test]
    fn every_byte_of_a_small_array_counts() {
        for position in 0..201 {
            let mut bytes = [1; 201];
            let known = of(&[&bytes]);
            bytes[position] = 2;
            assert!(!known.covers(&of(&[&bytes])), "{position}");
        }
    }
}
