//! [`Backend`] in terms of the driver's calls.

use core::ffi::{CStr, c_void};
use core::ops::Range;
use core::ptr::{self, null, null_mut};

use oxload_cuda_sys::{
    CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE, CUDA_MEMCPY2D, CUevent_flags,
    CUfunction_attribute, CUmemAttach_flags, CUmemorytype, CUpointer_attribute, CUresult,
    CUstream_flags,
};

use super::{Gpu, call, check, on};
use crate::base::{DeviceRange, HostRange};
use crate::driver::{
    Backend, Direction, Event, Function, Geometry, Graph, Launch, MemoryKind, Module, Object,
    Properties, Span, Stream, Strided,
};
use crate::image::Image;
use crate::{Error, Result, Step};

/// Maps success to `true` and the status `no` to `false`. Any other status stays an error.
fn ok_or_false(result: Result<()>, no: CUresult) -> Result<bool> {
    match result {
        Ok(()) => Ok(true),
        Err(Error::Driver(_, status)) if status == no => Ok(false),
        Err(error) => Err(error),
    }
}

impl Gpu {
    fn function_attribute(
        &self,
        function: Function,
        attribute: CUfunction_attribute,
    ) -> Result<u32> {
        let (mut value, function) = (0, function.as_raw());
        // SAFETY: the function is live, and the result is writable.
        unsafe { on!(self, KernelLimits, cuFuncGetAttribute(&mut value, attribute, function)) }?;
        Ok(value as u32)
    }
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
                MemoryKind::Device => on!(self, Allocate, cuMemAlloc_v2(out, bytes)),
                MemoryKind::Pinned => {
                    on!(self, Allocate, cuMemHostAlloc(out.cast(), bytes, EVERYWHERE))
                }
                MemoryKind::Managed => {
                    on!(self, Allocate, cuMemAllocManaged(out, bytes, GLOBAL))
                }
            }
        };
        let granted = ok_or_false(result, CUresult::CUDA_ERROR_OUT_OF_MEMORY)?;
        granted.then_some(address as usize).ok_or(Error::OutOfMemory(bytes))
    }

    unsafe fn destroy(&self, object: Object) -> Result<()> {
        // SAFETY: the object is live, and is not used again.
        let result = unsafe {
            match object {
                Object::Stream(stream) => on!(self, Stream, cuStreamDestroy_v2(stream.as_raw())),
                Object::Event(event) => on!(self, Stream, cuEventDestroy_v2(event.as_raw())),
                Object::Graph(Graph { template, executable: 0 }) => {
                    on!(self, Free, cuGraphDestroy?(template as _))
                }
                Object::Graph(graph) => on!(self, Free, cuGraphExecDestroy?(graph.executable as _))
                    .and(on!(self, Free, cuGraphDestroy?(graph.template as _))),
                Object::Module(module) => on!(self, Unload, cuModuleUnload(module.as_raw())),
                Object::Memory(MemoryKind::Pinned, at) => on!(self, Free, cuMemFreeHost(at as _)),
                Object::Memory(_, at) => on!(self, Free, cuMemFree_v2(at as _)),
            }
        };
        // A driver that has shut down has freed everything already.
        ok_or_false(result, CUresult::CUDA_ERROR_DEINITIALIZED).map(drop)
    }

    fn available_memory(&self) -> Result<usize> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the results are writable.
        unsafe { on!(self, QueryDevice, cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Ok(free)
    }

    fn is_pinned(&self, range: HostRange) -> bool {
        let allocation = self.allocation_at(range.address());
        allocation.is_some_and(|(kind, all)| kind == MemoryKind::Pinned && range.end() <= all.end)
    }

    fn create_stream(&self) -> Result<Stream> {
        let (mut stream, flags) = (null_mut(), CUstream_flags::CU_STREAM_NON_BLOCKING.0);
        // SAFETY: the result is writable.
        unsafe { on!(self, Stream, cuStreamCreate(&mut stream, flags)) }?;
        Ok(Stream(stream as usize))
    }

    fn create_event(&self) -> Result<Event> {
        const FLAGS: u32 = CUevent_flags::CU_EVENT_DISABLE_TIMING.0;
        let mut event = null_mut();
        // SAFETY: the result is writable.
        unsafe { on!(self, Stream, cuEventCreate(&mut event, FLAGS)) }?;
        Ok(Event(event as usize))
    }

    fn record_event(&self, stream: Stream, event: Event) -> Result<()> {
        // SAFETY: both handles are live, as none may be used after it is destroyed.
        unsafe { on!(self, Order, cuEventRecord(event.as_raw(), stream.as_raw())) }
    }

    fn wait_event(&self, stream: Stream, event: Event) -> Result<()> {
        // SAFETY: both handles are live, as none may be used after it is destroyed.
        unsafe { on!(self, Order, cuStreamWaitEvent(stream.as_raw(), event.as_raw(), 0)) }
    }

    fn is_idle(&self, stream: Stream) -> Result<bool> {
        // SAFETY: the stream is live, as it may not be used once it is destroyed.
        let result = unsafe { on!(self, Wait, cuStreamQuery(stream.as_raw())) };
        ok_or_false(result, CUresult::CUDA_ERROR_NOT_READY)
    }

    fn is_event_done(&self, event: Event) -> Result<bool> {
        // SAFETY: the event is live, as it may not be used once it is destroyed.
        let result = unsafe { on!(self, Wait, cuEventQuery(event.as_raw())) };
        ok_or_false(result, CUresult::CUDA_ERROR_NOT_READY)
    }

    fn flush_output(&self, stream: Stream) -> Result<()> {
        // SAFETY: the stream is live, as it may not be used once it is destroyed.
        unsafe { on!(self, Wait, cuStreamSynchronize(stream.as_raw())) }
    }

    unsafe fn copy(&self, stream: Stream, direction: Direction, span: Span) -> Result<()> {
        let (Span { to, from, bytes }, queue) = (span, stream.as_raw());
        let (target, source) = (to as _, from as _);
        // SAFETY: each range lies in one allocation, on the side that `direction` says.
        let result = unsafe {
            match direction {
                Direction::Up => {
                    on!(self, Upload, cuMemcpyHtoDAsync_v2(target, from as _, bytes, queue))
                }
                Direction::Down => {
                    on!(self, Download, cuMemcpyDtoHAsync_v2(to as _, source, bytes, queue))
                }
                Direction::Across => {
                    on!(self, Copy, cuMemcpyDtoDAsync_v2(target, source, bytes, queue))
                }
            }
        };
        // The driver refuses a copy that starts in pinned memory and runs past its end, as from a
        // partly pinned array. That is queued in two parts.
        let Err(Error::Driver(_, CUresult::CUDA_ERROR_INVALID_VALUE)) = result else {
            return result;
        };
        let host = if direction == Direction::Down { to } else { from };
        let head = match self.allocation_at(host) {
            Some((MemoryKind::Pinned, pinned)) if pinned.end - host < bytes => pinned.end - host,
            _ => return result,
        };
        let rest = Span { to: to + head, from: from + head, bytes: bytes - head };
        // SAFETY: the two parts make up `span`.
        unsafe {
            self.copy(stream, direction, Span { bytes: head, ..span })?;
            self.copy(stream, direction, rest)
        }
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

    fn fill(&self, stream: Stream, range: DeviceRange, value: u8) -> Result<()> {
        let (to, bytes) = (range.address() as _, range.bytes());
        // SAFETY: the range lies in one allocation of device memory.
        unsafe { on!(self, Fill, cuMemsetD8Async(to, value, bytes, stream.as_raw())) }
    }

    unsafe fn load(&self, image: &Image<'_>) -> Result<Module> {
        let (mut module, bytes) = (null_mut(), image.bytes().as_ptr().cast());
        // SAFETY: parsing checked the sizes in the image's headers, its bytes outlive the module,
        // and PTX ends in a NUL.
        unsafe { on!(self, Load, cuModuleLoadData(&mut module, bytes)) }?;
        Ok(Module(module as usize))
    }

    fn function(&self, module: Module, name: &CStr) -> Result<Option<Function>> {
        let (mut function, module, name) = (null_mut(), module.as_raw(), name.as_ptr());
        // SAFETY: the module is live, and the result is writable.
        let result =
            unsafe { on!(self, FindSymbol, cuModuleGetFunction(&mut function, module, name)) };
        Ok(ok_or_false(result, CUresult::CUDA_ERROR_NOT_FOUND)?
            .then_some(Function(function as usize)))
    }

    fn global(&self, module: Module, name: &CStr) -> Result<Option<DeviceRange>> {
        let (mut address, mut bytes, module, name) = (0, 0, module.as_raw(), name.as_ptr());
        let (start, size) = (&mut address, &mut bytes);
        // SAFETY: the results are writable, and the module outlives the work that uses the global.
        unsafe {
            let result = on!(self, FindSymbol, cuModuleGetGlobal_v2(start, size, module, name));
            let is_found = ok_or_false(result, CUresult::CUDA_ERROR_NOT_FOUND)?;
            Ok(is_found.then(|| DeviceRange::new(address as usize, bytes)))
        }
    }

    fn max_threads(&self, function: Function) -> Result<u32> {
        self.function_attribute(
            function,
            CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
        )
    }

    fn resident_blocks(&self, function: Function, threads: u32) -> Result<u32> {
        let (mut blocks, function) = (0, function.as_raw());
        let (ask, out) =
            (self.cuda.driver().cuOccupancyMaxActiveBlocksPerMultiprocessor, &mut blocks);
        // SAFETY: the function is live, and the result is writable.
        self.current(|| check(Step::KernelLimits, unsafe { ask(out, function, threads as _, 0) }))?;
        Ok(blocks as u32)
    }

    fn allow_shared_memory(&self, function: Function) -> Result<u32> {
        let fixed = CUfunction_attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES;
        let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        let fixed_bytes = self.function_attribute(function, fixed)?;
        let bytes = self.properties().max_shared_bytes.saturating_sub(fixed_bytes);
        // SAFETY: the function is live.
        unsafe {
            on!(self, KernelLimits, cuFuncSetAttribute(function.as_raw(), limit, bytes as _))
        }?;
        Ok(bytes)
    }

    fn launch(&self, stream: Stream, launch: &Launch<'_>) -> Result<()> {
        let Geometry { blocks: [x, y, z], threads: [i, j, k], shared_bytes: shared } =
            *launch.geometry;
        let (kernel, values, stream) = (launch.function.as_raw(), launch.values(), stream.as_raw());
        let launch = self.cuda.driver().cuLaunchKernel;
        // SAFETY: there is a valid argument for each parameter, and the driver only reads them.
        let queue =
            || unsafe { launch(kernel, x, y, z, i, j, k, shared, stream, values, null_mut()) };
        self.current(|| check(Step::Launch, queue()))
    }

    fn allocation_at(&self, address: usize) -> Option<(MemoryKind, Range<usize>)> {
        let mut questions = [
            CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CUpointer_attribute::CU_POINTER_ATTRIBUTE_IS_MANAGED,
            CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        ];
        let mut words = [0_usize; 4];
        let mut answers = words.each_mut().map(|word| (&raw mut *word).cast::<c_void>());
        let (questions, answers) = (questions.as_mut_ptr(), answers.as_mut_ptr());
        // SAFETY: each result is writable, and no attribute is wider than a word.
        unsafe { on!(self, Pin, cuPointerGetAttributes(4, questions, answers, address as _)) }
            .ok()?;
        let [place, is_managed, start, size] = words;
        let kind = match (CUmemorytype(place as u32), is_managed) {
            (_, 1..) => MemoryKind::Managed,
            (CUmemorytype::CU_MEMORYTYPE_HOST, _) => MemoryKind::Pinned,
            (CUmemorytype::CU_MEMORYTYPE_DEVICE, _) => MemoryKind::Device,
            _ => return None,
        };
        Some((kind, start..start + size))
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: the context is current.
        unsafe { on!(self, Wait, cuCtxSynchronize()) }
    }

    /// This needs a driver for CUDA 11.7.
    fn signal(&self, stream: Stream, word: HostRange, value: u32) -> Result<()> {
        let (stream, address) = (stream.as_raw(), word.address() as _);
        // SAFETY: the stream is live, and the word stays allocated until it is written.
        unsafe { on!(self, Order, cuStreamWriteValue32_v2?(stream, address, value, 0)) }
    }

    fn create_graph(&self) -> Result<Graph> {
        let mut graph = null_mut();
        // SAFETY: the result is writable.
        unsafe { on!(self, Launch, cuGraphCreate?(&mut graph, 0)) }?;
        Ok(Graph { template: graph as _, executable: 0 })
    }

    /// This needs a driver for CUDA 12.
    unsafe fn add_node(
        &self,
        graph: Graph,
        after: Option<usize>,
        launch: &Launch<'_>,
    ) -> Result<usize> {
        let (mut node, graph, kernel) = (null_mut(), graph.template as _, &launch.node());
        let (after, count) =
            (after.as_ref().map_or(null(), ptr::from_ref).cast(), after.iter().len());
        // SAFETY: the result is writable, and there is an argument for each parameter.
        unsafe {
            on!(self, Launch, cuGraphAddKernelNode_v2?(&mut node, graph, after, count, kernel))
        }?;
        Ok(node as usize)
    }

    unsafe fn instantiate(&self, graph: Graph) -> Result<usize> {
        let (mut executable, graph) = (null_mut(), graph.template as _);
        // SAFETY: the result is writable.
        unsafe { on!(self, Launch, cuGraphInstantiateWithFlags?(&mut executable, graph, 0)) }?;
        Ok(executable as usize)
    }

    unsafe fn update_node(&self, graph: Graph, node: usize, launch: &Launch<'_>) -> Result<()> {
        let (graph, kernel) = (graph.executable as _, &launch.node());
        // SAFETY: the node is the graph's, and there is an argument for each parameter.
        unsafe { on!(self, Launch, cuGraphExecKernelNodeSetParams_v2?(graph, node as _, kernel)) }
    }

    unsafe fn launch_graph(&self, stream: Stream, graph: Graph) -> Result<()> {
        // SAFETY: no other thread is using the graph.
        unsafe { on!(self, Launch, cuGraphLaunch?(graph.executable as _, stream.as_raw())) }
    }
}
