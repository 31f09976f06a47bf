//! Finds what a kernel can reach, by taking every word that it can read for a pointer.

use std::cell::OnceCell;

use std::fs;
use std::ops::Range;

use oxload_core::device::Device;

use super::block::Block;
use super::ledger::Ledger;

/// Linux puts nothing outside these addresses.
const ADDRESSES: Range<usize> = 1 << 16..1 << 47;
/// The driver reserves many GiB of addresses. A word among them whose lower half is below this is
/// taken for a pair of integers, unless the driver knows it.
const SMALL: u32 = 1 << 24;
/// The driver keeps its own structures and the device's heap at these addresses.
const DRIVERS_OWN: Range<usize> = 1 << 32..1 << 40;

/// The farthest that some words lead.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    #[default]
    Nowhere,
    /// To blocks of the ledger's.
    Blocks,
    /// To memory that cannot be saved and restored: another library's, the device's heap or the host's.
    Foreign,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    /// The driver reserves the addresses of device memory like this.
    None,
    Read,
    Write,
}

/// The addresses that were in use when it was first asked.
pub struct AddressSpace {
    device: &'static Device,
    is_unified: bool,
    /// The ledger's blocks, in order, and the bases that lie outside them.
    blocks: Vec<Range<usize>>,
    bases: Vec<usize>,
    /// The host's side of the mappings, in order. Only a wrong kernel uses those addresses.
    on_host: Vec<Range<usize>>,
    mapped: OnceCell<Mapped>,
}

struct Mapped {
    ranges: Vec<(Range<usize>, Access)>,
    /// Whether each 4 GiB holds any. This quickly rules out pairs of integers.
    is_used: Vec<bool>,
}

impl AddressSpace {
    pub fn new(ledger: &Ledger) -> Self {
        let (device, blocks, is_unified) =
            (ledger.device, &ledger.blocks, ledger.environment.is_unified());
        let outside = blocks.values().filter(|block| !block.outer().contains(&block.base));
        let mut bases: Vec<_> = outside.map(|block| block.base).collect();
        bases.sort_unstable();
        let mut on_host: Vec<_> = blocks.values().map(Block::host_range).collect();
        on_host.sort_unstable_by_key(|range| range.start);
        let blocks = blocks.values().map(Block::outer).collect();
        Self { device, is_unified, blocks, bases, on_host, mapped: OnceCell::new() }
    }

    /// Forgets what is mapped, as a kernel's first `malloc` changes that.
    pub fn reread(&mut self) {
        self.mapped.take();
    }

    fn read_maps() -> Mapped {
        let maps = fs::read("/proc/self/maps").unwrap_or_default();
        let parse = |line: &str| {
            let (range, rights) = line.split_once(' ')?;
            let (start, end) = range.split_once('-')?;
            let [start, end] = [start, end].map(|it| usize::from_str_radix(it, 16).ok());
            let access = match rights.as_bytes() {
                [_, b'w', ..] => Access::Write,
                [b'r', ..] => Access::Read,
                _ => Access::None,
            };
            Some((start?..end?.min(ADDRESSES.end), access))
        };
        let mut ranges: Vec<_> = String::from_utf8_lossy(&maps).lines().filter_map(parse).collect();
        ranges.retain(|(range, _)| !range.is_empty());
        if ranges.is_empty() {
            ranges.push((ADDRESSES, Access::None));
        }
        let mut is_used = vec![false; ADDRESSES.end >> 32];
        for (range, _) in &ranges {
            is_used[range.start >> 32..=(range.end - 1) >> 32].fill(true);
        }
        Mapped { ranges, is_used }
    }

    fn access(&self, word: usize) -> Option<Access> {
        let Mapped { ranges, is_used } = self.mapped.get_or_init(Self::read_maps);
        is_used[word >> 32].then_some(())?;
        let next = ranges.partition_point(|(range, _)| range.start <= word);
        let &(_, access) = ranges[..next].last().filter(|(range, _)| word < range.end)?;
        let is_low = DRIVERS_OWN.contains(&word);
        if self.device.gpu().is_none() || access != Access::None && !is_low {
            return Some(access);
        }
        let is_address =
            word as u32 >= SMALL || !is_low && self.device.allocation_at(word).is_some();
        is_address.then_some(Access::None)
    }

    /// Whether `bytes` are a word that is an address, on the host or on the device.
    pub fn is_address(&self, bytes: &[u8]) -> bool {
        let word = bytes.try_into().map_or(0, usize::from_ne_bytes);
        ADDRESSES.contains(&word) && self.access(word).is_some()
    }

    pub fn reach(&self, word: usize) -> Reach {
        if !ADDRESSES.contains(&word) {
            return Reach::Nowhere;
        }
        if self.bases.binary_search(&word).is_ok() {
            return Reach::Blocks;
        }
        let is_among = |ranges: &[Range<usize>]| {
            let next = ranges.partition_point(|range| range.start <= word);
            ranges[..next].last().is_some_and(|range| word < range.end)
        };
        if is_among(&self.blocks) {
            return Reach::Blocks;
        }

        let is_foreign = match self.access(word) {
            None | Some(Access::Read) => false,

            Some(Access::Write) if self.device.properties().reaches_host_memory => {
                self.is_unified || !is_among(&self.on_host)
            }
            Some(Access::None) => self.device.gpu().is_some(),
            Some(Access::Write) => self.device.allocation_at(word).is_some(),
        };
        if is_foreign { Reach::Foreign } else { Reach::Nowhere }
    }

    /// The farthest that the aligned words of `bytes` lead.
    pub fn reach_of_all(&self, bytes: &[u8]) -> Reach {
        let mut reach = Reach::Nowhere;
        for line in bytes.as_chunks().0.chunks(64) {
            let words = line.iter().copied().map(usize::from_ne_bytes);
            // Without an early exit, the compiler vectorises this.
            if words.clone().fold(false, |any, word| any | (word >> 47 == 0) & (word >> 16 != 0)) {
                let is_used = &self.mapped.get_or_init(Self::read_maps).is_used;
                let may_point = |word: &usize| {
                    !self.bases.is_empty() || is_used.get(word >> 32).is_some_and(|&it| it)
                };
                reach =
                    words.filter(may_point).map(|word| self.reach(word)).fold(reach, Reach::max);
                if reach == Reach::Foreign {
                    break;
                }
            }
        }
        reach
    }
}
