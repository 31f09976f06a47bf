//! LLVM's `OffloadBinary`: one image, with the target that it was built for.

use core::ffi::CStr;
use core::iter::FusedIterator;

use super::bytes::{self, Fields};
use super::{Image, ImageError};

pub(super) const MAGIC: &[u8] = b"\x10\xff\x10\xad";

const HEADER_SIZE: usize = 32;
const ENTRY_SIZE: usize = 40;

/// A key and a value, each as the offset of a C string.
type StringRecord = [u8; 16];

/// One `OffloadBinary`, as [`Containers`] yields it.
#[derive(Clone, Copy)]
pub struct Container<'a> {
    bytes: &'a [u8],
    strings: &'a [StringRecord],
    payload: &'a [u8],
}

impl<'a> Container<'a> {
    /// Reads the container that `bytes` starts with, and returns what follows it too.
    pub(super) fn split(bytes: &'a [u8]) -> Result<(Self, &'a [u8]), ImageError> {
        let header = bytes.first_chunk::<HEADER_SIZE>().filter(|header| header.starts_with(MAGIC));
        let header = header.ok_or(ImageError::BrokenContainer)?;
        match header.u32::<4>() {
            1 => Self::split_version_1(bytes, header).ok_or(ImageError::BrokenContainer),
            version => Err(ImageError::ContainerVersion(version)),
        }
    }

    fn split_version_1(bytes: &'a [u8], header: &[u8; HEADER_SIZE]) -> Option<(Self, &'a [u8])> {
        let (bytes, rest) = bytes.split_at_checked(usize::try_from(header.u64::<8>()).ok()?)?;
        let entry = bytes::record::<ENTRY_SIZE>(bytes, header.u64::<16>())?;
        let strings = bytes::records(bytes, entry.u64::<8>(), entry.u64::<16>())?;
        let payload = bytes::slice(bytes, entry.u64::<24>(), entry.u64::<32>())?;
        Some((Self { bytes, strings, payload }, rest))
    }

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
        let record = self
            .strings
            .iter()
            .find(|record| bytes::is_string(self.bytes, record.u64::<0>(), key))?;
        bytes::c_string(self.bytes, record.u64::<8>()).map(CStr::to_bytes).filter(|v| !v.is_empty())
    }
}

/// The containers in a `.llvm.offloading` section. A broken one is the last item.
#[derive(Clone)]
pub struct Containers<'a> {
    rest: &'a [u8],
}

impl<'a> Containers<'a> {
    /// The section in which programs, libraries and objects keep their containers.
    pub const SECTION: &'static [u8] = b".llvm.offloading";

    /// Walks the contents of a [`SECTION`](Self::SECTION).
    pub fn new(section: &'a [u8]) -> Self {
        Self { rest: section }
    }
}

impl<'a> Iterator for Containers<'a> {
    type Item = Result<Container<'a>, ImageError>;

    fn next(&mut self) -> Option<Self::Item> {
        let padded = core::mem::take(&mut self.rest);
        // The linker aligns each container with zeros.
        let start = padded.iter().position(|&byte| byte != 0)?;
        Some(Container::split(padded.get(start..)?).map(|(container, rest)| {
            self.rest = rest;
            container
        }))
    }
}

impl FusedIterator for Containers<'_> {}
