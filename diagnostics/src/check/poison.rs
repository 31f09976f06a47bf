//! The bytes that stand for memory which nobody has written.

use std::ops::Range;

use rangemap::RangeSet;

/// What new memory and red zones hold. As a float it is nearly zero, as new memory often is.
pub const POISON: u8 = 0x9d;
/// What a red zone holds in a trial.
pub const ZONE_IN_TRIAL: u8 = 0x46;
/// What unwritten memory holds in a trial. Each block gets its own, so that a copy shows its source.
/// As floats, all are too large to be rounded away.
pub const IN_TRIAL: [u8; 16] = *b"HJLNPRTVXZ\\^`bdf";

/// Poison is tracked in cells of this many bytes.
pub const CELL: usize = 4;
/// Memory is compared in lines of this many bytes, and only a mixed line cell by cell.
pub const LINE: usize = 512;

const MOST_SHORT_RUNS: usize = 512;

/// Whether all of `bytes` are equal to the first.
pub fn is_uniform(bytes: &[u8]) -> bool {
    bytes.split_first().is_none_or(|(_, rest)| rest == &bytes[..rest.len()])
}

pub fn is_poison(bytes: &[u8]) -> bool {
    bytes.first() == Some(&POISON) && is_uniform(bytes)
}

/// From the first to the last cell that is not poison.
pub fn damage(bytes: &[u8]) -> Option<Range<usize>> {
    let is_written = |&byte: &u8| byte != POISON;
    let first = Some(bytes).filter(|it| !is_poison(it))?.iter().position(is_written)?;
    Some(first / CELL * CELL..(bytes.iter().rposition(is_written)? + 1).next_multiple_of(CELL))
}

/// Collects the runs of cells that seem unwritten, in ascending order.
#[derive(Default)]
pub struct Runs(Vec<Range<usize>>);

impl Runs {
    pub fn add(&mut self, offset: usize, bytes: usize) {
        let is_crowded = self.0.len() > MOST_SHORT_RUNS;
        match self.0.last_mut() {
            Some(last) if last.end == offset => last.end += bytes,
            // Countless short runs are the unused members of structs, and too dear to keep.
            Some(last) if is_crowded && last.len() < LINE => *last = offset..offset + bytes,
            _ => self.0.push(offset..offset + bytes),
        }
    }

    /// Adds the poison in `bytes`, which lie at `offset`.
    pub fn add_poison(&mut self, offset: usize, bytes: &[u8]) {
        for (line, offset) in bytes.chunks(LINE).zip((offset..).step_by(LINE)) {
            if is_poison(line) {
                self.add(offset, line.len());
            } else if line.contains(&POISON) {
                let cells = line.chunks(CELL).zip((offset..).step_by(CELL));
                let cells = cells.filter(|(cell, _)| cell[0] == POISON && is_poison(cell));
                cells.for_each(|(cell, offset)| self.add(offset, cell.len()));
            }
        }
    }

    /// The runs that are unlikely to be padding, or data that happens to look like poison: those of
    /// several cells, and those at an edge of what was unwritten `before`.
    pub fn credible(self, before: &RangeSet<usize>) -> impl Iterator<Item = Range<usize>> {
        self.0.into_iter().filter(|run| {
            let is_at_edge = |old: &Range<usize>| {
                old == run || run.len() == CELL && (old.start == run.start || old.end == run.end)
            };
            run.len() >= 2 * CELL || before.get(&run.start).is_some_and(is_at_edge)
        })
    }
}

/// From the first to the last of `offsets`, and how many there are.
#[derive(Clone, Default)]
pub struct Extent {
    pub span: Range<usize>,
    pub count: usize,
}

impl Extent {
    /// Adds offsets that lie after all earlier ones.
    pub fn add(&mut self, offsets: Range<usize>) {
        self.span = if self.count == 0 { offsets.start } else { self.span.start }..offsets.end;
        self.count += offsets.len();
    }

    pub fn of(ranges: impl Iterator<Item = Range<usize>>) -> Self {
        let mut extent = Self::default();
        ranges.for_each(|range| extent.add(range));
        extent
    }
}
