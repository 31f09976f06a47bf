//! One device's blocks, kept up to date from the core's activities.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use oxload_core::base::DeviceRange;
use oxload_core::base::loaded::LoadedFile;
use oxload_core::device::Device;
use oxload_core::device::activity::{Activity, Change, MappingActivity};
use oxload_core::driver::Direction;
use oxload_core::mapping::{Backing, Construct, MapType};
use oxload_core::region::DataEnvironment;
use oxload_core::{Error, Result, Text, Variable};

use super::block::{Block, Shadow};
use super::finding::{Kind, Mistake, Place, Section, signed};
use super::heap::{self, Freed};
use super::memory::{Memory, WINDOW, windows};
use super::poison::POISON;
use super::results;
use super::schedule::Schedule;
use super::watch::Trap;
use super::{clauses, log, watch};
use crate::registry;

pub const FREED_WHILE_MAPPED: Mistake = Mistake {
    kind: Kind::HostRange,
    message: "{} is freed while it is mapped",
    fix: "unmap it first, with `target exit data map(delete: {})`",
};

const FREED_AND_REUSED: Mistake = Mistake {
    message: "{} was freed while mapped, and new data at its address is taken to be present",
    ..FREED_WHILE_MAPPED
};

/// The construct or routine in progress.
#[derive(Default)]
pub struct Current {
    construct: Option<Construct>,
    pub place: Arc<Place>,
    /// The blocks that its items lie in.
    pub blocks: Vec<usize>,
    /// Those of them that were present already, though an item asks for an upload.
    pub not_uploaded: Vec<usize>,
    /// The blocks that its kernel was seen to write.
    pub written: Vec<usize>,
    /// The block, offsets and host address of each download.
    downloads: Vec<(usize, Range<usize>, usize)>,

    /// The block of each upload.
    uploads: Vec<usize>,
    /// Each with whether it is likely to spring.
    traps: Vec<(bool, Trap)>,
}

pub struct Ledger {
    pub device: &'static Device,
    pub environment: &'static DataEnvironment<'static>,
    pub memory: Memory,
    /// Room for a window of the host's bytes.
    pub buffer: Vec<u8>,
    /// By device address, which is each block's key.
    pub blocks: BTreeMap<usize, Block>,
    by_host: BTreeMap<usize, usize>,
    /// The blocks that are variables of an image, which any kernel may use.
    pub variables: BTreeSet<usize>,
    has_new_variables: bool,
    places: HashMap<(Text, Text), Arc<Place>>,
    pub current: Current,
    pub schedule: Schedule,
    /// Counts of what has happened on the device.
    pub launches: u64,
    pub unexamined: u64,

    /// How many kernels are running.
    pub running: usize,
}

impl Ledger {
    pub fn open(number: usize) -> Result<Self> {
        let open = registry::devices(Some(number)).next();
        let environment = open.and_then(|open| open.environment).ok_or(Error::NoGpu)?;
        Ok(Self {
            device: environment.device(),
            environment,
            memory: Memory::new(environment.device())?,
            buffer: vec![0; WINDOW],
            blocks: BTreeMap::new(),
            by_host: BTreeMap::new(),
            variables: BTreeSet::new(),
            has_new_variables: false,
            places: HashMap::new(),
            current: Current::default(),
            schedule: Schedule::default(),
            launches: 0,
            unexamined: 0,

            running: 0,
        })
    }

    /// The key of the block that holds the device's `address`, or whose red zone does.
    pub fn key_at(&self, address: usize) -> Option<usize> {
        let around =
            [self.blocks.range(..=address).next_back(), self.blocks.range(address..).next()];
        around.into_iter().flatten().find(|(_, it)| it.outer().contains(&address)).map(|it| *it.0)
    }

