//! What is known of one block of device memory.

use std::iter;
use std::ops::Range;
use std::sync::Arc;

use memmap2::{Advice, MmapMut};
use oxload_core::Result;
use oxload_core::base::DeviceRange;
use rangemap::RangeSet;

use super::finding::{Kind, Mistake, Place, Section};
use super::log;
use super::memory::Memory;
use super::poison::{self, CELL, Extent, LINE, POISON, Runs};
use crate::fault::read_host;

pub const WRITE_PAST_END: Mistake = Mistake {
    kind: Kind::OutOfBounds,
    message: "a kernel writes past the end of {}",
    fix: "map a longer section, or correct the index",
};
pub const WRITE_BEFORE_START: Mistake = Mistake {
    kind: Kind::OutOfBounds,
    message: "a kernel writes before the start of {}",
    fix: "start the section earlier, or correct the index",
};

const WORD: usize = size_of::<usize>();

/// A mapping, an image's variable, a `firstprivate` copy, or the memory of `omp_target_alloc`.
pub struct Block {
    pub section: Arc<Section>,
    pub copy: DeviceRange,
    /// The red zones before and after it, which may be empty.
    pub zones: [DeviceRange; 2],
    /// Its host address, if it is a mapping.
    pub host: Option<usize>,
    /// The device address of the start of its array, of which it may be a later section.
    pub base: usize,
    /// The offsets that may still hold poison.
    pub unwritten: RangeSet<usize>,
    /// The offsets of its attached pointers, which differ from the host's by design.
    pub attached: RangeSet<usize>,
    /// The block whose poison a kernel copied here, and that kernel.
    pub poison_source: Option<(Arc<Section>, Arc<Place>)>,
    /// The host's bytes, as of the last copy or of a kernel's later write. Where the host differs
    /// from this, the device is stale. A block that lasts for one `target` has none.
    pub shadow: Option<Shadow>,
    /// While this is the ledger's count of unexamined launches, no write to the block has gone
    /// unseen since `shadow` was right.
    pub certain_at: Option<u64>,
    /// Whether a sample of the host's bytes matched `shadow` at the last launch that used the block.
    pub seemed_fresh: bool,
    /// The last kernel that was given the block.
    pub user: Option<Arc<Place>>,
    /// The ledger's count of launches when the zones were last checked.
    pub zones_checked_at: u64,
    pub results: Option<Results>,
    pub was_uploaded: bool,
    /// Whether a strided update has picked some of it, which leaves the rest stale on purpose.
    pub is_updated_in_rows: bool,
    /// Where its host memory was freed.
    pub freed: Option<Arc<Place>>,
}

/// What an examined kernel has written to a mapping.
pub struct Results {
    pub kernel: Arc<Place>,
    /// The offsets that have not been copied since.
    pub uncopied: RangeSet<usize>,
    pub is_partly_copied: bool,
    /// While this is [`watch::downloads`](super::watch::downloads), no other result has been copied
    /// back since.
    pub downloads: u64,
}

/// Zeroed memory. A large one is made of huge pages, which are quicker to fill.
pub enum Shadow {
    Small(Vec<u8>),
    Large(MmapMut),
}

impl Shadow {
    pub fn new(bytes: usize) -> Option<Self> {
        if bytes < 4 << 20 {
            return Some(Self::Small(vec![0; bytes]));
        }
        let pages = MmapMut::map_anon(bytes).ok()?;
        _ = pages.advise(Advice::HugePage);
        Some(Self::Large(pages))
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        match self {
            Self::Small(bytes) => bytes,
            Self::Large(pages) => pages,
        }
    }
}

impl Block {
    /// A block with no red zones, of which nothing is known.
    pub fn new(section: Arc<Section>, copy: DeviceRange) -> Self {
        Self {
            section,
            copy,
            zones: Default::default(),
            host: None,
            base: copy.address(),
            unwritten: RangeSet::new(),
            attached: RangeSet::new(),
            poison_source: None,
            shadow: None,
            certain_at: None,
            seemed_fresh: false,
            user: None,
            zones_checked_at: 0,
            results: None,
            was_uploaded: false,
            is_updated_in_rows: false,
            freed: None,
        }
    }

    /// A block of new memory that lies in `outer`, which the caller has filled with poison.
    pub fn poisoned(section: Arc<Section>, outer: DeviceRange, address: usize) -> Self {
        let copy = outer.within(address..address + section.bytes);
        Self {
            zones: [outer.within(0..address), outer.within(copy.end()..usize::MAX)],
            unwritten: iter::once(0..copy.bytes()).collect(),
            ..Self::new(section, copy)
        }
    }

    /// Its addresses on the device, with the zones.
    pub fn outer(&self) -> Range<usize> {
        self.copy.address() - self.zones[0].bytes()..self.copy.end() + self.zones[1].bytes()
    }

    pub fn host_range(&self) -> Range<usize> {
        self.host.map_or(0..0, |host| host..host + self.copy.bytes())
    }

    /// The offsets of `part` of a zone, from the start of the section.
    pub fn offsets_of(&self, part: DeviceRange) -> Range<isize> {
        let start = part.address().wrapping_sub(self.copy.address()).cast_signed();
        start..start + part.bytes().cast_signed()
    }

    /// Notes that the host and the device agree at `offsets`.
    pub fn synchronise(&mut self, offsets: Range<usize>) {
        self.results.iter_mut().for_each(|results| results.uncopied.remove(offsets.clone()));
        if let (Some(host), Some(shadow)) = (self.host, &mut self.shadow)
            && !read_host(host + offsets.start, &mut shadow.bytes()[offsets])
        {
            self.shadow = None;
        }
    }

