//! Finds what a kernel's results depend on, by running it again on altered memory.
//!
//! A *suspect* is memory that the kernel should not read: a red zone, unwritten bytes, or bytes that
//! the host has changed. A *trial* restores the memory, alters some suspects and runs the kernel.
//! The first trial alters all of them, and is nearly always the last. If some results differ, these
//! *witnesses* must follow the alterations over many trials, which races and clocks do not.
//! Afterwards the memory is as the real run left it.

use std::ops::Range;
use std::sync::Arc;

use oxload_core::Result;
use oxload_core::base::DeviceRange;
use oxload_core::device::{CheckedLaunch, Scratch};

use super::block::{Block, WRITE_BEFORE_START, WRITE_PAST_END};
use super::examination::Piece;
use super::finding::{Finding, Kind, Mistake, Place, signed};
use super::ledger::Ledger;
use super::memory::windows;
use super::poison::{self, CELL, Extent, IN_TRIAL, LINE, POISON, Runs, ZONE_IN_TRIAL};
use super::{log, rerun};

const READS_BEFORE_START: Mistake =
    Mistake { message: "a kernel reads before the start of {}", ..WRITE_BEFORE_START };
const READS_PAST_END: Mistake =
    Mistake { message: "a kernel reads past the end of {}", ..WRITE_PAST_END };
pub const READS_UNWRITTEN: Mistake = Mistake {
    kind: Kind::Uninitialized,
    message: "a kernel reads bytes of {} that were never written on the device",
    fix: "map it with `to` or `tofrom` in place of `alloc` or `from`, or fill it before this kernel",
};
const FAULTS_WITH_UNWRITTEN: Mistake = Mistake {
    message: "the kernel that faulted was given {}, which was never written",
    ..READS_UNWRITTEN
};
const READS_STALE: Mistake = Mistake {
    kind: Kind::StaleOnDevice,
    message: "a kernel reads a stale copy of {}, which the host has changed",
    fix: "add `target update to({})` between the host's change and the kernel",
};
const READS_STALE_DESPITE_MAP: Mistake = Mistake {
    fix: "`map(to:)` copies nothing for data that is present: write `map(always, to:)`, or add `target update to({})`",
    ..READS_STALE
};

/// The most witnesses that are kept, in all and from one window.
const WITNESSES: usize = 256;
const WITNESSES_PER_WINDOW: usize = 64;
/// How many trials a witness must pass to be heard, and then for a new finding.
const SCREENING: u32 = 4;
const PROOF: u32 = 20;
/// The most suspects that one launch is blamed on. Thousands of rows may share one mistake.
const MOST_BLAMED: u32 = 4;
/// After this many launches with results that vary by themselves, a kernel gets no more trials.
const MOST_IRREPRODUCIBLE: u32 = 2;

#[derive(Clone, Copy)]
enum Flaw {
    /// This part of a red zone.
    Zone(DeviceRange),
    /// Unwritten bytes, which get this value.
    Unwritten(u8),
    Stale,
}

#[derive(Clone, Copy)]
struct Suspect {
    piece: usize,
    flaw: Flaw,
}

/// A cell of the results, with its value after the real run.
#[derive(Clone, Copy)]
struct Witness {
    cell: DeviceRange,
    real: u32,
}

pub struct Trials<'a> {
    ledger: &'a mut Ledger,
    pieces: &'a [Piece],
    place: &'a Arc<Place>,
    /// For each piece that the real run changed, what it left.
    after: Vec<Option<Scratch<'static>>>,
    suspects: Vec<Suspect>,
    /// The pieces with unwritten bytes, which take the values of [`IN_TRIAL`] in turn.
    unwritten: Vec<usize>,
    /// Whether the kernel reads right through a red zone, and so into those of later blocks.
    is_overrun: bool,
    blamed: u32,
}

/// What to say of `block`, should the kernel at `place` fault.
pub fn cause_of_fault(block: &Block, place: &Arc<Place>) -> Option<Finding> {
    let whole = 0..block.copy.bytes();
    // A scalar is nearly always a result.
    let is_untouched = whole.len() > size_of::<usize>() && block.unwritten.first() == Some(&whole);
    let finding = || FAULTS_WITH_UNWRITTEN.error(&block.section, signed(&whole));
    is_untouched.then(|| finding().at("kernel", place).certain_if(false))
}

