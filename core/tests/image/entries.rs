//! Entry tables whose format is hard to tell.

use oxload_core::image::{Entries, Entry, EntryFlags, ImageError};

const GLOBAL: Entry =
    Entry { address: 0x1000, name: 0x2000, size: 8, flags: EntryFlags::INDIRECT, data: 5 };
/// Its first ten bytes, in the old format, are those that start every record of the new one.
const REQUIRES: Entry =
    Entry { address: 0, name: 0x7_0001, size: 0, flags: EntryFlags::REQUIRES, data: 8 };

fn old(entry: Entry) -> Vec<u8> {
    let last = u64::from(entry.flags.bits()) | entry.data << 32;
    [entry.address as u64, entry.name as u64, entry.size, last].map(u64::to_le_bytes).concat()
}

fn new(entry: Entry, kind: u64) -> Vec<u8> {
    let head = 1 | kind << 16 | u64::from(entry.flags.bits()) << 32;
    let words = [0, head, entry.address as u64, entry.name as u64, entry.size, entry.data, 0];
    words.map(u64::to_le_bytes).concat()
}

fn parse(table: &[u8]) -> Result<Vec<Entry>, ImageError> {
    Entries::parse(table).map(Iterator::collect)
}

#[test]
fn a_length_that_fits_both_formats_is_settled_by_every_record() {
    let seven = [REQUIRES, GLOBAL, GLOBAL, GLOBAL, GLOBAL, GLOBAL, GLOBAL];
    assert_eq!(parse(&seven.map(old).concat()).unwrap(), seven);
    let four = [REQUIRES, GLOBAL, GLOBAL, GLOBAL];
    assert_eq!(parse(&four.map(|entry| new(entry, 1)).concat()).unwrap(), four);
}

#[test]
fn entries_of_cuda_and_hip_are_skipped() {
    let table = [new(REQUIRES, 2), new(GLOBAL, 1), new(REQUIRES, 4)].concat();
    assert_eq!(parse(&table).unwrap(), [GLOBAL]);
}

#[test]
fn unknown_flags_are_kept() {
    let entry = Entry { flags: EntryFlags::from_bits_retain(0x21), ..GLOBAL };
    assert_eq!(parse(&old(entry)).unwrap(), [entry]);
}

#[test]
fn a_table_may_be_empty_but_not_ragged() {
    assert_eq!(parse(&[]), Ok(vec![]));
    assert_eq!(parse(&old(GLOBAL)[..31]), Err(ImageError::BrokenEntryTable));
    assert_eq!(parse(&[0xff; 56]), Err(ImageError::BrokenEntryTable));
}