    pub fn mark_written(&mut self, offsets: Range<usize>) {
        self.unwritten.remove(offsets.start / CELL * CELL..offsets.end.next_multiple_of(CELL));
    }

    /// Keeps, of the unwritten offsets, those that are in `runs`.
    pub fn narrow_unwritten(&mut self, runs: Runs) {
        self.unwritten = &runs.credible(&self.unwritten).collect() & &self.unwritten;
    }

    /// Whether a sample of the host's bytes matches the shadow.
    pub fn seems_fresh(&mut self) -> bool {
        const PIECE: usize = 1024;
        let (Some(host), Some(shadow)) = (self.host, &mut self.shadow) else { return true };
        let (shadow, mut sample) = (shadow.bytes(), [0; 4 * PIECE]);
        let mut matches = |offset: usize, bytes: usize| {
            let sample = &mut sample[..bytes];
            !read_host(host + offset, sample) || *sample == shadow[offset..offset + bytes]
        };
        match shadow.len() {
            bytes if bytes <= 4 * PIECE => matches(0, bytes),
            bytes => [0, bytes / 2, bytes - PIECE].into_iter().all(|offset| matches(offset, PIECE)),
        }
    }

    /// The host's bytes at `offset`, unless there is no shadow to compare them with.
    fn host_and_shadow<'a>(
        &'a mut self,
        offset: usize,
        buffer: &'a mut [u8],
    ) -> Option<(&'a [u8], &'a mut [u8])> {
        let shadow = &mut self.shadow.as_mut()?.bytes()[offset..][..buffer.len()];
        read_host(self.host? + offset, buffer).then_some((buffer, shadow))
    }

    /// Gives `device`, the block's bytes at `offset`, the host's changes, and adds those to `stale`.
    ///
    /// A change is forgotten if it is to a pointer, which the device must not get; or unless the
    /// block `is_certain`, if the device's word has changed too, as either may be the newer.
    pub fn refresh(
        &mut self,
        (offset, device): (usize, &mut [u8]),
        buffer: &mut [u8],
        is_certain: bool,
        is_address: impl Fn(&[u8]) -> bool,
        stale: &mut Extent,
    ) {
        let Some((host, shadow)) = self.host_and_shadow(offset, &mut buffer[..device.len()]) else {
            return;
        };
        for word in differing_words(host, shadow).collect::<Vec<_>>() {
            let (host, shadow) = (&host[word.clone()], &mut shadow[word.clone()]);
            let device = &mut device[word.clone()];
            if host == device
                || !is_certain && device != shadow
                || device.chunks(CELL).any(poison::is_poison)
                || is_address(host)
                || is_address(device)
            {
                shadow.copy_from_slice(host);
                continue;
            }
            for index in (0..host.len()).filter(|&index| host[index] != shadow[index]) {
                device[index] = host[index];
            }
            stale.add(offset + word.start..offset + word.end);
        }
    }

    /// Forgets the host's changes to the words at `offset` that a kernel took from `old` to `new`.
    pub fn supersede(&mut self, offset: usize, [old, new]: [&[u8]; 2], buffer: &mut [u8]) {
        if let Some((host, shadow)) = self.host_and_shadow(offset, &mut buffer[..new.len()]) {
            for word in differing_words(host, shadow).collect::<Vec<_>>() {
                if old[word.clone()] != new[word.clone()] {
                    shadow[word.clone()].copy_from_slice(&host[word]);
                }
            }
        }
    }

    /// Reports a write to either zone, and mends it. `launches` is the ledger's count.
    ///
    /// `overrun` says that the block before was overrun past its zone, which then explains a write
    /// to the far end of this one's first zone. Returns the same of this block.
    pub fn check_zones(
        &mut self,
        memory: &mut Memory,
        launches: u64,
        kernel: Option<(&'static str, &Arc<Place>)>,
        overrun: bool,
    ) -> Result<bool> {
        let zones = self.zones.map(|zone| zone.part(0, super::memory::WINDOW));
        if std::mem::replace(&mut self.zones_checked_at, launches) == launches
            || zones[1].bytes() == 0
        {
            return Ok(false);
        }
        let [before, after] = memory.read(zones)?.map(|zone| poison::damage(zone));
        let is_explained = overrun && before.as_ref().is_some_and(|it| it.start < LINE);
        let is_overrun = after.as_ref().is_some_and(|it| it.end + LINE > zones[1].bytes());
        let sides = [(before, WRITE_BEFORE_START), (after, WRITE_PAST_END)];
        for (zone, (damage, mistake)) in zones.into_iter().zip(sides) {
            let Some(damage) = damage else { continue };
            memory.fill(zone, POISON)?;
            let offsets = self.offsets_of(zone.part(damage.start, damage.len()));
            let mut finding = mistake.error(&self.section, offsets);
            let earlier = self.user.as_ref().map(|user| ("this or an earlier kernel", user));
            finding.places.extend(kernel.or(earlier).map(|(role, place)| (role, place.clone())));
            if !is_explained {
                log::add(finding);
            }
        }
        memory.wait().map(|()| is_overrun)
    }
}

/// The offsets of each word in which two equally long slices differ.
pub fn differing_words<'a>(left: &'a [u8], right: &'a [u8]) -> impl Iterator<Item = Range<usize>> {
    let parts = move |range: Range<usize>, size| {
        let parts = range.clone().step_by(size).map(move |at| at..range.end.min(at + size));
        parts.filter(move |part| left[part.clone()] != right[part.clone()])
    };
    parts(0..left.len(), LINE).flat_map(move |line| parts(line, WORD))
}
