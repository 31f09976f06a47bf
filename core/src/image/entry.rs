//! The table in which a program lists its kernels and globals.

use core::iter::FusedIterator;
use core::slice;

use super::ImageError;
use super::bytes::Fields;

/// Up to clang 19.
type OldRecord = [u8; 32];
/// From clang 20 on, shared with CUDA, HIP and SYCL.
type NewRecord = [u8; 56];

const KIND_OPENMP: u16 = 1;

bitflags::bitflags! {
    /// What an [`Entry`] is, beyond a plain kernel or global. Unknown bits are kept.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct EntryFlags: u32 {
        /// The pointer that stands for a `declare target link` variable.
        const LINK = 0x01;
        /// A kernel that constructs a global.
        const CONSTRUCTOR = 0x02;
        /// A kernel that destroys a global.
        const DESTRUCTOR = 0x04;
        /// A host function that the device may call through a pointer. The name is that of a
        /// device variable which points to its counterpart.
        const INDIRECT = 0x08;
        /// No symbol, but the program's `requires` clauses, in [`Entry::data`].
        const REQUIRES = 0x10;
        /// As [`INDIRECT`](Self::INDIRECT), for each word of a class's virtual table.
        const INDIRECT_TABLE = 0x20;
    }
}

/// A kernel, a global or a requirement of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// A global's host address, or the address that identifies a kernel in launches.
    pub address: usize,
    /// The address of a C string: the symbol's name in the image.
    pub name: usize,
    /// A global's size in bytes; 0 for a kernel.
    pub size: u64,
    /// What kind of entry it is.
    pub flags: EntryFlags,
    /// A value whose meaning depends on the flags.
    pub data: u64,
}

/// The OpenMP entries of a table in either format.
#[derive(Clone, Debug)]
pub struct Entries<'a>(Records<'a>);

#[derive(Clone, Debug)]
enum Records<'a> {
    Old(slice::Iter<'a, OldRecord>),
    New(slice::Iter<'a, NewRecord>),
}

impl<'a> Entries<'a> {
    /// Tells the table's format from its contents.
    pub fn parse(table: &'a [u8]) -> Result<Self, ImageError> {
        // Neither the length nor a first word of zero settles it: both sizes divide 224, and an old
        // `requires` record starts with a null address.
        let is_new = |record: &NewRecord| record.u64::<0>() == 0 && record.u16::<8>() <= 1;
        match (table.as_chunks(), table.as_chunks()) {
            ((new, []), _) if new.iter().all(is_new) => Ok(Self(Records::New(new.iter()))),
            (_, (old, [])) => Ok(Self(Records::Old(old.iter()))),
            _ => Err(ImageError::BrokenEntryTable),
        }
    }
}

impl Iterator for Entries<'_> {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        match &mut self.0 {
            Records::Old(records) => records.next().map(|record| Entry {
                address: record.address::<0>(),
                name: record.address::<8>(),
                size: record.u64::<16>(),
                flags: EntryFlags::from_bits_retain(record.u32::<24>()),
                data: record.u32::<28>().into(),
            }),
            Records::New(records) => {
                records.find(|record| record.u16::<10>() == KIND_OPENMP).map(|record| Entry {
                    flags: EntryFlags::from_bits_retain(record.u32::<12>()),
                    address: record.address::<16>(),
                    name: record.address::<24>(),
                    size: record.u64::<32>(),
                    data: record.u64::<40>(),
                })
            }
        }
    }
}

impl FusedIterator for Entries<'_> {}
