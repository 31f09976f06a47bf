//! Mistakes that show in a construct's items, before it does anything.

use std::sync::Arc;

use oxload_core::mapping::{Construct, MapType, Slot};

use super::finding::{Finding, Kind, Mistake, Place, Section, signed};
use super::ledger::{FREED_WHILE_MAPPED, Ledger};
use super::{heap, log};
use crate::fault::variable_at;

const PAST_ALLOCATION: Mistake = Mistake {
    kind: Kind::HostRange,
    message: "{} extends past the end of its host variable or allocation",
    fix: "shorten the section, or allocate more; in C, a section is [start:length]",
};
const BEFORE_ALLOCATION: Mistake = Mistake {
    kind: Kind::HostRange,
    message: "{} starts before its host allocation",
    fix: "start the section later",
};
const FREED_AND_COPIED: Mistake =
    Mistake { message: "{} is copied after its host memory was freed", ..FREED_WHILE_MAPPED };
const NOT_MAPPED: Mistake = Mistake {
    kind: Kind::NoEffect,
    message: "{} is not copied, as it is not mapped",
    fix: "map it first with `target enter data` or `target data`, or remove the construct",
};
const PARTLY_MAPPED: Mistake = Mistake {
    kind: Kind::NoEffect,
    message: "{} is not copied, as only a part of it is mapped",
    fix: "name a section that lies within the mapped one, or map all of it",
};

/// `malloc` may well have left this many spare bytes after an allocation.
const HARMLESS: usize = 16;

/// Logs `finding`, and stops the program if its copy `does_harm`.
fn refuse(finding: Finding, does_harm: bool) {
    let stops = does_harm && !log::is_suppressed(&finding);
    log::add(finding);
    if stops {
        log::stop("the copy would use memory that belongs to other data");
    }
}

pub fn check(ledger: &Ledger, construct: Construct, place: &Arc<Place>, slot: &Slot) {
    let (kind, bytes) = (slot.item.kind, slot.item.bytes);
    let unnamed = MapType::LITERAL | MapType::ATTACH | MapType::IMPLICIT | MapType::MAPPER;
    if bytes == 0 || kind.intersects(unnamed) || ledger.environment.is_unified() {
        return;
    }
    let is_copied = kind.intersects(MapType::TO | MapType::FROM);
    let range = slot.item.begin..slot.item.begin + bytes;
    let finding = |mistake: Mistake, offsets| -> Finding {
        let section = Section::new(slot.item.variable(), None);
        mistake.error(&section, signed(&offsets)).at("construct", place)
    };

    let allocation = heap::allocation_in(&range);
    if let Some(owner) = allocation.clone().or_else(|| variable_at(range.start))
        && (range.start < owner.start || range.end > owner.end)
        && allocation.is_none_or(|allocation| heap::is_intact(allocation.start))
        && (is_copied || construct != Construct::Exit)
    {
        let finding = match range.start < owner.start {
            true => finding(BEFORE_ALLOCATION, 0..owner.start - range.start),
            false => finding(PAST_ALLOCATION, owner.end - range.start..bytes),
        };
        // Some programs give a device-only array a host address that has no memory behind it.
        let copies_back = kind.contains(MapType::FROM) && construct != Construct::Enter;
        refuse(finding.certain_if(is_copied), copies_back && range.end > owner.end + HARMLESS);
    }

    let needs_mapping = match construct {
        Construct::Update => is_copied,
        Construct::Exit => kind.contains(MapType::FROM),
        Construct::Target | Construct::Enter => false,
    };
    if (needs_mapping || is_copied && kind.contains(MapType::ALWAYS))
        && let Some(block) = ledger.mappings_in(range.clone()).next()
        && let Some(freed) = &block.freed
    {
        let finding = FREED_AND_COPIED.error(&block.section, signed(&(0..block.copy.bytes())));
        refuse(finding.at("construct", place).at("freed", freed), true);
    }
    if needs_mapping && !kind.contains(MapType::PRESENT) {
        match ledger.mappings_in(range.clone()).next() {
            Some(block)
                if block.host <= Some(range.start) && range.end <= block.host_range().end => {}
            Some(block) => {
                let mut finding = finding(PARTLY_MAPPED, 0..bytes);
                finding.places.extend(block.section.place.clone().map(|place| ("mapped", place)));
                log::add(finding);
            }
            None if ledger.environment.is_present(range.start) => {}
            // OpenMP allows this, and code that runs with or without device data relies on it.
            None => log::add(finding(NOT_MAPPED, 0..bytes).certain_if(false)),
        }
    }
}