fn cell_value(bytes: &[u8]) -> u32 {
    let mut cell = [0; CELL];
    cell[..bytes.len()].copy_from_slice(bytes);
    u32::from_ne_bytes(cell)
}

impl<'a> Trials<'a> {
    pub fn new(ledger: &'a mut Ledger, pieces: &'a [Piece], place: &'a Arc<Place>) -> Result<Self> {
        let (mut after, mut suspects) = (Vec::new(), Vec::new());
        let mut values = IN_TRIAL.into_iter().cycle();
        for (index, piece) in pieces.iter().enumerate() {
            let snapshot = piece.is_changed.then(|| ledger.memory.snapshot(piece.range));
            ledger.memory.wait()?;
            after.push(snapshot.transpose()?);
            let zones = ledger.blocks.get(&piece.key).map(|block| block.zones).unwrap_or_default();
            let zones = zones.into_iter().filter(|zone| zone.bytes() > 0).map(Flaw::Zone);
            let unwritten =
                piece.unwritten.first().and_then(|_| values.next()).map(Flaw::Unwritten);
            let flaws = zones.chain(piece.refreshed.as_ref().map(|_| Flaw::Stale)).chain(unwritten);
            suspects.extend(flaws.map(|flaw| Suspect { piece: index, flaw }));
        }
        let unwritten = (0..pieces.len()).filter(|&it| !pieces[it].unwritten.is_empty()).collect();
        Ok(Self { ledger, pieces, place, after, suspects, unwritten, is_overrun: false, blamed: 0 })
    }

    pub fn run(mut self, launch: &mut CheckedLaunch<'_>) -> Result<()> {
        let (suspects, kernel) = (self.suspects.clone(), launch.kernel.name().into());
        if suspects.is_empty()
            || self.ledger.schedule.of(kernel).irreproducible >= MOST_IRREPRODUCIBLE
        {
            return Ok(());
        }
        // A fault now comes of the altered bytes. Reading a zone is the least likely way.
        let causes = suspects.iter().filter(|it| !matches!(it.flaw, Flaw::Zone(_)));
        let causes = causes.map(|&suspect| self.finding(suspect).certain_if(false)).collect();
        log::expect(self.place, causes);

        self.try_with(launch, &suspects, true)?;
        let mut witnesses = Vec::new();
        (0..self.pieces.len()).try_for_each(|index| self.compare(index, &mut witnesses))?;
        if !witnesses.is_empty() {
            let witnesses = self.cross_examine(launch, &suspects, witnesses, SCREENING)?;
            if witnesses.is_empty() || !self.blame(launch, &suspects, &witnesses)? {
                self.ledger.schedule.of(kernel).irreproducible += 1;
            }
        }
        for index in 0..self.pieces.len() {
            self.restore(index, self.real(index))?;
        }
        self.ledger.memory.wait()
    }

    /// What the real run left in a piece.
    fn real(&self, index: usize) -> DeviceRange {
        self.after[index].as_ref().unwrap_or(&self.pieces[index].before).range()
    }

    fn restore(&mut self, index: usize, from: DeviceRange) -> Result<()> {
        let (piece, memory) = (&self.pieces[index], &mut self.ledger.memory);
        let zones = self.ledger.blocks.get(&piece.key).map(|block| block.zones);
        zones.into_iter().flatten().try_for_each(|zone| memory.fill(zone, POISON))?;
        memory.copy(piece.range, from)
    }

    /// Runs the kernel from the start. Unless it `alters` the suspects it writes their own values to
    /// them, so that races in the kernel meet the same timing.
    fn try_with(
        &mut self,
        launch: &mut CheckedLaunch<'_>,
        suspects: &[Suspect],
        alters: bool,
    ) -> Result<()> {
        for (index, piece) in self.pieces.iter().enumerate() {
            self.restore(index, piece.before.range())?;
        }
        let memory = &mut self.ledger.memory;
        for suspect in suspects {
            let piece = &self.pieces[suspect.piece];
            match suspect.flaw {
                Flaw::Zone(zone) => {
                    memory.fill(zone, if alters { ZONE_IN_TRIAL } else { POISON })?;
                }
                Flaw::Stale => {
                    let refreshed = piece.refreshed.as_ref().filter(|_| alters);
                    memory
                        .copy(piece.range, refreshed.map_or(&piece.before, |it| &it.0).range())?;
                }
                Flaw::Unwritten(value) => {
                    for range in piece.unwritten.iter() {
                        let part = piece.range.part(range.start, range.len());
                        memory.fill(part, if alters { value } else { POISON })?;
                    }
                }
            }
        }
        memory.wait()?;
        rerun(launch)
    }

