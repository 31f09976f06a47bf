//! One launch, examined: what its kernel can reach is saved before it runs, and compared after.

use std::collections::BTreeSet;
use std::fs;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use oxload_core::base::DeviceRange;
use oxload_core::base::journal::Passing;
use oxload_core::device::{CheckedLaunch, Scratch};
use oxload_core::{Error, Result, Text, Variable};
use rangemap::RangeSet;
use rustc_hash::FxBuildHasher;

use super::block::{Block, Results};
use super::finding::{Place, Section};
use super::ledger::Ledger;
use super::memory::windows;
use super::pointers::{AddressSpace, Reach};
use super::poison::{Extent, Runs};
use super::trials::{self, Trials};
use super::{log, turns, watch};

/// A block that the kernel can reach.
pub struct Piece {
    pub key: usize,
    pub range: DeviceRange,
    /// Its bytes before the kernel ran, unless it is not to run again.
    pub before: Scratch<'static>,
    /// Those bytes with the host's changes, if there are any, and where they lie.
    pub refreshed: Option<(Scratch<'static>, Extent)>,
    /// Whether no unseen write can have superseded those changes.
    pub is_certain: bool,
    /// What was unwritten before the kernel ran.
    pub unwritten: RangeSet<usize>,
    /// Whether the kernel changed it.
    pub is_changed: bool,
}

pub struct Examination {
    turn: u64,
    place: Arc<Place>,
    pieces: Vec<Piece>,
    addresses: AddressSpace,
    reach: Reach,
    /// [`output_so_far`] before the kernel ran, if it may print.
    output: Option<Option<[usize; 2]>>,
}

/// Grows with whatever the process writes to a descriptor or to `stdout`'s buffer.
fn output_so_far() -> Option<[usize; 2]> {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
        fn __fpending(stream: *mut libc::FILE) -> usize;
    }
    let counts = fs::read_to_string("/proc/self/io").ok()?;
    let count = |name| counts.lines().find_map(|line| line.strip_prefix(name)?.parse().ok());
    // A sandbox that keeps no counts shows that nothing was ever read.
    count("rchar: ").filter(|&read: &usize| read > 0)?;
    // SAFETY: `stdout` is a stream.
    Some([count("wchar: ")?, unsafe { __fpending(stdout) }])
}

/// Turns a lack of device memory for our own copies into `None`.
fn if_room<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::OutOfMemory(_)) => Ok(None),
        other => other.map(Some),
    }
}

impl Examination {
    /// Notes a launch, and prepares to examine it if the schedule says so.
    pub fn begin(
        ledger: &mut Ledger,
        launch: &CheckedLaunch<'_>,
        is_thorough: bool,
    ) -> Result<Option<Self>> {
        let (kernel, place) = (Text::from(launch.kernel.name()), ledger.current.place.clone());
        let mut keys = std::mem::take(&mut ledger.current.blocks);
        let pointers = launch.arguments.iter().filter(|it| it.passing != Passing::Mapped);
        keys.extend(pointers.filter_map(|argument| ledger.key_at(argument.value)));
        let mut keys = BTreeSet::from_iter(keys);
        keys.retain(|key| ledger.blocks.contains_key(key));

        let is_due = Self::is_due(ledger, kernel, &keys) || is_thorough;
        let turn = turns::only().filter(|_| is_due);
        let examination = turn.map(|turn| if_room(Self::prepare(ledger, launch, turn, &keys)));
        let examination = examination.transpose()?.flatten();
        ledger.memory.wait()?;
        if examination.is_none() {
            ledger.unexamined += 1;
            // The kernel may make the device's copy agree with the host's again.
            if ledger.schedule.of(kernel).follows_pointers {
                watch::end_if_mapped(ledger.environment);
            }
            let used = keys.iter().chain(&ledger.variables);
            used.for_each(|key| watch::end_within(&ledger.blocks[key].host_range()));
        }
        for key in &keys {
            ledger.blocks.entry(*key).and_modify(|block| block.user = Some(place.clone()));
        }
        ledger.launches += 1;
        log::count(|coverage| coverage.launches += 1);
        let unwritten = keys.iter().map(|key| &ledger.blocks[key]);
        log::expect(
            &place,
            unwritten.filter_map(|it| trials::cause_of_fault(it, &place)).collect(),
        );
        Ok(examination)
    }

