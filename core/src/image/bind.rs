//! Makes a cubin use variables that another cubin defines, by doing their relocations for the driver.

use super::bytes::{self, Fields};
use super::section::{RECORD_SIZE, REL, RELA};
use super::{Elf, Symbol};

/// The first GPUs whose cubins hold a second, portable form of their code, with its own relocations.
const FIRST_WITH_TWO_FORMS: u16 = 100;

/// What a relocation writes.
#[derive(Clone, Copy)]
enum Field {
    Address,
    /// The operand of an instruction, which is its second four bytes.
    LowHalf,
    HighHalf,
}

impl Field {
    fn of(kind: u32) -> Option<Self> {
        match kind {
            2 | 4 => Some(Self::Address),
            56 => Some(Self::LowHalf),
            57 => Some(Self::HighHalf),
            _ => None,
        }
    }

    /// With no `addend`, an address is added to what the field holds.
    fn write(self, place: &mut [u8], address: u64, addend: Option<u64>) -> Option<()> {
        let word = place.first_chunk_mut::<8>()?;
        let held = u64::from_le_bytes(*word);
        let with_operand = |operand: u64| held & u64::from(u32::MAX) | operand << 32;
        let value = match self {
            Self::Address => address.wrapping_add(addend.unwrap_or(held)),
            Self::LowHalf => with_operand(address.wrapping_add(addend.unwrap_or(0))),
            Self::HighHalf => with_operand(address.wrapping_add(addend.unwrap_or(0)) >> 32),
        };
        *word = value.to_le_bytes();
        Some(())
    }
}

impl Elf<'_> {
    /// Whether [`bind`](Self::bind) can move every use of `variable`, in a cubin for `sm`.
    ///
    /// It cannot if the variable has a guard: each image would construct it.
    pub fn can_bind(&self, variable: &Symbol<'_>, sm: u16) -> bool {
        let name = variable.name().strip_prefix(b"_Z").unwrap_or(variable.name());
        let is_guard = |it: Symbol<'_>| it.name().starts_with(b"_ZGV") && it.name().ends_with(name);
        let mut uses = self.sections.relocations().filter(|it| it.symbol == variable.index());
        sm < FIRST_WITH_TWO_FORMS
            && !self.symbols().any(is_guard)
            && uses.all(|it| Field::of(it.kind).is_some())
    }

    /// Patches `copy`, a copy of this file: the relocations of each symbol index that `address_of`
    /// knows are applied with that address, and removed from their tables.
    pub fn bind(&self, copy: &mut [u8], address_of: impl Fn(u32) -> Option<u64>) -> Option<()> {
        let section_table = self.header.u64::<40>();
        let headers = (usize::try_from(section_table).ok()?..).step_by(RECORD_SIZE);
        for (table, header) in self.sections.iter().zip(headers) {
            let Some(size) = table.relocation_size() else { continue };
            let target = self.sections.get(table.header().info())?.header().offset();
            let mut kept = 0_u64;
            for record in self.sections.contents(&table).ok()??.chunks_exact(size) {
                let fields = record.first_chunk::<REL>()?;
                if let Some(address) = address_of(fields.u32::<12>()) {
                    let addend = bytes::record::<RELA>(record, 0).map(Fields::u64::<16>);
                    let place = tail(copy, target.checked_add(fields.u64::<0>())?)?;
                    Field::of(fields.u32::<8>())?.write(place, address, addend)?;
                } else {
                    let place = tail(copy, table.header().offset().checked_add(kept)?)?;
                    place.get_mut(..size)?.copy_from_slice(record);
                    kept = kept.checked_add(size as u64)?;
                }
            }
            *copy.get_mut(header..)?.get_mut(32..)?.first_chunk_mut()? = kept.to_le_bytes();
        }
        Some(())
    }
}

fn tail(bytes: &mut [u8], offset: u64) -> Option<&mut [u8]> {
    bytes.get_mut(usize::try_from(offset).ok()?..)
}
