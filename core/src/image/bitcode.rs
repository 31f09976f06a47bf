//! What LLVM bitcode says of itself, read without LLVM.

use super::bytes::Fields;
use super::{Image, Target};

pub(super) const MAGIC: &[u8] = b"BC\xc0\xde";

impl Image<'_> {
    /// Whether it is bitcode for NVIDIA GPUs. The triple is in the string table, which comes last.
    pub fn is_nvptx_bitcode(&self) -> bool {
        const TRIPLE: &[u8] = b"nvptx64-nvidia-";
        self.target() == Target::Bitcode
            && self.bytes().windows(TRIPLE.len()).rev().any(|text| text == TRIPLE)
    }

    /// The major version of the LLVM that wrote it, if it is bitcode that names one.
    pub fn bitcode_release(&self) -> Option<u16> {
        /// Starts the first block's record of six-bit characters, which spell "LLVM22.1.8".
        const PRODUCER: u32 = 0x2430_0c62;
        const ZERO: u64 = 52;
        let header =
            self.bytes().first_chunk::<24>().filter(|_| self.target() == Target::Bitcode)?;
        // The length and "LLVM" take six bits each.
        let digit =
            |bit: u32| (header.u64::<16>() >> bit & 63).checked_sub(ZERO).filter(|&d| d < 10);
        let release = digit(30)?.checked_mul(10)?.checked_add(digit(36)?)?;
        release.try_into().ok().filter(|_| header.u32::<12>() == PRODUCER)
    }
}