    /// The mappings that overlap a range of the host's, last first.
    pub fn mappings_in(&self, range: Range<usize>) -> impl Iterator<Item = &Block> {
        let blocks = self.by_host.range(..range.end).rev().map(|(_, key)| &self.blocks[key]);
        blocks.take_while(move |block| block.host_range().end > range.start)
    }

    pub fn add_variables(&mut self, variables: &[DeviceRange]) {
        for &copy in variables {
            let (begin, bytes) = (copy.address(), copy.bytes());
            let is_constant = LoadedFile::find_map(|file| file.is_constant(begin).then_some(()));
            if is_constant.is_none() && self.key_at(begin).is_none() {
                let section = Section::new(Variable { begin, bytes, name: Text::NONE }, None);
                self.blocks.insert(begin, Block::new(section, copy));
                self.variables.insert(begin);
            }
        }
        self.has_new_variables = true;
    }

    pub fn remove_variables(&mut self, variables: &[DeviceRange]) {
        for variable in variables {
            if self.variables.remove(&variable.address()) {
                self.remove(variable.address());
            }
        }
        // A new library may reuse the addresses of its strings.
        self.places.clear();
        self.schedule = Schedule::default();
    }

    /// Ties the variables that are `declare target` to the host's. Their first shadow is the
    /// device's initial value.
    fn find_globals(&mut self) -> Result<()> {
        for mapping in self.environment.mappings().filter(|it| it.backing == Backing::Global) {
            let key = mapping.copy.address();
            let Some(block) = self.blocks.get_mut(&key).filter(|it| it.host.is_none()) else {
                continue;
            };
            (block.section, block.host) =
                (Section::new(mapping.host, None), Some(mapping.host.begin));
            self.by_host.insert(mapping.host.begin, key);
            block.shadow =
                Shadow::new(block.copy.bytes()).filter(|_| !self.environment.is_unified());
            block.certain_at = Some(self.unexamined);
            let Some(shadow) = &mut block.shadow else { continue };
            for (offset, bytes) in windows(block.copy) {
                let [initial] = self.memory.read([block.copy.part(offset, bytes)])?;
                shadow.bytes()[offset..][..bytes].copy_from_slice(initial);
            }
        }
        Ok(())
    }

    pub fn notify(&mut self, activity: &Activity<'_>) -> Result<()> {
        match *activity {
            Activity::Began { construct, site, items, kernel, .. } => {
                if mem::take(&mut self.has_new_variables) {
                    self.find_globals()?;
                }
                let kernel = kernel.map_or(Text::NONE, |kernel| kernel.name().into());
                let place = self.places.entry((site, kernel));
                let place = place.or_insert_with(|| Arc::new(Place::of_construct(site, kernel)));
                let (construct, place) = (Some(construct), place.clone());
                self.current = Current { construct, place, ..Current::default() };
                self.note_frees();
                for (construct, slot) in construct.into_iter().cycle().zip(items) {
                    clauses::check(self, construct, &self.current.place, slot);
                }
            }
            Activity::Called { .. } => {
                let place = Place { function: Some("a routine".into()), ..Place::default() };
                self.current = Current { place: Arc::new(place), ..Current::default() };
            }
            Activity::Mapping(mapping) => match mapping.change {
                Change::Created => self.create(mapping)?,
                Change::Found => self.find(mapping),
                Change::Removed => self.unmap(mapping.address)?,
            },
            Activity::Transfer { direction, host, address, .. } => {
                self.transfer(direction, host, address);
            }
            // A running kernel's own `malloc` must not wait for a fill.
            Activity::Allocated { address, bytes } if self.running == 0 => {
                let name = Some(format!("the {bytes} bytes from omp_target_alloc"));
                self.add(Arc::new(Section { name, address, bytes, place: None }), address)?;
            }
            Activity::Freed { address } => {
                if let Some(mut block) = self.remove(address).filter(|_| self.running == 0) {
                    block.check_zones(&mut self.memory, self.launches, None, false)?;
                }
            }
            Activity::Ended { .. } | Activity::Returned { .. } => self.end()?,
            _ => {}
        }
        Ok(())
    }

