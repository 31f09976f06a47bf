//! A damaged ELF image gets an error that names the damage.

use oxload_core::image::{Elf, Image, ImageError};

use crate::builder::{Cubin, PROGBITS, put};
use crate::{sample, symbol};

const CUBIN: &str = "cubins/cuda12-sm_90.cubin";

fn error_after(offset: usize, field: &[u8]) -> Option<ImageError> {
    let mut file = sample(CUBIN);
    put(&mut file, offset, field);
    Image::parse(&file).err()
}

fn offset_at(field: usize) -> usize {
    usize::from_le_bytes(*sample(CUBIN)[field..].first_chunk().unwrap())
}

/// The offset of a section's header. ptxas puts `.strtab` at index 2 and `.symtab` at 3.
fn section_header(index: usize) -> usize {
    offset_at(40) + 64 * index
}

#[test]
fn every_truncation_is_noticed() {
    let file = sample(CUBIN);
    for length in 4..file.len() {
        assert_eq!(Image::parse(&file[..length]).err(), Some(ImageError::TruncatedElf), "{length}");
    }
}

#[test]
fn damage_to_the_header_is_named() {
    assert_eq!(Elf::parse(b"#!/bin/sh").err(), Some(ImageError::NotElf));
    assert_eq!(error_after(4, &[1]), Some(ImageError::ElfEncoding));
    assert_eq!(error_after(5, &[2]), Some(ImageError::ElfEncoding));
    assert_eq!(error_after(8, &[9]), Some(ImageError::CubinAbi(9)));
    assert_eq!(error_after(18, &[224]), Some(ImageError::ForeignMachine(224)));
    assert_eq!(error_after(40, &[0xff; 8]), Some(ImageError::TruncatedElf));
    assert_eq!(error_after(58, &[40]), Some(ImageError::BrokenSectionTable));
    assert_eq!(error_after(60, &[0xff; 2]), Some(ImageError::TruncatedElf));
    assert_eq!(error_after(62, &[200]), Some(ImageError::BrokenSectionTable));
}

#[test]
fn damage_to_the_symbol_table_is_named() {
    let (strings, symbols) = (section_header(2), section_header(3));
    assert_eq!(error_after(symbols + 24, &[0xff; 8]), Some(ImageError::TruncatedElf));
    assert_eq!(error_after(symbols + 32, &[25, 0]), Some(ImageError::BrokenSymbolTable));
    assert_eq!(error_after(symbols + 40, &[200]), Some(ImageError::BrokenSectionTable));
    assert_eq!(error_after(symbols + 40, &[0]), Some(ImageError::BrokenSectionTable));
    assert_eq!(error_after(strings + 32, &[5, 0]), Some(ImageError::BrokenSymbolTable));
    let first_name = offset_at(symbols + 24) + 24;
    assert_eq!(error_after(first_name, &[0xff; 4]), Some(ImageError::BrokenSymbolTable));
}

#[test]
fn a_file_without_sections_has_no_symbols() {
    let mut file = sample(CUBIN);
    put(&mut file, 40, [0; 8]);
    assert_eq!(Elf::parse(&file).unwrap().symbols().count(), 0);
}

#[test]
fn a_symbol_must_lie_inside_its_section() {
    let mut cubin = Cubin::new();
    let data = cubin.section(".nv.global.init", PROGBITS, 0, &[1; 4]);
    cubin.variable("too_long", data, 5);
    cubin.variable("huge", data, u64::MAX);
    cubin.variable("nowhere", 1000, 1);
    let file = cubin.finish();
    let elf = Elf::parse(&file).unwrap();
    for name in ["too_long", "huge", "nowhere"] {
        assert_eq!(elf.contents(&symbol(&elf, name)), Err(ImageError::MisplacedSymbol), "{name}");
    }
}
