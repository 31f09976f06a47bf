//! [`Backend`] in terms of the driver's calls.

use core::ffi::{CStr, c_void};
use core::ops::Range;
use core::ptr::null_mut;

use oxload_cuda_sys::{
    CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE, CUDA_MEMCPY2D, CUevent_flags,
    CUfunction_attribute, CUmemAttach_flags, CUmemorytype, CUresult, CUstream_flags,
};

use super::{Gpu, call, call_if_present};
use crate::driver::{
    Backend, Direction, Event, Function, Geometry, Graph, MemoryKind, Module, Node, Properties,
    Span, Stream, Strided,
};
use crate::image::Image;
use crate::{Error, Result, Step};

/// As [`call`], with the context of `$gpu` current.
macro_rules! call_in_context {
    ($gpu:ident, $step:ident, $($call:tt)*) => {
        $gpu.current(|| call!($gpu.cuda, Step::$step, $($call)*))
    };
}

/// Maps success to `true` and the status `no` to `false`. Any other status stays an error.
fn ok_or_false(result: Result<()>, no: CUresult) -> Result<bool> {
    match result {
        Ok(()) => Ok(true),
        Err(Error::Driver(_, status)) if status == no => Ok(false),
        Err(error) => Err(error),
    }
}

/// Ignores `CUDA_ERROR_DEINITIALIZED`: a driver that has shut down has freed everything already.
fn released(result: Result<()>) -> Result<()> {
    ok_or_false(result, CUresult::CUDA_ERROR_DEINITIALIZED).map(drop)
}

// SAFETY: the addresses are those of `cuMemAlloc`, `cuMemHostAlloc` and `cuModuleGetGlobal`.
unsafe impl Backend for Gpu {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<usize> {
        const EVERYWHERE: u32 = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
        const GLOBAL: u32 = CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL.0;
        let mut address = 0;
        let out = &raw mut address;
        // SAFETY: the result is writable, and as wide as a pointer.
        let result = unsafe {
            match kind {
                MemoryKind::Device => call_in_context!(self, Allocate, cuMemAlloc_v2(out, bytes)),
                MemoryKind::Pinned => {
                    call_in_context!(self, Allocate, cuMemHostAlloc(out.cast(), bytes, EVERYWHERE))
                }
                MemoryKind::Managed => {
                    call_in_context!(self, Allocate, cuMemAllocManaged(out, bytes, GLOBAL))
                }
            }
        };
        let granted = ok_or_false(result, CUresult::CUDA_ERROR_OUT_OF_MEMORY)?;
        granted.then_some(address as usize).ok_or(Error::OutOfMemory(bytes))
    }

    unsafe fn free(&self, kind: MemoryKind, address: usize) -> Result<()> {
        // SAFETY: `allocate` returned the address for this `kind`, and it is no longer in use.
        released(unsafe {
            match kind {
                MemoryKind::Pinned => call_in_context!(self, Free, cuMemFreeHost(address as _)),
                _ => call_in_context!(self, Free, cuMemFree_v2(address as _)),
            }
        })
    }

