//! The one place where offsets that came from the input are checked.

use core::ffi::CStr;

/// Everything from `offset` on.
pub fn tail(bytes: &[u8], offset: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)
}

/// The `size` bytes at `offset`.
pub fn slice(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    tail(bytes, offset)?.get(..usize::try_from(size).ok()?)
}

/// The table of `count` records of `N` bytes at `offset`.
pub fn records<const N: usize>(bytes: &[u8], offset: u64, count: u64) -> Option<&[[u8; N]]> {
    tail(bytes, offset)?.as_chunks().0.get(..usize::try_from(count).ok()?)
}

/// The record of `N` bytes at `offset`.
pub fn record<const N: usize>(bytes: &[u8], offset: u64) -> Option<&[u8; N]> {
    tail(bytes, offset)?.first_chunk()
}

/// The C string at `offset`.
pub fn c_string(bytes: &[u8], offset: u64) -> Option<&CStr> {
    CStr::from_bytes_until_nul(tail(bytes, offset)?).ok()
}

/// Whether the C string at `offset` is `expected`, in time bounded by the length of `expected`.
pub fn is_string(bytes: &[u8], offset: u64, expected: &[u8]) -> bool {
    matches!(tail(bytes, offset).and_then(|rest| rest.strip_prefix(expected)), Some([0, ..]))
}

/// The little-endian fields of a record. A field outside the record does not compile.
pub trait Fields {
    /// The `SIZE` bytes at `AT`.
    fn field<const AT: usize, const SIZE: usize>(&self) -> [u8; SIZE];

    fn u8<const AT: usize>(&self) -> u8 {
        u8::from_le_bytes(self.field::<AT, 1>())
    }

    fn u16<const AT: usize>(&self) -> u16 {
        u16::from_le_bytes(self.field::<AT, 2>())
    }

    fn u32<const AT: usize>(&self) -> u32 {
        u32::from_le_bytes(self.field::<AT, 4>())
    }

    fn u64<const AT: usize>(&self) -> u64 {
        u64::from_le_bytes(self.field::<AT, 8>())
    }

    fn address<const AT: usize>(&self) -> usize {
        usize::from_le_bytes(self.field::<AT, 8>())
    }
}

impl<const N: usize> Fields for [u8; N] {
    #[expect(clippy::indexing_slicing, reason = "the bounds are checked at compile time")]
    fn field<const AT: usize, const SIZE: usize>(&self) -> [u8; SIZE] {
        const { assert!(AT + SIZE <= N) };
        core::array::from_fn(|index| self[AT..][index])
    }
}

/// An aligned copy of one ELF record.
///
/// xmas-elf reads records in place, panics if one is misaligned, and cannot address more than
/// 65,280 sections. Handing it one copied record at a time avoids all three limits.
#[derive(Clone, Copy)]
#[repr(align(8))]
pub struct Aligned<const N: usize>(pub [u8; N]);

impl<const N: usize> Aligned<N> {
    /// The record as one of xmas-elf's types.
    #[expect(clippy::disallowed_methods, reason = "size and alignment are checked at compile time")]
    pub fn view<T: zero::Pod>(&self) -> &T {
        const { assert!(size_of::<T>() == N && align_of::<T>() <= align_of::<Self>()) };
        zero::read(&self.0)
    }
}
