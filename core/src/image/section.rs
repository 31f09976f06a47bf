//! An ELF file's section table, of any length.

use xmas_elf::header::HeaderPt2_;
use xmas_elf::sections::{SHN_UNDEF, SHN_XINDEX, SectionHeader, ShType};

use super::ImageError;
use super::bytes::{self, Aligned, Fields};

pub const RECORD_SIZE: usize = 64;
/// The sizes of a relocation without an addend, and with one.
pub const REL: usize = 16;
pub const RELA: usize = 24;

/// One use of a symbol's address.
pub struct Relocation {
    pub kind: u32,
    /// The index of the symbol.
    pub symbol: u32,
    /// The index of the section that it changes.
    pub section: u32,
}

/// What a relocatable cubin has in place of a no-bits `.nv.global`.
const CUDA_GLOBAL: ShType = ShType::ProcessorSpecific(0x7000_0007);

/// One section's header.
#[derive(Clone, Copy)]
pub struct ElfSection(Aligned<RECORD_SIZE>);

impl ElfSection {
    fn new(record: &[u8; RECORD_SIZE]) -> Self {
        Self(Aligned(*record))
    }

    pub fn header(&self) -> SectionHeader<'_> {
        SectionHeader::Sh64(self.0.view())
    }

    pub fn kind(&self) -> Option<ShType> {
        self.header().get_type().ok()
    }

    /// The size of its records, if they are relocations.
    pub fn relocation_size(&self) -> Option<usize> {
        match self.kind()? {
            ShType::Rel => Some(REL),
            ShType::Rela => Some(RELA),
            _ => None,
        }
    }
}

/// A section table whose standard sections all lie inside the file.
#[derive(Clone, Copy, Default)]
pub struct SectionTable<'a> {
    file: &'a [u8],
    records: &'a [[u8; RECORD_SIZE]],
    names: &'a [u8],
}

impl<'a> SectionTable<'a> {
    pub fn parse(file: &'a [u8], layout: &HeaderPt2_<u64>) -> Result<Self, ImageError> {
        if layout.sh_offset == 0 {
            return Ok(Self::default());
        }
        if usize::from(layout.sh_entry_size) != RECORD_SIZE {
            return Err(ImageError::BrokenSectionTable);
        }
        // Extended numbering: section 0 holds what does not fit the file header's 16 bits.
        let first = bytes::record(file, layout.sh_offset).ok_or(ImageError::TruncatedElf)?;
        let first = ElfSection::new(first);
        let count = match layout.sh_count {
            0 => first.header().size(),
            count => count.into(),
        };
        let names_index = match layout.sh_str_index {
            SHN_UNDEF => None,
            SHN_XINDEX => Some(first.header().link()),
            index => Some(index.into()),
        };

        let records = bytes::records(file, layout.sh_offset, count);
        let mut table =
            Self { file, records: records.ok_or(ImageError::TruncatedElf)?, names: &[] };
        for section in table.iter() {
            // Several of NVIDIA's own types have a size but no bytes, and new ones keep coming.
            if !matches!(section.kind(), Some(ShType::ProcessorSpecific(_))) {
                table.contents(&section)?;
            }
        }
        if let Some(index) = names_index {
            table.names = table.strings(index)?;
        }
        Ok(table)
    }

    pub fn file_size(&self) -> usize {
        self.file.len()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = ElfSection> + use<'a> {
        self.records.iter().map(ElfSection::new)
    }

    /// Tables that overlap are cut short, so that the work stays linear.
    pub fn relocations(self) -> impl Iterator<Item = Relocation> + use<'a> {
        let tables = self.iter().filter_map(move |section| {
            let size = section.relocation_size()?;
            let (records, target) = (self.contents(&section).ok()??, section.header().info());
            let records = records.chunks_exact(size).filter_map(<[u8]>::first_chunk::<REL>);
            Some(records.map(move |record| Relocation {
                kind: record.u32::<8>(),
                symbol: record.u32::<12>(),
                section: target,
            }))
        });
        tables.flatten().take(self.file.len())
    }

    pub fn get(&self, index: u32) -> Option<ElfSection> {
        self.records.get(usize::try_from(index).ok()?).map(ElfSection::new)
    }

    pub fn named(&self, name: &[u8]) -> Option<ElfSection> {
        self.iter()
            .find(|section| bytes::is_string(self.names, section.header().name().into(), name))
    }

    pub fn name_starts_with(&self, section: &ElfSection, prefix: &[u8]) -> bool {
        let name = bytes::tail(self.names, section.header().name().into());
        name.is_some_and(|name| name.starts_with(prefix))
    }

    /// A section's bytes, or `None` if it takes no room in the file.
    pub fn contents(&self, section: &ElfSection) -> Result<Option<&'a [u8]>, ImageError> {
        if matches!(section.kind(), Some(ShType::Null | ShType::NoBits | CUDA_GLOBAL)) {
            return Ok(None);
        }
        let header = section.header();
        let contents = bytes::slice(self.file, header.offset(), header.size());
        contents.map(Some).ok_or(ImageError::TruncatedElf)
    }

    /// The string table that another header refers to by `index`.
    pub fn strings(&self, index: u32) -> Result<&'a [u8], ImageError> {
        let section = self.get(index).ok_or(ImageError::BrokenSectionTable)?;
        self.contents(&section)?.ok_or(ImageError::BrokenSectionTable)
    }
}
