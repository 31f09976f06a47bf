//! Telling the kinds of image apart.

use super::bytes::{self, Fields};
use super::container::{self, Members};
use super::elf::{MACHINE_CUDA, MACHINE_HOST};
use super::{Arch, Elf, ImageError, bitcode};

const FATBIN_MAGIC: &[u8] = b"\x50\xed\x55\xba";

/// What an [`Image`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// Machine code for NVIDIA GPUs of one architecture.
    Cubin(Arch),
    /// An ELF file for this machine's processor, and so for the host device.
    Host,
    /// PTX text, which the driver compiles. It need not end in a NUL.
    Ptx,
    /// nvcc's bundle of cubins and PTX, from which the driver picks.
    Fatbin,
    /// LLVM bitcode, which only LLVM can compile.
    Bitcode,
}

/// Code for a device.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    bytes: &'a [u8],
    target: Target,
    elf: Option<Elf<'a>>,
}

impl<'a> Image<'a> {
    /// Recognises an image, bare or first in a container. Only ELF images are checked in depth.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, ImageError> {
        Self::parse_all(bytes).next().unwrap_or(Err(ImageError::BrokenContainer))
    }

    /// As [`parse`](Self::parse), for each image of a container.
    pub fn parse_all(bytes: &'a [u8]) -> impl Iterator<Item = Result<Self, ImageError>> + Clone {
        let (alone, members) =
            match bytes.starts_with(container::MAGIC).then(|| Members::split(bytes)) {
                None => (Some(Self::parse_payload(bytes)), Members::default()),
                Some(Err(error)) => (Some(Err(error)), Members::default()),
                Some(Ok((members, _))) => (None, members),
            };
        alone.into_iter().chain(members.map(|member| member.image()))
    }

    pub(super) fn parse_payload(bytes: &'a [u8]) -> Result<Self, ImageError> {
        let (target, elf) = match Elf::parse(bytes) {
            Ok(elf) => (elf_target(&elf)?, Some(elf)),
            Err(ImageError::NotElf) => (opaque_target(bytes)?, None),
            Err(error) => return Err(error),
        };
        Ok(Self { bytes, target, elf })
    }

    /// The image without its container: what the driver or the loader is given.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// What the image holds.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The ELF view, if it is a cubin.
    pub fn cubin(&self) -> Option<Elf<'a>> {
        self.elf.filter(|_| matches!(self.target, Target::Cubin(_)))
    }

    /// The ELF view of a cubin or of a host image.
    pub fn elf(&self) -> Option<Elf<'a>> {
        self.elf
    }
}

impl core::fmt::Debug for Image<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Image").field("target", &self.target).finish_non_exhaustive()
    }
}

fn elf_target(elf: &Elf<'_>) -> Result<Target, ImageError> {
    match elf.machine() {
        MACHINE_CUDA => Arch::of_cubin(elf).map(Target::Cubin),
        MACHINE_HOST => Ok(Target::Host),
        machine => Err(ImageError::ForeignMachine(machine)),
    }
}

fn opaque_target(bytes: &[u8]) -> Result<Target, ImageError> {
    if bytes.starts_with(FATBIN_MAGIC) {
        // The driver is given no length, and trusts the header's.
        let header = bytes.first_chunk::<16>();
        let body = header.and_then(|h| bytes::slice(bytes, h.u16::<6>().into(), h.u64::<8>()));
        body.map(|_| Target::Fatbin).ok_or(ImageError::TruncatedFatbin)
    } else if bytes.starts_with(bitcode::MAGIC) {
        Ok(Target::Bitcode)
    } else if skip_comments(bytes).is_some_and(|code| code.starts_with(b".version")) {
        Ok(Target::Ptx)
    } else {
        Err(ImageError::UnknownFormat)
    }
}

/// PTX from its first token on, or `None` if it ends inside a comment.
fn skip_comments(mut text: &[u8]) -> Option<&[u8]> {
    loop {
        let (comment, end): (_, &[u8]) = match text.trim_ascii_start() {
            [b'/', b'/', comment @ ..] => (comment, b"\n"),
            [b'/', b'*', comment @ ..] => (comment, b"*/"),
            code => return Some(code),
        };
        let length = comment.windows(end.len()).position(|window| window == end)?;
        text = comment.get(length..)?.strip_prefix(end)?;
    }
}
