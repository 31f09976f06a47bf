//! Which GPUs a cubin runs on.

use core::cmp::Reverse;

use super::attribute::attributes;
use super::bytes::Fields;
use super::{Elf, Image, ImageError, Target};

/// The architecture that a cubin was built for. Of two that fit a GPU, the greater fits better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Arch {
    /// Ten times the compute capability: 90 for `sm_90`.
    pub sm: u16,
    /// Whether it uses features that later GPUs lack, as `sm_90a` does.
    pub specific: bool,
}

impl Arch {
    pub(super) fn of_cubin(cubin: &Elf<'_>) -> Result<Self, ImageError> {
        let (abi_version, flags) = (cubin.header.u8::<8>(), cubin.header.u32::<48>());
        let [low, high, ..] = flags.to_le_bytes();
        match abi_version {
            7 => Ok(Self { sm: low.into(), specific: flags & 0x800 != 0 }),
            8 => Ok(Self { sm: high.into(), specific: flags & 0x8 != 0 || claims_specific(cubin) }),
            version => Err(ImageError::CubinAbi(version)),
        }
    }

    /// Whether a GPU whose compute capability is a tenth of `device_sm` can run this code.
    pub fn runs_on(self, device_sm: u16) -> bool {
        if self.specific {
            self.sm == device_sm
        } else {
            self.sm / 10 == device_sm / 10 && self.sm <= device_sm
        }
    }
}

/// CUDA 13 no longer marks `sm_90a` in the header's flags, but with an attribute in `.nv.compat`.
fn claims_specific(cubin: &Elf<'_>) -> bool {
    const ACCELERATOR_TARGET: u8 = 9;
    let mut all = attributes(cubin.section(".nv.compat").unwrap_or_default());
    all.find(|&(id, _)| id == ACCELERATOR_TARGET).is_some_and(|(_, value)| value != [0, 0])
}

/// The cubin with the greatest [`Arch`] that runs on `device_sm`; the first, if several tie.
pub fn best_for<'a>(images: impl Iterator<Item = Image<'a>>, device_sm: u16) -> Option<Image<'a>> {
    let fitting = images.filter_map(|image| match image.target() {
        Target::Cubin(arch) if arch.runs_on(device_sm) => Some((arch, image)),
        _ => None,
    });
    fitting.min_by_key(|&(arch, _)| Reverse(arch)).map(|(_, image)| image)
}
