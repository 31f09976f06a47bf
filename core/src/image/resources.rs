//! What each kernel of a cubin needs of a multiprocessor, as `ptxas` recorded it.

use xmas_elf::sections::ShType;

use super::attribute::attributes;
use super::bytes::Fields;
use super::occupancy::RESERVED_SHARED_BYTES;
use super::section::ElfSection;
use super::{Arch, Elf, Symbol};

const CUDA_INFO: ShType = ShType::ProcessorSpecific(0x7000_0000);

// Attributes whose value is a symbol's index and a number.
const FRAME_SIZE: u8 = 0x11;
const MIN_STACK_SIZE: u8 = 0x12;
const REGISTER_COUNT: u8 = 0x2f;
/// The attribute that lists instructions, each as a kind and an offset.
const ANNOTATIONS: u8 = 0x55;
const SPILL_OR_REFILL: u32 = 1;

/// What one kernel needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    /// Registers for each thread.
    pub registers: u32,
    /// Stack for each thread, spills included. Recursion needs more.
    pub stack_bytes: u32,
    /// The instructions in its own code that store a register to the stack, or load it back.
    pub spills: u32,
    /// Static shared memory for each block.
    pub shared_bytes: u32,
}

impl<'a> Elf<'a> {
    /// How many sections there are.
    pub fn section_count(&self) -> usize {
        self.sections.iter().len()
    }

    /// Each kernel of a cubin, with what it needs. `scratch` must have a default element for each
    /// [section](Self::section_count).
    pub fn kernel_resources(
        &self,
        scratch: &mut [Resources],
    ) -> impl Iterator<Item = (Symbol<'a>, Resources)> {
        let sm = Arch::of_cubin(self).map_or(0, |arch| arch.sm);
        // Sections that overlap are left out, so that the work stays linear.
        let mut allowance = self.sections.file_size();
        for section in self.sections.iter() {
            let code = section.header().info() as usize;
            if section.kind() == Some(CUDA_INFO)
                && let Ok(Some(info)) = self.sections.contents(&section)
                && let Some(rest) = allowance.checked_sub(info.len())
            {
                allowance = rest;
                attributes(info).for_each(|(id, value)| _ = self.note(scratch, code, id, value));
            } else if let Some(kernel) = scratch.get_mut(code)
                && self.is_shared_memory(&section)
            {
                kernel.shared_bytes = own_shared_bytes(&section, sm);
            }
        }
        self.kernels().filter_map(|it| Some((it, *scratch.get(it.section()? as usize)?)))
    }

    /// Adds an attribute to the function that it names, or else to that in section `code`.
    fn note(&self, functions: &mut [Resources], code: usize, id: u8, value: &[u8]) -> Option<()> {
        let (pairs, _) = value.as_chunks::<8>();
        if id == ANNOTATIONS {
            let count = pairs.iter().filter(|pair| pair.u32::<0>() == SPILL_OR_REFILL).count();
            let spills = &mut functions.get_mut(code)?.spills;
            *spills = spills.saturating_add(count.try_into().ok()?);
            return Some(());
        }
        let (symbol, number) = pairs.first().map(|pair| (pair.u32::<0>(), pair.u32::<4>()))?;
        let function = functions.get_mut(self.symbols.get(symbol)?.section()? as usize)?;
        let field = match id {
            REGISTER_COUNT => &mut function.registers,
            // The stack of a recursive kernel is all ones, for unknown.
            FRAME_SIZE | MIN_STACK_SIZE if number != u32::MAX => &mut function.stack_bytes,
            _ => return None,
        };
        *field = number.max(*field);
        Some(())
    }
}

/// From sm_90 on, a linked cubin's section also holds what the system reserves.
fn own_shared_bytes(section: &ElfSection, sm: u16) -> u32 {
    let has_reserve = sm >= 90 && section.kind() == Some(ShType::NoBits);
    let bytes = u32::try_from(section.header().size()).unwrap_or(u32::MAX);
    bytes.saturating_sub(if has_reserve { RESERVED_SHARED_BYTES } else { 0 })
}