    /// Poisons new memory of the pool's, and makes it a block.
    fn add(&mut self, section: Arc<Section>, address: usize) -> Result<Option<&mut Block>> {
        let Some(outer) = self.device.with_red_zones(address) else { return Ok(None) };
        self.memory.fill(outer, POISON)?;
        self.memory.wait()?;
        let block = Block::poisoned(section, outer, address);
        self.blocks.insert(address, Block { zones_checked_at: self.launches, ..block });
        Ok(self.blocks.get_mut(&address))
    }

    fn remove(&mut self, key: usize) -> Option<Block> {
        let block = self.blocks.remove(&key)?;
        if let Some(host) = block.host.filter(|host| self.by_host.get(host) == Some(&key)) {
            self.by_host.remove(&host);
        }
        Some(block)
    }

    fn create(
        &mut self,
        MappingActivity { host, address, base, kind, .. }: MappingActivity,
    ) -> Result<()> {
        let lasts = self.current.construct == Some(Construct::Enter);
        let (section, unexamined) =
            (Section::new(host, Some(self.current.place.clone())), self.unexamined);
        let Some(block) = self.add(section, address)? else { return Ok(()) };
        (block.host, block.base) =
            (Some(host.begin), address.wrapping_add(base).wrapping_sub(host.begin));
        (block.certain_at, block.seemed_fresh) = (Some(unexamined), true);
        if lasts {
            heap::mark_mapped(host.begin);
            block.shadow = Shadow::new(host.bytes);
            if !kind.contains(MapType::TO) {
                block.synchronise(0..host.bytes);
            }
        }
        self.by_host.insert(host.begin, address);
        self.current.blocks.push(address);
        Ok(())
    }

    fn find(&mut self, MappingActivity { host, address, kind, .. }: MappingActivity) {
        // A pointer may lie outside the section that it stands for.
        let by_base = || self.blocks.iter().find(|(_, it)| it.base == address).map(|it| *it.0);
        let by_host = self.mappings_in(host.begin..host.begin + host.bytes.max(1)).next();
        let key =
            by_host.map(|it| it.copy.address()).or_else(by_base).or_else(|| self.key_at(address));
        let Some(key) = key else { return };
        let (block, current) = (&self.blocks[&key], &mut self.current);
        let enters = matches!(current.construct, Some(Construct::Enter | Construct::Target));
        if enters && kind & (MapType::TO | MapType::ALWAYS) == MapType::TO && host.bytes > 0 {
            current.not_uploaded.extend((!kind.contains(MapType::IMPLICIT)).then_some(key));
            let is_reused = || heap::allocation_in(&(host.begin..host.begin + 1)).is_some();
            if let Some(freed) = block.freed.as_ref().filter(|_| is_reused()) {
                let finding =
                    FREED_AND_REUSED.error(&block.section, signed(&(0..block.copy.bytes())));
                log::add(finding.at("construct", &current.place).at("freed", freed));
            }
        }
        current.blocks.push(key);
    }

    fn transfer(&mut self, direction: Direction, host: Variable, address: usize) {
        watch::end_within(&(host.begin..host.begin + host.bytes));
        if direction == Direction::Down {
            watch::count_download();
        }
        let Some((&key, block)) = self.blocks.range_mut(..=address).next_back() else { return };
        let offsets = address - key..(address - key + host.bytes).min(block.copy.bytes());
        if offsets.is_empty() {
            return;
        }
        let is_own = block.host == Some(host.begin.wrapping_sub(offsets.start));

        if direction == Direction::Down {
            return self.current.downloads.push((key, offsets, host.begin));
        }
        block.mark_written(offsets.clone());
        block.was_uploaded = true;
        self.current.uploads.push(key);
        block.is_updated_in_rows |= self.current.construct == Some(Construct::Update)
            && self.current.uploads.ends_with(&[key; 3]);
        if offsets.len() == size_of::<usize>() && self.environment.is_attached(host.begin) {
            block.attached.insert(offsets.clone());
        }
        if is_own {
            self.synchronise(key, offsets);
        } else {
            (block.certain_at, block.results) = (None, None);
        }
    }

