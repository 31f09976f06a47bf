//! What becomes of a block's bytes: results that the host never gets, and poison that it does.

use std::ops::Range;
use std::sync::Arc;

use oxload_core::Result;

use super::block::{Block, differing_words};
use super::finding::{Kind, Mistake, Place, signed};
use super::log;
use super::memory::{Memory, WINDOW, windows};
use super::poison::{self, CELL, Extent, Runs};
use super::trials::READS_UNWRITTEN;
use super::watch::{self, Trap};
use crate::fault::read_host;

const DROPPED: Mistake = Mistake {
    kind: Kind::StaleOnHost,
    message: "what a kernel wrote to {} is dropped",
    fix: "map all of it with `from` or `tofrom`; if it is scratch space, map it with `alloc`",
};
const READ_AFTER_DROP: Mistake = Mistake {
    kind: Kind::StaleOnHost,
    message: "the host reads {}, but what a kernel wrote to it was dropped",
    fix: "copy all of it back before it is unmapped, with `from`, `tofrom` or `target update from`",
};
const READ_WHILE_MAPPED: Mistake = Mistake {
    kind: Kind::StaleOnHost,
    message: "the host reads a stale copy of {}",
    fix: "add `target update from({})` after the kernel; `map(from:)` copies nothing while the data stays mapped",
};
const UNWRITTEN_COPIED: Mistake = Mistake {
    kind: Kind::Uninitialized,
    message: "bytes of {} that were never written are copied to the host",
    fix: "map it with `tofrom`, copy back only what the kernel writes, or write all of it",
};

/// The bytes that a kernel wrote and the host does not have, or with `first_only` the first of them.
fn undelivered(
    block: &mut Block,
    memory: &mut Memory,
    buffer: &mut [u8],
    first_only: bool,
) -> Result<Extent> {
    let mut extent = Extent::default();
    let (Some(address), Some(results)) = (block.host, &block.results) else { return Ok(extent) };
    for range in results.uncopied.iter() {
        for (offset, bytes) in windows(block.copy.part(range.start, range.len())) {
            let (offset, host) = (range.start + offset, &mut buffer[..bytes]);
            if !read_host(address + offset, host) {
                return Ok(Extent::default());
            }
            let [device] = memory.read([block.copy.part(offset, bytes)])?;
            let shadow = block.shadow.as_mut().map(|shadow| &shadow.bytes()[offset..][..bytes]);
            for word in differing_words(host, device) {
                for cell in word.clone().step_by(CELL).map(|at| at..word.end.min(at + CELL)) {
                    let new = &device[cell.clone()];
                    let is_result = !poison::is_poison(new)
                        && shadow.is_none_or(|shadow| shadow[cell.clone()] != *new)
                        && !block.attached.contains(&(offset + cell.start));
                    if is_result && host[cell.clone()] != *new {
                        extent.add(offset + cell.start..offset + cell.end);
                    }
                }
                if first_only && extent.count > 0 {
                    return Ok(extent);
                }
            }
        }
    }
    Ok(extent)
}

/// A lone scalar is how programs test whether memory is shared, so reading one is only a note.
fn is_array(block: &Block) -> bool {
    block.copy.bytes() > CELL
}

/// The trap for a host that reads a mapping whose results it has not fetched.
pub fn while_mapped(
    block: &mut Block,
    memory: &mut Memory,
    buffer: &mut [u8],
) -> Result<Option<Trap>> {
    let Extent { span, count } = undelivered(block, memory, buffer, true)?;
    let Some(results) = block.results.as_ref().filter(|_| count > 0) else { return Ok(None) };
    let finding = READ_WHILE_MAPPED
        .error(&block.section, signed(&(span.start..span.start + CELL.min(count))));
    let finding = finding.at("written", &results.kernel).certain_if(is_array(block));
    let address = block.host_range().start + span.start;
    Ok(Some(Trap { address, finding, certain_at: Some(results.downloads) }))
}

/// Judges a mapping that the construct at `place` removes.
pub fn unmapped(
    block: &mut Block,
    memory: &mut Memory,
    buffer: &mut [u8],
    place: &Arc<Place>,
) -> Result<Option<Trap>> {
    let Extent { span, count } = undelivered(block, memory, buffer, false)?;
    let Some(results) = block.results.as_ref().filter(|_| count > 0) else { return Ok(None) };
    let finding = |mistake: Mistake| {
        let finding = mistake.error(&block.section, signed(&span));
        finding.at("dropped", place).at("written", &results.kernel)
    };
    let is_all_lost = results.downloads == watch::downloads() || !watch::is_possible();
    // Less than that is likely to be a halo, and what a later kernel was given to be its input.
    let is_likely = match results.is_partly_copied {
        true => 4 * count >= block.copy.bytes(),
        false => is_all_lost && block.was_uploaded && is_array(block),
    };
    if is_likely && block.user.as_ref().is_none_or(|user| *user == results.kernel) {
        log::add(finding(DROPPED).certain_if(false));
    }
    let finding = finding(READ_AFTER_DROP).certain_if(is_array(block));
    let address = block.host_range().start + span.start;
    Ok(Some(Trap { address, finding, certain_at: Some(results.downloads) }))
}

/// Judges the `offsets` of `block` that the construct at `place` has copied to the `address`.
pub fn downloaded(
    block: &Block,
    (offsets, address): (Range<usize>, usize),
    buffer: &mut [u8],
    place: &Arc<Place>,
) -> Option<Trap> {
    let mut runs = Runs::default();
    for range in block.unwritten.overlapping(&offsets) {
        let range = range.start.max(offsets.start)..range.end.min(offsets.end);
        for offset in range.clone().step_by(WINDOW) {
            let arrived = &mut buffer[..WINDOW.min(range.end - offset)];
            read_host(address + offset - offsets.start, arrived).then_some(())?;
            runs.add_poison(offset, arrived);
        }
    }
    let Extent { span, count } = Extent::of(runs.credible(&block.unwritten));
    let finding = match &block.poison_source {
        _ if count == 0 => return None,
        Some((source, kernel)) => {
            READS_UNWRITTEN.error(source, signed(&(0..source.bytes))).at("kernel", kernel)
        }
        None => UNWRITTEN_COPIED.error(&block.section, signed(&span)),
    };
    let finding = finding.at("copied back", place);
    // The bytes do no harm unless the host reads them. A few are likely to be a halo or padding.
    if 4 * count >= offsets.len() {
        log::add(finding.clone().certain_if(count > CELL && !watch::is_possible()));
    }
    Some(Trap { address: address + span.start - offsets.start, finding, certain_at: None })
}
