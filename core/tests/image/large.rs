//! Files with more sections than 16 bits count, and files that ask for more than linear work.

use oxload_core::image::{Elf, ImageError};

use crate::builder::{Cubin, PROGBITS, put};

#[test]
fn sections_are_reached_past_the_reserved_indices() {
    let mut cubin = Cubin::new();
    for number in 0..70_000_u32 {
        let section = cubin.section(&format!(".data{number}"), PROGBITS, 0, &number.to_le_bytes());
        cubin.variable("v", section, 4);
    }
    let file = cubin.finish();
    let elf = Elf::parse(&file).unwrap();

    assert_eq!(elf.section(".data69999"), Some(&69_999_u32.to_le_bytes()[..]));
    let value = |global| elf.contents(&global).unwrap().unwrap().try_into().unwrap();
    assert!(elf.globals().map(value).map(u32::from_le_bytes).eq(0..70_000));
}

#[test]
fn an_extended_count_cannot_exceed_the_file() {
    let mut file = Cubin::new().finish();
    let first_section = file.len() - 5 * 64;
    for count in [6, 1 << 58, u64::MAX] {
        put(&mut file, first_section + 32, count.to_le_bytes());
        assert_eq!(Elf::parse(&file).err(), Some(ImageError::TruncatedElf), "{count}");
    }
}

#[test]
fn names_may_share_tails_but_not_quadratically() {
    let parse = |sharers| {
        let mut cubin = Cubin::new();
        cubin.variable(&"x".repeat(100_000), 0, 0);
        (0..sharers).for_each(|_| cubin.variable_sharing_name());
        Elf::parse(&cubin.finish()).map(|elf| elf.symbols().count())
    };
    assert_eq!(parse(10), Ok(11));
    assert_eq!(parse(50_000), Err(ImageError::OverlappingNames));
}
