//! Kernel metadata that the samples lack.

use oxload_core::image::{Description, Elf, ExecMode, ImageError, KernelInfo, described_kernel};

use crate::builder::{Cubin, NOBITS, put};
use crate::symbol;

#[test]
fn every_mode_is_decoded_and_no_other() {
    use ExecMode::*;
    let known = [(0, Bare), (1, Generic), (2, Spmd), (3, GenericSpmd), (6, SpmdNoLoop)];
    for value in 0..=u8::MAX {
        let mode = known.iter().find(|&&(known, _)| known == value).map(|&(_, mode)| mode);
        let expected = mode.map(KernelInfo::new).ok_or(ImageError::ExecModeValue(value));
        assert_eq!(KernelInfo::from_exec_mode(&[value]), expected);
        let mut environment = [0; 48];
        environment[2] = value;
        assert_eq!(KernelInfo::from_environment(&environment), expected);
    }
}

#[test]
fn a_wrong_size_is_reported() {
    assert_eq!(KernelInfo::from_exec_mode(&[1, 0, 0, 0]), Err(ImageError::ExecModeSize(4)));
    assert_eq!(KernelInfo::from_environment(&[0; 56]), Err(ImageError::EnvironmentSize(56)));
}

#[test]
fn negative_fields_are_unset_and_large_ones_do_not_overflow() {
    let with_fields = |value: i32| {
        let mut environment = [0; 48];
        put(&mut environment, 4, value.to_le_bytes().repeat(6));
        KernelInfo::from_environment(&environment).unwrap()
    };
    assert_eq!(with_fields(-1), KernelInfo::new(ExecMode::Bare));
    assert_eq!(with_fields(1 << 30).reduction_bytes, 1 << 60);
}

#[test]
fn metadata_without_bytes_in_the_file_reads_as_zeros() {
    let mut cubin = Cubin::new();
    let zeros = cubin.section(".nv.global", NOBITS, 0, &[0xff; 48]);
    for (name, size) in [("mode", 1), ("environment", 48), ("huge", u64::MAX)] {
        cubin.variable(name, zeros, size);
    }
    let file = cubin.finish();
    let elf = Elf::parse(&file).unwrap();
    let info = |name, description| elf.kernel_info(&symbol(&elf, name), description);

    assert_eq!(info("mode", Description::ExecMode), Ok(KernelInfo::new(ExecMode::Bare)));
    assert_eq!(info("environment", Description::Environment), Ok(KernelInfo::new(ExecMode::Bare)));
    assert_eq!(info("mode", Description::Environment), Err(ImageError::EnvironmentSize(1)));
    assert_eq!(info("huge", Description::ExecMode), Err(ImageError::ExecModeSize(u32::MAX)));
}

#[test]
fn only_the_two_suffixes_describe_a_kernel() {
    assert_eq!(described_kernel(b"k_exec_mode"), Some((&b"k"[..], Description::ExecMode)));
    assert_eq!(described_kernel(b"k_dynamic_environment"), None);
    assert_eq!(described_kernel(b"k_exec_mode_l3"), None);
}
