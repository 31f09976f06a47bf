//! The table in which a program, library or object declares its kernels, globals and requirements.

use std::ffi::CStr;

use anyhow::{Context, Result};
use object::read::elf::{ElfFile64, ElfSection64};
use object::{
    LittleEndian, Object, ObjectKind, ObjectSection, ObjectSymbol, Relocation, RelocationTarget,
};
use oxload_core::Requirements;
use oxload_core::image::{Entries, EntryFlags};
use oxload_text::ImageProblem;

type File<'a> = ElfFile64<'a, LittleEndian>;

const SECTIONS: [&str; 2] = ["omp_offloading_entries", "llvm_offload_entries"];

/// What the host side of a file says that its images hold.
#[derive(Default)]
pub struct Declared<'a> {
    pub kernels: Vec<&'a [u8]>,
    /// Names and sizes.
    pub globals: Vec<(&'a [u8], u64)>,
    pub requirements: Requirements,
}

impl<'a> Declared<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let file = File::parse(bytes)?;
        let mut table = Self::default();
        for section in SECTIONS.iter().filter_map(|name| file.section_by_name(name)) {
            for entry in Entries::parse(&relocated(&file, &section)?).map_err(ImageProblem)? {
                if entry.flags.contains(EntryFlags::REQUIRES) {
                    table.requirements |= Requirements::from_bits_truncate(entry.data);
                    continue;
                }
                let name = string_at(&file, entry.name as u64).context("an entry has no name")?;
                match entry.size {
                    0 => table.kernels.push(name),
                    size => table.globals.push((name, size)),
                }
            }
        }
        Ok(table)
    }
}

/// The section's bytes, with the pointers that the linker or the loader would fill in.
fn relocated(file: &File<'_>, section: &ElfSection64<'_, '_, LittleEndian>) -> Result<Vec<u8>> {
    let mut bytes = section.data()?.to_vec();
    for (place, relocation) in
        section.relocations().chain(file.dynamic_relocations().into_iter().flatten())
    {
        let word = place
            .checked_sub(section.address())
            .and_then(|offset| bytes.get_mut(offset as usize..)?.first_chunk_mut());
        if let (Some(word), Some(target)) = (word, target(file, &relocation)) {
            *word = target.to_le_bytes();
        }
    }
    Ok(bytes)
}

fn target(file: &File<'_>, relocation: &Relocation) -> Option<u64> {
    let base = match relocation.target() {
        RelocationTarget::Absolute => 0,
        RelocationTarget::Symbol(index) if file.kind() == ObjectKind::Relocatable => {
            let symbol = file.symbol_by_index(index).ok()?;
            let section = file.section_by_index(symbol.section_index()?).ok()?;
            start(file, &section)?.checked_add(symbol.address())?
        }
        _ => return None,
    };
    base.checked_add_signed(relocation.addend())
}

/// An object's sections have no addresses yet, so their places in the file stand in.
fn start(file: &File<'_>, section: &ElfSection64<'_, '_, LittleEndian>) -> Option<u64> {
    match file.kind() {
        ObjectKind::Relocatable => section.file_range().map(|(offset, _)| offset),
        _ => Some(section.address()).filter(|&address| address != 0),
    }
}

fn string_at<'a>(file: &File<'a>, address: u64) -> Option<&'a [u8]> {
    file.sections().find_map(|section| {
        let offset = address.checked_sub(start(file, &section)?)?;
        let rest = section.data().ok()?.get(offset as usize..)?;
        CStr::from_bytes_until_nul(rest).ok().map(CStr::to_bytes)
    })
}
