//! Reads a cubin: its architecture, its symbols and each kernel's `.nv.info` records.

use std::collections::{BTreeMap, HashMap};

use object::elf::{FileHeader64, Machine, SectionHeader64, SymbolType};
use object::read::elf::ElfFile64;
use object::{LittleEndian as LE, Object, ObjectKind, ObjectSection, ObjectSymbol};

use super::{Global, Image, Signature, field};
use crate::error::{INVALID_IMAGE, NO_BINARY_FOR_GPU, Result, ensure};

const EM_CUDA: Machine = Machine(190);
/// Marks a function as a kernel, in `st_other`.
const STO_CUDA_ENTRY: u8 = 0x10;
/// CUDA 13's symbol type for a variable.
const STT_CUDA_OBJECT: SymbolType = SymbolType(13);

/// The `.nv.info` record format whose value follows its header.
const FORMAT_SIZED: u8 = 4;
const MAX_THREADS: u8 = 0x05;
const PARAMETER: u8 = 0x17;
/// Replaces [`PARAMETER`] in kernels with over 4 KiB of parameters.
const LARGE_PARAMETER: u8 = 0x45;

/// The whole ELF file at `start`. The driver is given no length; the header tables come last.
///
/// # Safety
///
/// `start` must point at a whole 64-bit ELF file that outlives `'a`.
pub unsafe fn extent<'a>(start: *const u8) -> &'a [u8] {
    // SAFETY: the file holds its header, and the tables that the header points at.
    unsafe {
        let header = start.cast::<FileHeader64<LE>>().read_unaligned();
        let sections_at = header.e_shoff.get(LE) as usize;
        let sections = match header.e_shnum.get(LE) {
            0 => {
                let first = start.add(sections_at).cast::<SectionHeader64<LE>>().read_unaligned();
                first.sh_size.get(LE) as usize
            }
            count => count.into(),
        };
        let sections_end = sections_at + sections * size_of::<SectionHeader64<LE>>();
        let segments_end = header.e_phoff.get(LE) as usize
            + usize::from(header.e_phnum.get(LE)) * usize::from(header.e_phentsize.get(LE));
        std::slice::from_raw_parts(start, sections_end.max(segments_end))
    }
}

pub fn parse(bytes: &[u8], device: u32) -> Result<Image<'_>> {
    let file = ElfFile64::<LE>::parse(bytes).map_err(|_| INVALID_IMAGE)?;
    let header = file.elf_header();
    ensure(header.e_machine.get(LE) == EM_CUDA, INVALID_IMAGE)?;
    let shift = if header.e_ident.abi_version >= 8 { 8 } else { 0 };
    let built_for = (header.e_flags.get(LE).0 >> shift) & 0xff;
    ensure(built_for / 10 == device / 10 && built_for <= device, NO_BINARY_FOR_GPU)?;
    // From sm_90 on, a linked kernel's shared section also holds the system's part.
    let reserved = if built_for >= 90 && file.kind() == ObjectKind::Executable { 1024 } else { 0 };
    read_symbols(&file, reserved).ok_or(INVALID_IMAGE)
}

fn read_symbols<'a>(file: &ElfFile64<'a, LE>, reserved_shared_bytes: u32) -> Option<Image<'a>> {
    let sections: HashMap<_, _> =
        file.sections().filter_map(|section| Some((section.name().ok()?, section))).collect();
    let mut image = Image { bytes: file.data(), kernels: HashMap::new(), globals: HashMap::new() };
    for symbol in file.symbols() {
        let Some(home) = symbol.section_index() else { continue };
        let (name, raw) = (symbol.name().ok()?, symbol.elf_symbol());
        if raw.st_type() == object::elf::STT_FUNC && raw.st_other.0 & STO_CUDA_ENTRY != 0 {
            let section = |prefix| sections.get(format!("{prefix}.{name}").as_str());
            let mut signature = read_records(section(".nv.info")?.data().ok()?)?;
            let shared_bytes = section(".nv.shared").map_or(0, |it| it.size() as u32);
            signature.static_shared_bytes = shared_bytes.saturating_sub(reserved_shared_bytes);
            image.kernels.insert(name.to_owned(), signature);
        } else if matches!(raw.st_type(), object::elf::STT_OBJECT | STT_CUDA_OBJECT) {
            let home = file.section_by_index(home).ok()?;
            let (offset, bytes) = (symbol.address() as usize, symbol.size() as usize);
            let initial = match home.name().ok()? {
                ".nv.global" => &[],
                other if other.starts_with(".nv.shared") => continue,
                _ => home.data().ok()?.get(offset..)?.get(..bytes)?,
            };
            image.globals.insert(name, Global { bytes, initial });
        }
    }
    Some(image)
}

fn read_records(mut records: &[u8]) -> Option<Signature> {
    let mut parameters = BTreeMap::new();
    let mut max_threads = None;
    while let Some((&[format, attribute, low, high], rest)) = records.split_first_chunk() {
        let length = if format == FORMAT_SIZED { u16::from_le_bytes([low, high]) } else { 0 };
        let (value, rest) = rest.split_at_checked(length.into())?;
        let word = |index: usize| field(value, 4 * index).map(u32::from_le_bytes);
        match attribute {
            MAX_THREADS => max_threads = word(0)?.checked_mul(word(1)?)?.checked_mul(word(2)?),
            PARAMETER | LARGE_PARAMETER => {
                let (ordinal, offset) = (word(1)? & 0xffff, word(1)? as usize >> 16);
                let bytes = if attribute == PARAMETER { word(2)? >> 18 } else { word(2)? & 0xffff };
                parameters.insert(ordinal, offset..offset + bytes as usize);
            }
            _ => {}
        }
        records = rest;
    }
    let parameters = parameters.into_values().collect();
    Some(Signature { parameters, max_threads, static_shared_bytes: 0 })
}
