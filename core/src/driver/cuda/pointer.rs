//! Pointer attributes, and copies that run past the end of a pinned range.

use core::ffi::c_void;
use core::ops::Range;

use oxload_cuda_sys::{CUmemorytype, CUpointer_attribute as Attribute, CUresult};

use super::{Gpu, call};
use crate::driver::{Backend, Direction, MemoryKind, Span, Stream};
use crate::{Error, Result, Step};

impl Gpu {
    pub(super) fn pointer_attributes(&self, address: usize) -> Option<(MemoryKind, Range<usize>)> {
        let (mut place, mut is_managed, mut start, mut size) = (0_u32, 0_u32, 0_usize, 0_usize);
        let mut questions = [
            Attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            Attribute::CU_POINTER_ATTRIBUTE_IS_MANAGED,
            Attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            Attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        ];
        let mut answers: [*mut c_void; 4] = [
            (&raw mut place).cast(),
            (&raw mut is_managed).cast(),
            (&raw mut start).cast(),
            (&raw mut size).cast(),
        ];
        let (questions, answers) = (questions.as_mut_ptr(), answers.as_mut_ptr());
        // SAFETY: each result is writable, and has the size of its attribute.
        let asked = self.current(|| unsafe {
            call!(self.cuda, Step::Pin, cuPointerGetAttributes(4, questions, answers, address as _))
        });
        let kind = match (asked.ok().map(|()| CUmemorytype(place))?, is_managed) {
            (_, 1..) => MemoryKind::Managed,
            (CUmemorytype::CU_MEMORYTYPE_HOST, _) => MemoryKind::Pinned,
            (CUmemorytype::CU_MEMORYTYPE_DEVICE, _) => MemoryKind::Device,
            _ => return None,
        };
        Some((kind, start..start + size))
    }

    /// The driver refuses a copy that starts in pinned memory and runs past its end, as from a
    /// partly pinned array. If that explains `error`, this queues the copy in two parts.
    ///
    /// # Safety
    ///
    /// As for [`Backend::copy`].
    #[cold]
    pub(super) unsafe fn copy_straddling(
        &self,
        stream: Stream,
        direction: Direction,
        span: Span,
        error: Error,
    ) -> Result<()> {
        let Error::Driver(_, CUresult::CUDA_ERROR_INVALID_VALUE) = error else { return Err(error) };
        let Span { to, from, bytes } = span;
        let host = if direction == Direction::Down { to } else { from };
        let head = match self.allocation_at(host) {
            Some((MemoryKind::Pinned, pinned)) if pinned.end - host < bytes => pinned.end - host,
            _ => return Err(error),
        };
        let rest = Span { to: to + head, from: from + head, bytes: bytes - head };
        // SAFETY: the two parts make up `span`, which is valid for `Backend::copy`.
        unsafe {
            self.copy(stream, direction, Span { bytes: head, ..span })?;
            self.copy(stream, direction, rest)
        }
    }
}