    /// Compares a piece after the first trial with the real results. A byte that was altered and then
    /// left alone, or poison that was only copied, is no witness, and shows what is still unwritten.
    fn compare(&mut self, index: usize, witnesses: &mut Vec<Witness>) -> Result<()> {
        let (piece, real) = (&self.pieces[index], self.real(index));
        let Ledger { blocks, memory, buffer, .. } = &mut *self.ledger;
        let (mut runs, mut values) = (Runs::default(), [false; 256]);
        for (offset, bytes) in windows(piece.range) {
            let part = |range: DeviceRange| range.part(offset, bytes);
            let [trial, real, start] = match &piece.refreshed {
                Some((start, _)) => memory.read([piece.range, real, start.range()].map(part))?,
                None => memory.read([piece.range, real, DeviceRange::default()].map(part))?,
            };
            if let Some(block) = blocks.get_mut(&piece.key).filter(|_| !start.is_empty()) {
                block.supersede(offset, [start, trial], buffer);
            }
            let most = WITNESSES.min(witnesses.len() + WITNESSES_PER_WINDOW);
            let is_poison = |at: usize| real[at] == POISON && IN_TRIAL.contains(&trial[at]);
            let is_excused = |at: usize| {
                trial[at] == real[at] || is_poison(at) || start.get(at) == Some(&trial[at])
            };
            let parts = |all: Range<usize>, size| {
                let parts = all.clone().step_by(size).map(move |at| at..all.end.min(at + size));
                parts.filter(|part| trial[part.clone()] != real[part.clone()])
            };
            for line in parts(0..bytes, LINE) {
                let is_uniform = |bytes: &[u8]| poison::is_uniform(&bytes[line.clone()]);
                let is_all_poison = is_poison(line.start) && is_uniform(real) && is_uniform(trial);
                if start.get(line.clone()) == Some(&trial[line.clone()]) && !is_all_poison {
                    runs.add_poison(offset + line.start, &real[line]);
                    continue;
                }
                for cell in parts(line, if is_all_poison { LINE } else { CELL }) {
                    if is_all_poison || cell.clone().all(is_poison) {
                        runs.add(offset + cell.start, cell.len());
                        values[usize::from(trial[cell.start])] = true;
                    } else if witnesses.len() < most && !cell.clone().all(is_excused) {
                        let real = cell_value(&real[cell.clone()]);
                        let cell = piece.range.part(offset + cell.start, cell.len());
                        witnesses.push(Witness { cell, real });
                    }
                }
            }
        }
        let source = self.unwritten.iter().zip(IN_TRIAL).find(|&(&other, value)| {
            other != index && values[usize::from(value)] && self.unwritten.len() <= IN_TRIAL.len()
        });
        let source = source.and_then(|(&other, _)| blocks.get(&self.pieces[other].key));
        let source = source
            .map(|it| it.poison_source.clone().unwrap_or((it.section.clone(), self.place.clone())));
        if let Some(block) = blocks.get_mut(&piece.key) {
            block.unwritten = runs.credible(&piece.unwritten).collect();
            let kept = block.poison_source.take().filter(|_| !block.unwritten.is_empty());
            block.poison_source = source.or(kept);
        }
        Ok(())
    }

    fn values_of(&mut self, witnesses: &[Witness]) -> Result<Vec<u32>> {
        self.ledger.memory.read_cells(witnesses.iter().map(|witness| witness.cell))
    }

    /// The witnesses that have their real value whenever the suspects are unaltered, and one other
    /// value whenever they are altered.
    fn cross_examine(
        &mut self,
        launch: &mut CheckedLaunch<'_>,
        suspects: &[Suspect],
        witnesses: Vec<Witness>,
        trials: u32,
    ) -> Result<Vec<Witness>> {
        let mut left: Vec<_> = witnesses.into_iter().map(|witness| (witness, None)).collect();
        for trial in 0..trials {
            // This order has no period that the hardware could share.
            let alters = trial.count_ones() % 2 == 1;
            self.try_with(launch, suspects, alters)?;
            let cells = left.iter().map(|(witness, _)| witness.cell);
            let mut values = self.ledger.memory.read_cells(cells)?.into_iter();
            left.retain_mut(|(witness, altered)| match values.next() {
                Some(value) if alters => {
                    value != witness.real && *altered.get_or_insert(value) == value
                }
                value => value == Some(witness.real),
            });
            if left.is_empty() {
                break;
            }
        }
        Ok(left.into_iter().map(|(witness, _)| witness).collect())
    }