    fn available_memory(&self) -> Result<usize> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the results are writable.
        unsafe {
            call_in_context!(self, QueryDevice, cuMemGetInfo_v2(&raw mut free, &raw mut total))
        }?;
        Ok(free)
    }

    fn is_pinned(&self, range: Range<usize>) -> bool {
        matches!(self.allocation_at(range.start), Some((MemoryKind::Pinned, whole)) if range.end <= whole.end)
    }

    fn create_stream(&self) -> Result<Stream> {
        let (mut stream, flags) = (null_mut(), CUstream_flags::CU_STREAM_NON_BLOCKING.0);
        // SAFETY: the result is writable.
        unsafe { call_in_context!(self, Stream, cuStreamCreate(&raw mut stream, flags)) }?;
        Ok(Stream(stream as usize))
    }

    unsafe fn destroy_stream(&self, stream: Stream) -> Result<()> {
        // SAFETY: the stream is live, and is not used again.
        released(unsafe { call_in_context!(self, Stream, cuStreamDestroy_v2(stream.as_raw())) })
    }

    fn create_event(&self) -> Result<Event> {
        const FLAGS: u32 =
            CUevent_flags::CU_EVENT_BLOCKING_SYNC.0 | CUevent_flags::CU_EVENT_DISABLE_TIMING.0;
        let mut event = null_mut();
        // SAFETY: the result is writable.
        unsafe { call_in_context!(self, Stream, cuEventCreate(&raw mut event, FLAGS)) }?;
        Ok(Event(event as usize))
    }

    unsafe fn destroy_event(&self, event: Event) -> Result<()> {
        // SAFETY: the event is live, and is not used again.
        released(unsafe { call_in_context!(self, Stream, cuEventDestroy_v2(event.as_raw())) })
    }

    fn record_event(&self, stream: Stream, event: Event) -> Result<()> {
        // SAFETY: both handles are live, as none may be used after it is destroyed.
        unsafe { call_in_context!(self, Order, cuEventRecord(event.as_raw(), stream.as_raw())) }
    }

    fn wait_event(&self, stream: Stream, event: Event) -> Result<()> {
        // SAFETY: both handles are live, as none may be used after it is destroyed.
        unsafe {
            call_in_context!(self, Order, cuStreamWaitEvent(stream.as_raw(), event.as_raw(), 0))
        }
    }

    fn is_idle(&self, stream: Stream) -> Result<bool> {
        // SAFETY: the stream is live, as it may not be used after `destroy_stream`.
        let result = unsafe { call_in_context!(self, Wait, cuStreamQuery(stream.as_raw())) };
        ok_or_false(result, CUresult::CUDA_ERROR_NOT_READY)
    }

    fn is_event_done(&self, event: Event) -> Result<bool> {
        // SAFETY: the event is live, as it may not be used after `destroy_event`.
        let result = unsafe { call_in_context!(self, Wait, cuEventQuery(event.as_raw())) };
        ok_or_false(result, CUresult::CUDA_ERROR_NOT_READY)
    }

    fn synchronize_event(&self, event: Event) -> Result<()> {
        // SAFETY: the event is live, as it may not be used after `destroy_event`.
        unsafe { call_in_context!(self, Wait, cuEventSynchronize(event.as_raw())) }
    }

    fn flush_output(&self, stream: Stream) -> Result<()> {
        // SAFETY: the stream is live, as it may not be used after `destroy_stream`.
        unsafe { call_in_context!(self, Wait, cuStreamSynchronize(stream.as_raw())) }
    }

    unsafe fn copy(&self, stream: Stream, direction: Direction, span: Span) -> Result<()> {
        let (Span { to, from, bytes }, queue) = (span, stream.as_raw());
        // SAFETY: each range lies in one allocation, on the side that `direction` says.
        let result = unsafe {
            match direction {
                Direction::Up => {
                    call_in_context!(
                        self,
                        Upload,
                        cuMemcpyHtoDAsync_v2(to as _, from as _, bytes, queue)
                    )
                }
                Direction::Down => {
                    call_in_context!(
                        self,
                        Download,
                        cuMemcpyDtoHAsync_v2(to as _, from as _, bytes, queue)
                    )
                }
                Direction::Across => {
                    call_in_context!(
                        self,
                        Copy,
                        cuMemcpyDtoDAsync_v2(to as _, from as _, bytes, queue)
                    )
                }
            }
        };
        // SAFETY: as above.
        result.or_else(|error| unsafe { self.copy_straddling(stream, direction, span, error) })
    }

    unsafe fn copy_rows(&self, stream: Stream, direction: Direction, rows: Strided) -> Result<()> {
        let (host, device) = (CUmemorytype::CU_MEMORYTYPE_HOST, CUmemorytype::CU_MEMORYTYPE_DEVICE);
        let (step, source, destination) = match direction {
            Direction::Up => (Step::Upload, host, device),
            Direction::Down => (Step::Download, device, host),
            Direction::Across => (Step::Copy, device, device),
        };
        let Span { to, from, bytes } = rows.first;
        // The driver reads the host or the device field, according to each side's memory type.
        let copy = CUDA_MEMCPY2D {
            srcMemoryType: source,
            srcHost: from as _,
            srcDevice: from as _,
            srcPitch: rows.from_pitch,
            dstMemoryType: destination,
            dstHost: to as _,
            dstDevice: to as _,
            dstPitch: rows.to_pitch,
            WidthInBytes: bytes,
            Height: rows.count,
            // SAFETY: the other fields are offsets and pointers, for which zero is valid.
            ..unsafe { core::mem::zeroed() }
        };
        // SAFETY: each side's rows lie in one allocation, on the side that `direction` says.
        self.current(|| unsafe {
            call!(self.cuda, step, cuMemcpy2DAsync_v2(&raw const copy, stream.as_raw()))
        })
    }

    unsafe fn fill(&self, stream: Stream, range: Range<usize>, value: u8) -> Result<()> {
        let (to, bytes) = (range.start as _, range.len());
        // SAFETY: the range lies in one allocation of device memory.
        unsafe { call_in_context!(self, Fill, cuMemsetD8Async(to, value, bytes, stream.as_raw())) }
    }

    unsafe fn load(&self, image: &Image<'_>) -> Result<Module> {
        let (mut module, bytes) = (null_mut(), image.bytes().as_ptr().cast());
        // SAFETY: parsing checked the sizes in the image's headers, its bytes outlive the module,
        // and PTX ends in a NUL.
        unsafe { call_in_context!(self, Load, cuModuleLoadData(&raw mut module, bytes)) }?;
        Ok(Module(module as usize))
    }

    unsafe fn unload(&self, module: Module) -> Result<()> {
        // SAFETY: the module's kernels and globals are not used again.
        released(unsafe { call_in_context!(self, Unload, cuModuleUnload(module.as_raw())) })
    }

    fn function(&self, module: Module, name: &CStr) -> Result<Option<Function>> {
        let (mut function, module, name) = (null_mut(), module.as_raw(), name.as_ptr());
        // SAFETY: the module is live, and the result is writable.
        let result = unsafe {
            call_in_context!(self, FindSymbol, cuModuleGetFunction(&raw mut function, module, name))
        };
        Ok(ok_or_false(result, CUresult::CUDA_ERROR_NOT_FOUND)?
            .then_some(Function(function as usize)))
    }

    fn global(&self, module: Module, name: &CStr) -> Result<Option<Range<usize>>> {
        let (mut address, mut bytes, module, name) = (0, 0, module.as_raw(), name.as_ptr());
        // SAFETY: the module is live, and the results are writable.
        let result = unsafe {
            call_in_context!(
                self,
                FindSymbol,
                cuModuleGetGlobal_v2(&raw mut address, &raw mut bytes, module, name)
            )
        };
        let address = address as usize;
        Ok(ok_or_false(result, CUresult::CUDA_ERROR_NOT_FOUND)?.then_some(address..address + bytes))
    }

    fn max_threads(&self, function: Function) -> Result<u32> {
        let attribute = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
        let (mut threads, function) = (0, function.as_raw());
        // SAFETY: the function is live, and the result is writable.
        unsafe {
            call_in_context!(
                self,
                KernelLimits,
                cuFuncGetAttribute(&raw mut threads, attribute, function)
            )
        }?;
        Ok(threads as u32)
    }

    fn resident_blocks(&self, function: Function, threads: u32) -> Result<u32> {
        let (mut blocks, function) = (0, function.as_raw());
        // SAFETY: the function is live, and the result is writable.
        unsafe {
            call_in_context!(
                self,
                KernelLimits,
                cuOccupancyMaxActiveBlocksPerMultiprocessor(
                    &raw mut blocks,
                    function,
                    threads as _,
                    0
                )
            )
        }?;
        Ok(blocks as u32)
    }

    fn allow_shared_memory(&self, function: Function, bytes: u32) -> Result<()> {
        let attribute = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the function is live.
        let result = unsafe {
            call_in_context!(
                self,
                KernelLimits,
                cuFuncSetAttribute(function.as_raw(), attribute, bytes as _)
            )
        };
        let granted = ok_or_false(result, CUresult::CUDA_ERROR_INVALID_VALUE)?;
        granted.then_some(()).ok_or(Error::SharedMemory(bytes as usize))
    }

    unsafe fn launch(
        &self,
        stream: Stream,
        function: Function,
        geometry: &Geometry,
        arguments: &[*const c_void],
    ) -> Result<()> {
        let Geometry { blocks: [x, y, z], threads: [i, j, k], shared_bytes } = *geometry;
        let (function, stream) = (function.as_raw(), stream.as_raw());
        let arguments = if arguments.is_empty() { null_mut() } else { arguments.as_ptr() as _ };
        // SAFETY: there is a valid argument for each parameter, and the driver only reads them.
        unsafe {
            call_in_context!(
                self,
                Launch,
                cuLaunchKernel(
                    function,
                    x,
                    y,
                    z,
                    i,
                    j,
                    k,
                    shared_bytes,
                    stream,
                    arguments,
                    null_mut()
                )
            )
        }
    }

    fn allocation_at(&self, address: usize) -> Option<(MemoryKind, Range<usize>)> {
        self.pointer_attributes(address)
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: the context is current.
        self.current(|| unsafe { call!(self.cuda, Step::Wait, cuCtxSynchronize()) })
    }

    /// This needs a driver for CUDA 11.7.
    unsafe fn signal(&self, stream: Stream, address: usize, value: u32) -> Result<()> {
        let (stream, address) = (stream.as_raw(), address as _);
        // SAFETY: the stream is live, and the word stays allocated until it is written.
        self.current(|| unsafe {
            call_if_present!(
                self.cuda,
                Step::Order,
                cuStreamWriteValue32_v2(stream, address, value, 0)
            )
        })
    }

    unsafe fn create_graph(&self, node: &Node<'_>) -> Result<Graph> {
        // SAFETY: the node's function is this GPU's, with an argument for each parameter.
        unsafe { self.instantiate(node) }
    }

    unsafe fn launch_graph(&self, stream: Stream, graph: Graph, node: &Node<'_>) -> Result<()> {
        // SAFETY: the graph was made for the node's function, no other thread is launching it, and
        // the arguments are valid.
        unsafe { self.relaunch(stream, graph, node) }
    }

    unsafe fn destroy_graph(&self, graph: Graph) -> Result<()> {
        // SAFETY: this GPU made it, and it is not used again.
        unsafe { self.destroy_graph_and_exec(graph) }
    }
}
