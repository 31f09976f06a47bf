//! LLVM's `OffloadBinary`: images, each with the target that it was built for.

use core::ffi::CStr;
use core::iter::FusedIterator;

use super::bytes::{self, Fields};
use super::{Image, ImageError};

pub(super) const MAGIC: &[u8] = b"\x10\xff\x10\xad";

const HEADER_SIZE: usize = 32;
const ENTRY_SIZE: usize = 40;

/// One image of an `OffloadBinary`, as [`Containers`] yields it.
#[derive(Clone, Copy)]
pub struct Container<'a> {
    bytes: &'a [u8],
    /// Records that start with a key and a value, each as the offset of a C string.
    strings: &'a [u8],
    string_size: usize,
    payload: &'a [u8],
}

/// The images of one `OffloadBinary`, all of which lie inside it.
#[derive(Clone, Default)]
pub(super) struct Members<'a> {
    bytes: &'a [u8],
    entries: &'a [[u8; ENTRY_SIZE]],
    string_size: usize,
}

impl<'a> Members<'a> {
    /// Reads the `OffloadBinary` that `bytes` starts with, and returns what follows it too.
    pub(super) fn split(bytes: &'a [u8]) -> Result<(Self, &'a [u8]), ImageError> {
        let header = bytes.first_chunk::<HEADER_SIZE>().filter(|header| header.starts_with(MAGIC));
        let header = header.ok_or(ImageError::BrokenContainer)?;
        let (count, string_size) = match header.u32::<4>() {
            1 => (1, 16),
            // LLVM 23 counts the entries, and gives each string's size too.
            2 => (header.u64::<24>(), 24),
            version => return Err(ImageError::ContainerVersion(version)),
        };
        let checked = || {
            let (bytes, rest) = bytes.split_at_checked(header.u64::<8>().try_into().ok()?)?;
            let entries = bytes::records(bytes, header.u64::<16>(), count)?;
            let members = Self { bytes, entries, string_size };
            // Members that overlap would make reading them all take more than linear time.
            entries.iter().try_fold(bytes.len(), |left, entry| {
                let Container { strings, payload, .. } = members.member(entry)?;
                left.checked_sub(strings.len())?.checked_sub(payload.len())
            })?;
            (count > 0).then_some((members, rest))
        };
        checked().ok_or(ImageError::BrokenContainer)
    }

    fn member(&self, entry: &[u8; ENTRY_SIZE]) -> Option<Container<'a>> {
        let Self { bytes, string_size, .. } = *self;
        let table_size = entry.u64::<16>().checked_mul(string_size as u64)?;
        let strings = bytes::slice(bytes, entry.u64::<8>(), table_size)?;
        let payload = bytes::slice(bytes, entry.u64::<24>(), entry.u64::<32>())?;
        Some(Container { bytes, strings, string_size, payload })
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = Container<'a>;

    fn next(&mut self) -> Option<Container<'a>> {
        let entry = self.entries.split_off_first()?;
        self.member(entry)
    }
}

impl<'a> Container<'a> {
    /// The bytes of the image inside.
    pub fn payload(&self) -> &'a [u8] {
        self.payload
    }

    /// The image inside. Its own bytes decide what it is: clang 16 labels cubins as objects.
    pub fn image(&self) -> Result<Image<'a>, ImageError> {
        Image::parse_payload(self.payload)
    }

    /// The target triple, such as `nvptx64-nvidia-cuda`.
    pub fn triple(&self) -> Option<&'a [u8]> {
        self.value(b"triple")
    }

    /// The architecture, such as `sm_90`. The host device has none.
    pub fn arch(&self) -> Option<&'a [u8]> {
        self.value(b"arch")
    }

    fn value(&self, key: &[u8]) -> Option<&'a [u8]> {
        let mut records =
            self.strings.chunks(self.string_size).filter_map(<[u8]>::first_chunk::<16>);
        let record = records.find(|record| bytes::is_string(self.bytes, record.u64::<0>(), key))?;
        bytes::c_string(self.bytes, record.u64::<8>()).map(CStr::to_bytes).filter(|v| !v.is_empty())
    }
}

/// The containers in a `.llvm.offloading` section. A broken one is the last item.
#[derive(Clone)]
pub struct Containers<'a> {
    members: Members<'a>,
    rest: &'a [u8],
}

impl<'a> Containers<'a> {
    /// The section in which programs, libraries and objects keep their containers.
    pub const SECTION: &'static [u8] = b".llvm.offloading";

    /// Walks the contents of a [`SECTION`](Self::SECTION).
    pub fn new(section: &'a [u8]) -> Self {
        Self { members: Members::default(), rest: section }
    }
}

impl<'a> Iterator for Containers<'a> {
    type Item = Result<Container<'a>, ImageError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.members.entries.is_empty() {
            let padded = core::mem::take(&mut self.rest);
            // The linker aligns each container with zeros.
            let start = padded.iter().position(|&byte| byte != 0)?;
            (self.members, self.rest) = match Members::split(padded.get(start..)?) {
                Ok(split) => split,
                Err(error) => return Some(Err(error)),
            };
        }
        self.members.next().map(Ok)
    }
}

impl FusedIterator for Containers<'_> {}
