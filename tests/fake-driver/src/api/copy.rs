//! Copies and fills.

use std::ffi::c_void;

use oxload_cuda_sys::{CUDA_MEMCPY2D, CUdeviceptr, CUmemorytype};

use super::argument::{ContextId, StreamId};
use crate::device::MAX_PITCH;
use crate::error::{INVALID_VALUE, Result, ensure};
use crate::machine::Handle;
use crate::queue::Queue;
use crate::transfer::{Side, Transfer, fill};

const DEFAULT_STREAM: Handle = Handle(0);

entry_points!(
    fn cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, bytes: usize, stream: StreamId) {
        // SAFETY: `from` is readable for `bytes`, as `cuda.h` requires.
        unsafe {
            Transfer::linear(Side::device(to), Side::any(from as u64), bytes).submit(stream.0)
        }
    }

    fn cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, bytes: usize, stream: StreamId) {
        // SAFETY: `to` is writable for `bytes`, as `cuda.h` requires.
        unsafe {
            Transfer::linear(Side::any(to as u64), Side::device(from), bytes).submit(stream.0)
        }
    }

    fn cuMemcpyAsync(to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: StreamId) {
        // SAFETY: a side that is in host memory is valid for `bytes`, as `cuda.h` requires.
        unsafe { Transfer::linear(Side::any(to), Side::any(from), bytes).submit(stream.0) }
    }

    fn cuMemcpyDtoDAsync_v2(to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: StreamId) {
        copy_on_device(to, from, bytes, stream)
    }

    fn cuMemcpyPeerAsync(
        to: CUdeviceptr,
        to_context: ContextId,
        from: CUdeviceptr,
        from_context: ContextId,
        bytes: usize,
        stream: StreamId,
    ) {
        to_context.ordinal().and(from_context.ordinal())?;
        copy_on_device(to, from, bytes, stream)
    }

    fn cuMemcpyHtoD_v2(to: CUdeviceptr, from: *const c_void, bytes: usize) {
        // SAFETY: `from` is readable for `bytes`, as `cuda.h` requires.
        unsafe { copy_now(Transfer::linear(Side::device(to), Side::any(from as u64), bytes)) }
    }

    fn cuMemcpyDtoH_v2(to: *mut c_void, from: CUdeviceptr, bytes: usize) {
        // SAFETY: `to` is writable for `bytes`, as `cuda.h` requires.
        unsafe { copy_now(Transfer::linear(Side::any(to as u64), Side::device(from), bytes)) }
    }

    fn cuMemcpy2DAsync_v2(copy: *const CUDA_MEMCPY2D, stream: StreamId) {
        // SAFETY: `copy` is null or readable, and a side in host memory holds all of its rows.
        unsafe { rectangle(copy.as_ref().ok_or(INVALID_VALUE)?)?.submit(stream.0) }
    }

    fn cuMemsetD8Async(address: CUdeviceptr, value: u8, count: usize, stream: StreamId) {
        fill(address, value, count, stream.0)
    }

    fn cuMemsetD32Async(address: CUdeviceptr, value: u32, count: usize, stream: StreamId) {
        fill(address, value, count, stream.0)
    }

    #[since = 11070]
    fn cuStreamWriteValue32_v2(stream: StreamId, address: CUdeviceptr, value: u32, flags: u32) {
        ensure(flags <= 1, INVALID_VALUE)?;
        fill(address, value, 1, stream.0)
    }
);

fn copy_on_device(to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: StreamId) -> Result {
    // SAFETY: neither side may be pageable.
    unsafe { Transfer::linear(Side::device(to), Side::device(from), bytes).submit(stream.0) }
}

/// # Safety
///
/// As for [`Transfer::submit`].
unsafe fn copy_now(copy: Transfer) -> Result {
    // SAFETY: a pageable side is valid for the copy, which ends before this returns.
    unsafe { copy.submit(DEFAULT_STREAM) }?;
    Queue::find(DEFAULT_STREAM)?.end()?.wait()
}

fn rectangle(copy: &CUDA_MEMCPY2D) -> Result<Transfer> {
    let (width, rows) = (copy.WidthInBytes, copy.Height);
    let side = |kind, host: u64, device, [x, y, pitch]: [usize; 3]| {
        let base = match kind {
            CUmemorytype::CU_MEMORYTYPE_HOST => Side::any(host),
            CUmemorytype::CU_MEMORYTYPE_DEVICE => Side::device(device),
            CUmemorytype::CU_MEMORYTYPE_UNIFIED => Side::any(device),
            _ => return Err(INVALID_VALUE),
        };
        let pitches = x.saturating_add(width)..=MAX_PITCH as usize;
        ensure(rows <= 1 || pitches.contains(&pitch), INVALID_VALUE)?;
        Ok(Side { address: base.address + y * pitch + x, pitch, ..base })
    };
    let to = [copy.dstXInBytes, copy.dstY, copy.dstPitch];
    let from = [copy.srcXInBytes, copy.srcY, copy.srcPitch];
    Ok(Transfer {
        to: side(copy.dstMemoryType, copy.dstHost as u64, copy.dstDevice, to)?,
        from: side(copy.srcMemoryType, copy.srcHost as u64, copy.srcDevice, from)?,
        width,
        rows,
    })
}
