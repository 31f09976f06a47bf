//! An ELF file's symbols.

use core::ffi::CStr;

use xmas_elf::sections::{SHN_LORESERVE, SHN_UNDEF, SHN_XINDEX, ShType};
use xmas_elf::symbol_table::{Binding, Entry, Entry64, Type, Visibility};

use super::ImageError;
use super::bytes::{self, Aligned, Fields};
use super::section::SectionTable;

const RECORD_SIZE: usize = 24;

/// Linkers share the tails of names, so together the names may be longer than the file. Holding
/// them to this multiple of it keeps a pass over the symbols linear.
const NAME_BYTES_PER_FILE_BYTE: usize = 16;

/// The bit of `st_other` that marks a cubin's function as a kernel.
const CUDA_ENTRY: u8 = 0x10;
/// The type of a variable in a relocatable cubin.
const CUDA_OBJECT: Type = Type::ProcessorSpecific(13);

/// What a [`Symbol`] names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    /// An entry function of a cubin.
    Kernel,
    /// Any other function.
    Function,
    /// Data.
    Variable,
    /// A section, a source file, a label or anything else.
    Other,
}

/// One symbol of an [`Elf`](super::Elf).
#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    index: u32,
    /// The string table. Most passes want few of the names, so each is found only when asked for.
    names: &'a [u8],
    record: Aligned<RECORD_SIZE>,
    /// The section's index, if it is too large for the record.
    extended_section: Option<u32>,
    in_cubin: bool,
}

impl<'a> Symbol<'a> {
    /// Its place in its table, by which relocations name it.
    pub fn index(&self) -> u32 {
        self.index
    }

    /// The name, without its NUL.
    pub fn name(&self) -> &'a [u8] {
        self.c_name().to_bytes()
    }

    /// The name, as the driver and `dlsym` take it.
    pub fn c_name(&self) -> &'a CStr {
        name_in(self.names, self.entry()).unwrap_or_default()
    }

    /// The size in bytes.
    pub fn size(&self) -> u64 {
        self.entry().size()
    }

    /// The address in a host program or library; elsewhere, the offset in the symbol's section.
    pub fn value(&self) -> u64 {
        self.entry().value()
    }

    /// Whether this file defines the symbol, rather than importing it.
    pub fn is_defined(&self) -> bool {
        self.entry().shndx() != SHN_UNDEF
    }

    /// Whether the symbol is defined here and visible to other files.
    pub fn is_exported(&self) -> bool {
        self.is_defined()
            && self.entry().get_binding() != Ok(Binding::Local)
            && matches!(self.entry().get_other(), Visibility::Default | Visibility::Protected)
    }

    /// What the symbol names.
    pub fn kind(&self) -> SymbolKind {
        let other = self.record.0.u8::<5>();
        match self.entry().get_type() {
            Ok(Type::Func) if self.in_cubin && other & CUDA_ENTRY != 0 => SymbolKind::Kernel,
            Ok(Type::Func) => SymbolKind::Function,
            Ok(Type::Object) => SymbolKind::Variable,
            Ok(CUDA_OBJECT) if self.in_cubin => SymbolKind::Variable,
            _ => SymbolKind::Other,
        }
    }

    /// The index of the section that holds the symbol.
    pub fn section(&self) -> Option<u32> {
        match self.entry().shndx() {
            SHN_XINDEX => self.extended_section,
            SHN_UNDEF | SHN_LORESERVE.. => None,
            index => Some(index.into()),
        }
    }

    fn entry(&self) -> &Entry64 {
        self.record.view()
    }
}

/// A symbol table in which every symbol has a name, if only an empty one.
#[derive(Clone, Copy, Default)]
pub struct SymbolTable<'a> {
    records: &'a [[u8; RECORD_SIZE]],
    names: &'a [u8],
    extended_sections: &'a [[u8; 4]],
    in_cubin: bool,
}

impl<'a> SymbolTable<'a> {
    pub fn parse(
        sections: &SectionTable<'a>,
        in_cubin: bool,
        file_size: usize,
    ) -> Result<Self, ImageError> {
        let find = |kind| sections.iter().zip(0..=u32::MAX).find(|(s, _)| s.kind() == Some(kind));
        let Some((section, index)) = find(ShType::SymTab).or_else(|| find(ShType::DynSym)) else {
            return Ok(Self::default());
        };
        let (records, []) = sections.contents(&section)?.unwrap_or_default().as_chunks() else {
            return Err(ImageError::BrokenSymbolTable);
        };
        let extended_sections = sections
            .iter()
            .find(|s| s.kind() == Some(ShType::SymTabShIndex) && s.header().link() == index)
            .and_then(|section| sections.contents(&section).ok()?);
        let table = Self {
            records,
            names: sections.strings(section.header().link())?,
            extended_sections: extended_sections.unwrap_or_default().as_chunks().0,
            in_cubin,
        };

        let mut allowance = file_size.saturating_mul(NAME_BYTES_PER_FILE_BYTE);
        for record in records {
            let name = name_in(table.names, Aligned(*record).view());
            let length = name.ok_or(ImageError::BrokenSymbolTable)?.count_bytes();
            allowance = allowance.checked_sub(length).ok_or(ImageError::OverlappingNames)?;
        }
        Ok(table)
    }

    /// Whether there is a symbol at `index`, and its name starts with `prefix`.
    pub fn name_starts_with(&self, index: u32, prefix: &[u8]) -> bool {
        let record = self.records.get(index as usize);
        let name = record.and_then(|record| bytes::tail(self.names, record.u32::<0>().into()));
        name.is_some_and(|name| name.starts_with(prefix))
    }

    pub fn get(&self, index: u32) -> Option<Symbol<'a>> {
        Some(Symbol {
            index,
            names: self.names,
            record: Aligned(*self.records.get(index as usize)?),
            extended_section: self.extended_sections.get(index as usize).map(Fields::u32::<0>),
            in_cubin: self.in_cubin,
        })
    }

    pub fn iter(self) -> impl Iterator<Item = Symbol<'a>> + Clone {
        // Symbol 0 only stands for "none".
        (1..u32::MAX).map_while(move |index| self.get(index))
    }
}

fn name_in<'a>(names: &'a [u8], entry: &Entry64) -> Option<&'a CStr> {
    bytes::c_string(names, entry.name().into())
}
