//! Where the pages of managed memory lie.

use core::ops::Range;

use oxload_cuda_sys::{CUdevice, CUdevice_attribute as Attribute, CUmem_advise as Advice};

use super::{Gpu, call};
use crate::backend::Stream;
use crate::{Result, Step};

/// `CU_DEVICE_CPU`.
const HOST: CUdevice = -1;

/// One of the two places where a page can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Residence {
    Host,
    Device,
}

impl Gpu {
    /// Whether managed memory can be touched and moved while kernels run.
    pub(crate) fn moves_memory_in_use(&self) -> bool {
        let attribute = Attribute::CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS;
        self.cuda.attribute(self.device(), attribute) == Ok(1)
    }

    /// Has kernels reach a range of managed memory on the host, rather than fetch its pages.
    pub(crate) fn keep_on_host(&self, range: Range<usize>) -> Result<()> {
        let advise = |advice, device| {
            let (start, bytes) = (range.start as _, range.len());
            // SAFETY: the driver checks the range, and advice changes no contents.
            unsafe { call!(self.cuda, Step::Allocate, cuMemAdvise(start, bytes, advice, device)) }
        };
        self.current(|| {
            advise(Advice::CU_MEM_ADVISE_SET_PREFERRED_LOCATION, HOST)?;
            advise(Advice::CU_MEM_ADVISE_SET_ACCESSED_BY, self.device())
        })
    }

    /// Queues the moving of a range of managed memory.
    pub(crate) fn migrate(&self, stream: Stream, range: Range<usize>, to: Residence) -> Result<()> {
        let (start, bytes, stream) = (range.start as _, range.len(), stream.as_raw());
        let to = if to == Residence::Host { HOST } else { self.device() };
        // SAFETY: the stream is live, the driver checks the range, and moving changes no contents.
        self.current(|| unsafe {
            call!(self.cuda, Step::Copy, cuMemPrefetchAsync(start, bytes, to, stream))
        })
    }
}
