//! Everything that can be asked of an ELF file.

#![no_main]

use std::hint::black_box;

use libfuzzer_sys::fuzz_target;
use oxload_core::image::{Containers, Elf, Image, SymbolKind, Target, best_for, described_kernel};

fuzz_target!(|file: &[u8]| {
    if let Ok(elf) = Elf::parse(file) {
        check_symbols(&elf);
        black_box(elf.section(Containers::SECTION));
    }
    if let Ok(image) = Image::parse(file) {
        let is_elf = matches!(image.target(), Target::Cubin(_) | Target::Host);
        assert_eq!(image.elf().is_some(), is_elf);
        if let Target::Cubin(arch) = image.target() {
            assert!(best_for([image].into_iter(), arch.sm).is_some());
            assert!(best_for([image].into_iter(), arch.sm + 10).is_none());
        }
    }
});

fn check_symbols(elf: &Elf<'_>) {
    for symbol in elf.symbols() {
        assert_eq!(symbol.name(), symbol.c_name().to_bytes());
        if let Ok(Some(contents)) = elf.contents(&symbol) {
            assert_eq!(contents.len() as u64, symbol.size());
        }
        if let Some((_, description)) = described_kernel(symbol.name()) {
            assert!(elf.kernel_info(&symbol, description).is_err() || symbol.size() <= 48);
        }
    }
    let mut scratch = vec![Default::default(); elf.section_count()];
    for (_, resources) in elf.kernel_resources(&mut scratch) {
        assert!(resources.occupancy(90, 128, 0).is_none_or(|it| it.fraction <= 1.0));
    }
    assert!(elf.kernels().all(|kernel| kernel.is_defined()));
    assert!(elf.referrers(b"_").count() <= elf.referrers(b"").count());
    assert!(
        elf.globals().all(|global| global.is_defined() && global.kind() == SymbolKind::Variable)
    );
}