    fn is_due(ledger: &mut Ledger, kernel: Text, keys: &BTreeSet<usize>) -> bool {
        let history = ledger.schedule.of(kernel);
        let (mut shape, mut has_host_changed) = (FxBuildHasher.build_hasher(), false);
        for key in keys {
            let Some(block) = ledger.blocks.get_mut(key) else { continue };
            let mapped_at = block.section.place.as_ref().map(Arc::as_ptr);
            (mapped_at, block.copy.bytes(), block.was_uploaded).hash(&mut shape);
            let seems_fresh = history.is_sampled() && block.seems_fresh();
            // The change is then later than every kernel that was given the block.
            if history.is_sampled() && block.seemed_fresh && !seems_fresh {
                (has_host_changed, block.certain_at) = (true, Some(ledger.unexamined));
            }
            block.seemed_fresh = seems_fresh;
        }
        history.next(shape.finish(), has_host_changed)
    }

    fn prepare(
        ledger: &mut Ledger,
        launch: &CheckedLaunch<'_>,
        turn: u64,
        keys: &BTreeSet<usize>,
    ) -> Result<Self> {
        ledger.device.synchronize()?;
        let is_gpu = ledger.device.gpu().is_some();
        let mut examination = Self {
            turn,
            place: ledger.current.place.clone(),
            pieces: Vec::new(),
            addresses: AddressSpace::new(ledger),
            reach: Reach::Nowhere,
            output: None,
        };
        for argument in launch.arguments.iter().filter(|it| it.passing != Passing::Mapped) {
            // The rest of a small value's word holds whatever was there.
            if !(1..size_of::<usize>()).contains(&argument.bytes) {
                examination.reach =
                    examination.reach.max(examination.addresses.reach(argument.value));
            }
        }
        let saved = examination.save(ledger, launch, keys);
        // The snapshots must outlive their copies, even after a failure.
        ledger.memory.wait().and(saved)?;
        let history = ledger.schedule.of(launch.kernel.name().into());
        let bytes = examination.pieces.iter().map(|piece| piece.range.bytes()).sum();
        history.charge(examination.pieces.len(), bytes);
        history.follows_pointers = examination.reach > Reach::Nowhere;
        examination.output = (!is_gpu || launch.kernel.calls().printf).then(output_so_far);
        Ok(examination)
    }

    fn save(
        &mut self,
        ledger: &mut Ledger,
        launch: &CheckedLaunch<'_>,
        keys: &BTreeSet<usize>,
    ) -> Result<()> {
        let first: BTreeSet<_> = keys.union(&ledger.variables).copied().collect();
        first.iter().try_for_each(|&key| self.survey(ledger, key))?;
        for &copy in launch.privates {
            let private = Variable { begin: copy.address(), bytes: copy.bytes(), name: Text::NONE };
            ledger.blocks.insert(private.begin, Block::new(Section::new(private, None), copy));
            let surveyed = self.survey(ledger, private.begin);
            ledger.blocks.remove(&private.begin);
            surveyed?;
        }
        // Pointers may have been offset, so which blocks they lead to cannot be told.
        if self.reach > Reach::Nowhere {
            let others = ledger.blocks.keys().copied().filter(|key| !first.contains(key));
            others.collect::<Vec<_>>().into_iter().try_for_each(|key| self.survey(ledger, key))?;
        }
        self.pieces.sort_by_key(|piece| piece.key);
        Ok(())
    }