    fn synchronise(&mut self, key: usize, offsets: Range<usize>) {
        let Some(block) = self.blocks.get_mut(&key) else { return };
        if offsets.len() == block.copy.bytes() {
            (block.certain_at, block.seemed_fresh) = (Some(self.unexamined), true);
        }
        block.synchronise(offsets);
    }

    /// Judges the downloads, which have arrived.
    fn receive(&mut self) {
        for (key, offsets, address) in mem::take(&mut self.current.downloads) {
            let Some(block) = self.blocks.get_mut(&key) else { continue };
            // A first copy of a part of the block does not make up for the rest.
            if let Some(results) = block.results.as_mut().filter(|it| !it.is_partly_copied) {
                (results.is_partly_copied, results.downloads) = (true, results.downloads + 1);
            }
            let (part, place) = ((offsets.clone(), address), &self.current.place);
            let trap = results::downloaded(block, part, &mut self.buffer, place);
            self.current.traps.extend(trap.map(|trap| (true, trap)));
            if block.host == Some(address.wrapping_sub(offsets.start)) {
                self.synchronise(key, offsets);
            } else if let Some(results) = &mut block.results {
                results.uncopied.remove(offsets);
            }
        }
    }

    fn unmap(&mut self, key: usize) -> Result<()> {
        self.receive();
        let Some(mut block) = self.remove(key) else { return Ok(()) };
        block.check_zones(&mut self.memory, self.launches, None, false)?;
        watch::end_within(&block.host_range());
        if block.freed.is_none() {
            let (memory, buffer, place) = (&mut self.memory, &mut self.buffer, &self.current.place);
            let trap = results::unmapped(&mut block, memory, buffer, place)?;
            self.current.traps.extend(trap.map(|trap| (block.was_uploaded, trap)));
        }
        Ok(())
    }

    fn end(&mut self) -> Result<()> {
        self.receive();
        for key in mem::take(&mut self.current.written) {
            let Some(block) = self.blocks.get_mut(&key) else { continue };
            let trap = results::while_mapped(block, &mut self.memory, &mut self.buffer)?;
            self.current.traps.extend(trap.map(|trap| (block.was_uploaded, trap)));
        }
        // Watches are few. What was never uploaded is likelier to be scratch space.
        let mut traps = mem::take(&mut self.current.traps);
        traps.sort_by_key(|&(is_likely, _)| is_likely);
        let likeliest = traps.drain(traps.len().saturating_sub(watch::MOST)..);
        likeliest.for_each(|(_, trap)| watch::begin(trap));
        Ok(())
    }

    fn note_frees(&mut self) {
        for Freed { extent, stack } in heap::take_freed() {
            let mappings = self.mappings_in(extent).filter(|block| block.freed.is_none());
            for key in mappings.map(|block| block.copy.address()).collect::<Vec<_>>() {
                let Some(block) = self.blocks.get_mut(&key) else { continue };
                let freed = Arc::new(Place::of_frame(stack.callers().first()));
                let finding =
                    FREED_WHILE_MAPPED.error(&block.section, signed(&(0..block.copy.bytes())));
                log::add(finding.at("freed", &freed).certain_if(false));
                (block.freed, block.shadow, block.results) = (Some(freed), None, None);
            }
        }
    }

    /// Judges what is still mapped at exit.
    pub fn close(&mut self) -> Result<()> {
        self.note_frees();
        let mut overrun = false;
        for block in self.blocks.values_mut() {
            overrun = block.check_zones(&mut self.memory, self.launches, None, overrun)?;
        }
        Ok(())
    }
}