    fn affects(
        &mut self,
        launch: &mut CheckedLaunch<'_>,
        suspects: &[Suspect],
        witnesses: &[Witness],
    ) -> Result<bool> {
        self.try_with(launch, suspects, true)?;
        Ok(self
            .values_of(witnesses)?
            .into_iter()
            .zip(witnesses)
            .any(|(value, it)| value != it.real))
    }

    /// Logs each of `suspects` that affects a witness. Returns whether there was one.
    fn blame(
        &mut self,
        launch: &mut CheckedLaunch<'_>,
        suspects: &[Suspect],
        witnesses: &[Witness],
    ) -> Result<bool> {
        let &[mut suspect] = suspects else {
            let mut has_any = false;
            for half in suspects.chunks(suspects.len().div_ceil(2)) {
                has_any |= self.blamed < MOST_BLAMED
                    && self.affects(launch, half, witnesses)?
                    && self.blame(launch, half, witnesses)?;
            }
            return Ok(has_any);
        };
        if let Flaw::Zone(zone) = suspect.flaw {
            if self.is_overrun {
                return Ok(true);
            }
            let far_end = Flaw::Zone(zone.part(zone.bytes() / 2, usize::MAX));
            self.is_overrun = zone.address() > self.pieces[suspect.piece].key
                && self.affects(launch, &[Suspect { flaw: far_end, ..suspect }], witnesses)?;
        }
        if !log::knows(&self.finding(suspect)) {
            let witnesses = self.cross_examine(launch, suspects, witnesses.into(), PROOF)?;
            if witnesses.is_empty() {
                return Ok(false);
            }
            if let Flaw::Zone(zone) = suspect.flaw {
                suspect.flaw = Flaw::Zone(self.narrow(launch, suspect.piece, zone, &witnesses)?);
            }
        }
        log::add(self.finding(suspect));
        self.blamed += 1;
        Ok(true)
    }

    /// The part of `zone` from the section's edge to the farthest cell that affects a witness.
    fn narrow(
        &mut self,
        launch: &mut CheckedLaunch<'_>,
        piece: usize,
        zone: DeviceRange,
        witnesses: &[Witness],
    ) -> Result<DeviceRange> {
        let is_before = zone.address() < self.pieces[piece].key;
        let split = |cells: usize| {
            let near = zone.bytes().min(cells * CELL);
            let far = zone.bytes() - near;
            match is_before {
                true => (zone.part(far, near), zone.part(0, far)),
                false => (zone.part(0, near), zone.part(near, far)),
            }
        };
        // Most reads are just outside, so the search starts there.
        let (mut read, mut unread) = (0, zone.bytes().div_ceil(CELL));
        while read + 1 < unread {
            let middle = read.midpoint(unread).min((4 * read).max(1));
            let beyond = Suspect { piece, flaw: Flaw::Zone(split(middle).1) };
            *if self.affects(launch, &[beyond], witnesses)? { &mut read } else { &mut unread } =
                middle;
        }
        Ok(split(unread).0)
    }

    fn finding(&self, Suspect { piece, flaw }: Suspect) -> Finding {
        let piece = &self.pieces[piece];
        let block = &self.ledger.blocks[&piece.key];
        let finding = match (flaw, &block.poison_source, &piece.refreshed) {
            (Flaw::Zone(zone), ..) => {
                let is_before = zone.address() < piece.key;
                let mistake = if is_before { READS_BEFORE_START } else { READS_PAST_END };
                mistake.error(&block.section, block.offsets_of(zone))
            }
            (Flaw::Stale, _, Some((_, stale))) => {
                let is_in_map = self.ledger.current.not_uploaded.contains(&piece.key);
                let mistake = if is_in_map { READS_STALE_DESPITE_MAP } else { READS_STALE };
                mistake.error(&block.section, signed(&stale.span)).certain_if(piece.is_certain)
            }
            (_, Some((source, _)), _) => READS_UNWRITTEN.error(source, signed(&(0..source.bytes))),
            _ => {
                let unwritten = Extent::of(piece.unwritten.iter().cloned());
                READS_UNWRITTEN.error(&block.section, signed(&unwritten.span))
            }
        };
        finding.at("kernel", self.place)
    }
}
