//! `samples/regions.c`, as clang 16, 19 and 22 link it.

use std::collections::BTreeMap;

use oxload_core::image::{
    Arch, Container, Containers, Elf, Entries, EntryFlags, ExecMode, Image, KernelInfo, KernelName,
    Target, described_kernel,
};

use crate::{names, sample, symbol};

fn offloading_section(program: &[u8]) -> &[u8] {
    Elf::parse(program).unwrap().section(Containers::SECTION).unwrap()
}

fn only_container(program: &[u8]) -> Container<'_> {
    let mut containers = Containers::new(offloading_section(program));
    let container = containers.next().unwrap().unwrap();
    assert!(containers.next().is_none());
    container
}

fn line_of(kernel: &[u8]) -> u32 {
    let KernelName::Region(region) = KernelName::split(kernel) else { panic!("not a region") };
    assert_eq!(region.parent, b"main");
    region.line
}

/// The metadata of the plain `target` region, and that of the reduction.
fn kernel_infos(program: &str) -> [KernelInfo; 2] {
    let program = sample(program);
    let elf = only_container(&program).image().unwrap().elf().unwrap();
    let mut infos = BTreeMap::new();
    for symbol in elf.symbols() {
        if let Some((kernel, description)) = described_kernel(symbol.name()) {
            assert!(elf.kernels().any(|known| known.name() == kernel));
            infos.insert(line_of(kernel), elf.kernel_info(&symbol, description).unwrap());
        }
    }
    [infos[&11], infos[&13]]
}

#[test]
fn a_gpu_program_holds_one_cubin() {
    for name in ["clang16-gpu.elf", "clang19-gpu.elf", "clang22-gpu.elf"] {
        let program = sample(name);
        let container = only_container(&program);
        assert_eq!(container.triple(), Some(&b"nvptx64-nvidia-cuda"[..]), "{name}");
        assert_eq!(container.arch(), Some(&b"sm_90"[..]), "{name}");

        // Clang 16 registers the container, and later versions the payload.
        for registered in [offloading_section(&program), container.payload()] {
            let image = Image::parse(registered).unwrap();
            assert_eq!(image.target(), Target::Cubin(Arch { sm: 90, specific: false }), "{name}");
            assert_eq!(image.bytes(), container.payload(), "{name}");
        }
    }
}

#[test]
fn clang_16_records_only_the_mode() {
    let modes = [ExecMode::GenericSpmd, ExecMode::Spmd];
    assert_eq!(kernel_infos("clang16-gpu.elf"), modes.map(KernelInfo::new));
}

#[test]
fn later_clangs_record_limits_and_reductions() {
    for name in ["clang19-gpu.elf", "clang22-gpu.elf"] {
        let [plain, reduction] = kernel_infos(name);
        assert_eq!((plain.max_threads, plain.reduction_bytes), (128, 0), "{name}");
        assert_eq!(
            reduction,
            KernelInfo {
                mode: ExecMode::Spmd,
                min_threads: 1,
                max_threads: 64,
                reduction_bytes: 8 * 1024
            },
            "{name}"
        );
    }
}

#[test]
fn entry_tables_list_the_globals_and_kernels() {
    for (name, section) in [
        ("clang16-gpu.elf", "omp_offloading_entries"),
        ("clang19-gpu.elf", "omp_offloading_entries"),
        ("clang22-gpu.elf", "llvm_offload_entries"),
    ] {
        let program = sample(name);
        let table = Elf::parse(&program).unwrap().section(section).unwrap();
        let entries = Entries::parse(table).unwrap();
        assert!(entries.clone().all(|entry| entry.address != 0 && entry.name != 0), "{name}");
        let mut entries: Vec<_> = entries.map(|entry| (entry.size, entry.flags)).collect();
        entries.sort_by_key(|&(size, _)| size);
        let plain = EntryFlags::empty();
        assert_eq!(entries, [(0, plain), (0, plain), (4, plain), (8, EntryFlags::LINK)], "{name}");
    }
}

#[test]
fn a_host_image_lists_what_it_exports() {
    let program = sample("clang19-host.elf");
    let container = only_container(&program);
    assert_eq!((container.triple(), container.arch()), (Some(&b"x86_64-pc-linux-gnu"[..]), None));
    let image = container.image().unwrap();
    assert_eq!(image.target(), Target::Host);

    let elf = image.elf().unwrap();
    let mut lines: Vec<_> = elf.kernels().map(|kernel| line_of(kernel.name())).collect();
    lines.sort_unstable();
    assert_eq!(lines, [11, 13]);
    assert!(names(elf.globals()).contains(&"counter"));
    assert_eq!(elf.contents(&symbol(&elf, "counter")), Ok(Some(&[3, 0, 0, 0][..])));
}

#[test]
fn a_stripped_program_still_shows_its_imports() {
    let program = sample("clang19-gpu.elf");
    let elf = Elf::parse(&program).unwrap();
    assert_eq!(elf.section(".symtab"), None);
    assert!(!symbol(&elf, "__tgt_register_lib").is_defined());
}

#[test]
fn a_section_is_found_by_its_whole_name() {
    let program = sample("clang19-gpu.elf");
    let elf = Elf::parse(&program).unwrap();
    assert!(elf.section(".interp").unwrap().starts_with(b"/lib64/ld-linux"));
    assert_eq!(elf.section(".inter"), None);
    assert_eq!(elf.section(".bss"), None);
}
