//! An entry table in either format.

#![no_main]

use libfuzzer_sys::fuzz_target;
use oxload_core::image::Entries;

fuzz_target!(|table: &[u8]| {
    let (fits_old, fits_new) = (table.len().is_multiple_of(32), table.len().is_multiple_of(56));
    match Entries::parse(table).map(Iterator::count) {
        Ok(count) if fits_new => assert!(count <= table.len() / 56 || count * 32 == table.len()),
        Ok(count) => assert_eq!(count * 32, table.len()),
        Err(_) => assert!(!fits_old),
    }
});
