//! Real cubins of CUDA 12 and 13, against what `cuobjdump` says of each.

use std::fs;

use oxload_core::image::{Arch, Image, ImageError, Resources, SymbolKind, Target, best_for};

use crate::{names, sample, sample_path, symbol};

/// Calls `check` with each cubin's name, image and listing.
fn for_each_cubin(check: impl Fn(&str, Image<'_>, &str)) {
    let paths = fs::read_dir(sample_path("cubins")).unwrap().map(|entry| entry.unwrap().path());
    let cubins: Vec<_> = paths.filter(|path| path.extension().unwrap() == "cubin").collect();
    assert!(cubins.len() >= 18);
    for path in cubins {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let listing = fs::read_to_string(path.with_extension("txt")).unwrap();
        check(name, Image::parse(&fs::read(&path).unwrap()).expect(name), &listing);
    }
}

/// The defined symbols whose line in a listing has `word`.
fn listed<'a>(listing: &'a str, word: &str) -> Vec<&'a str> {
    let lines = listing.lines().filter(|line| line.contains(word) && !line.contains(" U "));
    lines.map(|line| line.split_whitespace().last().unwrap()).collect()
}

#[test]
fn the_architecture_is_cuobjdumps() {
    for_each_cubin(|name, image, listing| {
        let Target::Cubin(Arch { sm, specific }) = image.target() else { panic!("{name}") };
        let arch = format!("sm={sm}{}", if specific { "a" } else { "" });
        assert_eq!(listing.lines().next().unwrap(), arch, "{name}");
    });
}

#[test]
fn the_kernels_are_cuobjdumps() {
    for_each_cubin(|name, image, listing| {
        let kernels = names(image.elf().unwrap().kernels());
        assert_eq!(kernels, listed(listing, "STO_ENTRY"), "{name}");
        assert_eq!(kernels.len(), 2, "{name}");
    });
}

#[test]
fn the_globals_are_cuobjdumps_objects_outside_shared_memory() {
    for_each_cubin(|name, image, listing| {
        let mut objects = listed(listing, "_OBJECT");
        objects
            .retain(|object| !object.contains("tile") && !object.starts_with("__nv_reservedSMEM"));
        assert_eq!(names(image.elf().unwrap().globals()), objects, "{name}");
    });
}

#[test]
fn symbols_have_the_sizes_and_values_of_the_source() {
    for_each_cubin(|name, image, _| {
        let elf = image.elf().unwrap();
        let contents = |variable| elf.contents(&symbol(&elf, variable));
        assert_eq!(contents("initialised"), Ok(Some(&[7, 0, 0, 0, 9, 0, 0, 0][..])), "{name}");
        assert_eq!(contents("factor"), Ok(Some(&[3, 0, 0, 0][..])), "{name}");
        assert_eq!(contents("zeroed"), Ok(None), "{name}");
        assert_eq!(symbol(&elf, "zeroed").size(), 32, "{name}");

        let import = symbol(&elf, "vprintf");
        assert_eq!((import.kind(), import.is_defined()), (SymbolKind::Function, false), "{name}");
        assert_eq!(contents("vprintf"), Err(ImageError::MisplacedSymbol), "{name}");
    });
}

#[test]
fn resources_are_read_whatever_the_toolkit_and_architecture() {
    for_each_cubin(|name, image, _| {
        let elf = image.elf().unwrap();
        let mut scratch = vec![Resources::default(); elf.section_count()];
        let found: Vec<_> = elf.kernel_resources(&mut scratch).collect();
        assert_eq!(found.len(), 2, "{name}");
        for (kernel, it) in found {
            assert_eq!(it.shared_bytes, if kernel.name() == b"scale" { 0 } else { 32 }, "{name}");
            assert!((4..=40).contains(&it.registers) && it.spills == 0, "{name}");
        }
    });
}

/// The expected figures are those of the toolkit's `cuda_occupancy.h`.
#[test]
fn occupancy_is_limited_by_warps_blocks_registers_and_shared_memory() {
    for (sm, threads, registers, shared_bytes, blocks) in [
        (90, 128, 32, 0, 16),
        (90, 32, 32, 0, 32),
        (90, 128, 33, 0, 12),
        (90, 1024, 72, 0, 0),
        (80, 128, 32, 40_000, 4),
        (86, 96, 168, 0, 4),
        (75, 64, 16, 16_384, 4),
    ] {
        let resources = Resources { registers, shared_bytes, ..Resources::default() };
        assert_eq!(resources.occupancy(sm, threads, 0).unwrap().blocks, blocks, "{resources:?}");
    }
    assert_eq!(Resources::default().occupancy(130, 128, 0), None);
}

#[test]
fn alignment_does_not_matter() {
    let cubin = sample("cubins/cuda13-sm_90.cubin");
    for offset in 0..8 {
        let shifted = [&[0; 8][..offset], &cubin].concat();
        let elf = Image::parse(&shifted[offset..]).unwrap().elf().unwrap();
        assert_eq!(names(elf.kernels()), ["_Z6reporti", "scale"]);
    }
}

#[test]
fn the_closest_compatible_cubin_is_chosen() {
    let archs = ["sm_80", "sm_86", "sm_70", "sm_90", "sm_90a", "sm_100a", "sm_120"];
    let files = archs.map(|arch| sample(&format!("cubins/cuda12-{arch}.cubin")));
    let others = [sample("kernels.ptx"), sample("kernels.fatbin")];
    let choose = |sm| {
        let images = others.iter().chain(&files).map(|file| Image::parse(file).unwrap());
        let best = best_for(images, sm)?;
        Some(archs[files.iter().position(|file| file == best.bytes()).unwrap()])
    };
    assert_eq!(choose(61), None);
    assert_eq!(choose(75), Some("sm_70"));
    assert_eq!(choose(80), Some("sm_80"));
    assert_eq!(choose(89), Some("sm_86"));
    assert_eq!(choose(90), Some("sm_90a"));
    assert_eq!(choose(100), Some("sm_100a"));
    assert_eq!(choose(103), None);
    assert_eq!(choose(121), Some("sm_120"));
}

#[test]
fn of_equal_cubins_the_first_is_chosen() {
    let files = [sample("cubins/cuda13-sm_90.cubin"), sample("cubins/cuda12-sm_90.cubin")];
    let best = best_for(files.iter().map(|file| Image::parse(file).unwrap()), 90).unwrap();
    assert_eq!(best.bytes(), files[0]);
}