    /// Saves a block, and looks through it for pointers, poison and stale bytes.
    fn survey(&mut self, ledger: &mut Ledger, key: usize) -> Result<()> {
        let Ledger { blocks, memory, buffer, environment, .. } = ledger;
        let Some(block) = blocks.get_mut(&key) else { return Ok(()) };
        block.check_zones(memory, ledger.launches, None, false)?;
        let (range, before) = (block.copy, memory.snapshot(block.copy)?);
        memory.wait()?;
        let mut is_certain = block.certain_at == Some(ledger.unexamined)
            && !block.is_updated_in_rows
            && !block.host.is_some_and(|host| environment.is_exposed(host));
        let (mut runs, mut stale, mut refreshed) = (Runs::default(), Extent::default(), None);
        for (offset, bytes) in windows(range) {
            let [window] = memory.read([range.part(offset, bytes)])?;
            if block.unwritten.overlaps(&(offset..offset + bytes)) {
                runs.add_poison(offset, window);
            }
            if self.reach < Reach::Foreign {
                self.reach = self.reach.max(self.addresses.reach_of_all(window));
            }
            let (known, is_address) = (stale.count, |word: &[u8]| self.addresses.is_address(word));
            block.refresh((offset, window), buffer, is_certain, is_address, &mut stale);
            if stale.count > known {
                let copy = refreshed.take().map_or_else(|| memory.snapshot(range), Ok)?;
                memory.write_back(refreshed.insert(copy).range().part(offset, bytes))?;
            }
        }
        block.narrow_unwritten(runs);
        is_certain |= stale.count == 0;
        block.certain_at = is_certain.then_some(ledger.unexamined);
        let (refreshed, unwritten) = (refreshed.map(|it| (it, stale)), block.unwritten.clone());
        let piece =
            Piece { key, range, before, refreshed, is_certain, unwritten, is_changed: false };
        self.pieces.push(piece);
        Ok(())
    }

    /// Judges the kernel, which has run.
    pub fn conclude(mut self, ledger: &mut Ledger, launch: &mut CheckedLaunch<'_>) -> Result<()> {
        let has_printed =
            self.output.is_some_and(|before| before.is_none() || before != output_so_far());
        if turns::only() != Some(self.turn) {
            ledger.unexamined += 1;
            return Ok(());
        }
        self.addresses.reread();
        let mut overrun = false;
        for index in 0..self.pieces.len() {
            if let Some(block) = ledger.blocks.get_mut(&self.pieces[index].key) {
                let kernel = Some(("kernel", &self.place));
                overrun =
                    block.check_zones(&mut ledger.memory, ledger.launches, kernel, overrun)?;
            }
            self.compare(ledger, index)?;
        }
        let may_rerun = self.reach < Reach::Foreign && !has_printed && !launch.calls_host;
        let trials = may_rerun.then(|| if_room(Trials::new(ledger, &self.pieces, &self.place)));
        let trials = trials.transpose()?.flatten();
        log::count(|coverage| {
            coverage.examined += 1;
            coverage.not_rerun += u64::from(trials.is_none());
        });
        if let Some(trials) = trials {
            return trials.run(launch);
        }
        // The kernel may have overwritten stale bytes with the values that they had.
        for piece in self.pieces.iter().filter(|piece| piece.refreshed.is_some()) {
            ledger.blocks.entry(piece.key).and_modify(|block| block.certain_at = None);
        }
        ledger.memory.wait()
    }

    /// Notes what the kernel wrote to a piece.
    fn compare(&mut self, ledger: &mut Ledger, index: usize) -> Result<()> {
        let piece = &mut self.pieces[index];
        let (mut block, mut runs) = (ledger.blocks.get_mut(&piece.key), Runs::default());
        for (offset, bytes) in windows(piece.range) {
            let parts = [piece.before.range(), piece.range].map(|it| it.part(offset, bytes));
            let [old, new] = ledger.memory.read(parts)?;
            if piece.unwritten.overlaps(&(offset..offset + bytes)) {
                runs.add_poison(offset, new);
            }
            if old == new {
                continue;
            }
            piece.is_changed = true;
            if self.reach < Reach::Foreign {
                self.reach = self.reach.max(self.addresses.reach_of_all(new));
            }
            if let Some(block) = block.as_mut().filter(|_| piece.refreshed.is_some()) {
                block.supersede(offset, [old, new], &mut ledger.buffer);
            }
        }
        let Some(block) = block.filter(|_| piece.is_changed) else { return Ok(()) };
        block.narrow_unwritten(runs);
        watch::end_within(&block.host_range());
        let (kernel, downloads) = (self.place.clone(), watch::downloads());
        let uncopied = std::iter::once(0..piece.range.bytes()).collect();
        block.results = Some(Results { kernel, uncopied, is_partly_copied: false, downloads });
        ledger.current.written.push(piece.key);
        Ok(())
    }
}
