//! A checked view of an ELF file.

use xmas_elf::header::{self, Class, Data, HeaderPt1, HeaderPt2_};

use super::bytes::{self, Aligned, Fields};
use super::section::{ElfSection, SectionTable};
use super::symbol::SymbolTable;
use super::{ImageError, Symbol, SymbolKind, name};

/// `EM_AARCH64` or `EM_X86_64`.
pub(super) const MACHINE_HOST: u16 = if cfg!(target_arch = "aarch64") { 183 } else { 62 };
pub(super) const MACHINE_CUDA: u16 = 190;

/// A 64-bit little-endian ELF file: a cubin, or a host program, library or object.
#[derive(Clone, Copy)]
pub struct Elf<'a> {
    pub(super) header: &'a [u8; 64],
    pub(super) sections: SectionTable<'a>,
    pub(super) symbols: SymbolTable<'a>,
}

impl<'a> Elf<'a> {
    /// Checks the headers, the sections' bounds and the symbols' names, for any machine.
    pub fn parse(file: &'a [u8]) -> Result<Self, ImageError> {
        if !file.starts_with(&header::MAGIC) {
            return Err(ImageError::NotElf);
        }
        let header = file.first_chunk().ok_or(ImageError::TruncatedElf)?;
        let identity = Aligned(header.field::<0, 16>());
        let identity: &HeaderPt1 = identity.view();
        if (identity.class(), identity.data()) != (Class::SixtyFour, Data::LittleEndian) {
            return Err(ImageError::ElfEncoding);
        }
        let layout = Aligned(header.field::<16, 48>());
        let layout: &HeaderPt2_<u64> = layout.view();
        // Cubins end with their program headers, which the driver reads without knowing the length.
        bytes::records::<56>(file, layout.ph_offset, layout.ph_count.into())
            .ok_or(ImageError::TruncatedElf)?;

        let sections = SectionTable::parse(file, layout)?;
        let elf = Self { header, sections, symbols: SymbolTable::default() };
        let symbols = SymbolTable::parse(&sections, elf.is_cubin(), file.len())?;
        Ok(Self { symbols, ..elf })
    }

    /// The header's `e_machine`.
    pub fn machine(&self) -> u16 {
        self.header.u16::<18>()
    }

    fn is_cubin(&self) -> bool {
        self.machine() == MACHINE_CUDA
    }

    /// The contents of the first section called `name`, if it has any in the file.
    pub fn section(&self, name: impl AsRef<[u8]>) -> Option<&'a [u8]> {
        self.sections.contents(&self.sections.named(name.as_ref())?).ok()?
    }

    /// The major version of each clang or flang that signed the file.
    pub fn compiler_releases(&self) -> impl Iterator<Item = u16> + use<'a> {
        const SIGNATURE: &[u8] = b"lang version ";
        let signatures = self.section(".comment").unwrap_or_default().split(|&byte| byte == 0);
        let release = |text: &[u8]| {
            let start = text.windows(SIGNATURE.len()).position(|part| part == SIGNATURE)?;
            Some(name::number(text.get(start..)?.strip_prefix(SIGNATURE)?)?.0)
        };
        signatures.filter_map(release)
    }

    /// The symbols of `.symtab`, or of `.dynsym` in a stripped file.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'a>> + Clone + use<'a> {
        self.symbols.iter()
    }

    /// What can be launched: a cubin's entry functions, or the functions that a host file exports.
    pub fn kernels(&self) -> impl Iterator<Item = Symbol<'a>> + Clone + use<'a> {
        let is_cubin = self.is_cubin();
        self.symbols().filter(move |symbol| match symbol.kind() {
            SymbolKind::Kernel => symbol.is_defined(),
            SymbolKind::Function => !is_cubin && symbol.is_exported(),
            SymbolKind::Variable | SymbolKind::Other => false,
        })
    }

    /// The variables that a cubin defines outside shared memory, or that a host file exports.
    pub fn globals(&self) -> impl Iterator<Item = Symbol<'a>> + Clone + use<'a> {
        let elf = *self;
        self.symbols().filter(move |symbol| match symbol.kind() {
            SymbolKind::Variable if elf.is_cubin() => {
                elf.section_of(symbol).is_some_and(|section| !elf.is_shared_memory(&section))
            }
            SymbolKind::Variable => symbol.is_exported(),
            SymbolKind::Kernel | SymbolKind::Function | SymbolKind::Other => false,
        })
    }

    /// The initial bytes of one of this file's symbols, before relocation. `None` means zeros,
    /// which take no room in the file.
    pub fn contents(&self, symbol: &Symbol<'_>) -> Result<Option<&'a [u8]>, ImageError> {
        let section = self.section_of(symbol).ok_or(ImageError::MisplacedSymbol)?;
        let Some(contents) = self.sections.contents(&section)? else { return Ok(None) };
        let offset = symbol.value().checked_sub(section.header().address());
        let contents = offset.and_then(|offset| bytes::slice(contents, offset, symbol.size()));
        contents.map(Some).ok_or(ImageError::MisplacedSymbol)
    }

    /// The [section](Symbol::section) of each reference to a symbol whose name starts with `prefix`.
    pub fn referrers(&self, prefix: &[u8]) -> impl Iterator<Item = u32> {
        let uses = self.sections.relocations();
        uses.filter(|it| self.symbols.name_starts_with(it.symbol, prefix)).map(|it| it.section)
    }

    fn section_of(&self, symbol: &Symbol<'_>) -> Option<ElfSection> {
        self.sections.get(symbol.section()?)
    }

    pub(super) fn is_shared_memory(&self, section: &ElfSection) -> bool {
        let starts_with = |prefix| self.sections.name_starts_with(section, prefix);
        starts_with(b".nv.shared") || starts_with(b".nv_debug.shared")
    }
}
