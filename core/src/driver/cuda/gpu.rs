//! A GPU's context, and the CUDA-only operations: JIT compilation, pinning, timing and peer access.

use core::ffi::{CStr, c_void};
use core::ops::Range;
use core::time::Duration;
use core::{ptr, slice};

use oxload_cuda_sys::{
    CU_MEMHOSTREGISTER_DEVICEMAP, CU_MEMHOSTREGISTER_PORTABLE, CUcomputemode, CUcontext, CUdevice,
    CUdevice_attribute, CUjit_option, CUjitInputType, CUlimit, CUresult, OpenError,
};

use super::{Cuda, call, check, on};
use crate::base::{DeviceRange, HostRange};
use crate::driver::{Backend, Event, Function, Properties, Stream};
use crate::image::Image;
use crate::{Error, Result, Step};

/// One GPU, normally in its primary context, so that CUDA's libraries can use our pointers.
#[derive(Debug)]
pub struct Gpu {
    pub(super) cuda: Cuda,
    pub(super) properties: Properties,
    device: CUdevice,
    context: CUcontext,
    /// Whether we hold a reference to the primary context, rather than use an embedder's.
    is_retained: bool,
}

// SAFETY: a context may be current on any number of threads, and the driver is thread-safe.
unsafe impl Send for Gpu {}
// SAFETY: as for `Send`.
unsafe impl Sync for Gpu {}

impl Gpu {
    /// Takes a reference to a GPU's primary context, whose flags are left as they are.
    pub fn retain(cuda: &Cuda, ordinal: usize) -> Result<Self> {
        let (device, properties) = (cuda.device(ordinal)?, cuda.properties(ordinal)?);
        let mode = cuda.attribute(device, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)?;
        if mode == CUcomputemode::CU_COMPUTEMODE_PROHIBITED.0 {
            return Err(Error::Prohibited(ordinal));
        }
        let mut context = ptr::null_mut();
        // SAFETY: the result is writable.
        unsafe { call!(cuda, Step::Context, cuDevicePrimaryCtxRetain(&mut context, device)) }?;
        Ok(Self { cuda: cuda.clone(), properties, device, context, is_retained: true })
    }

    /// Sets each thread's stack and the heap of `malloc`. Zero keeps the driver's size.
    pub(crate) fn with_limits(self, stack_bytes: usize, heap_bytes: usize) -> Result<Self> {
        let limits = [
            (CUlimit::CU_LIMIT_STACK_SIZE, stack_bytes),
            (CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE, heap_bytes),
        ];
        for (limit, bytes) in limits.into_iter().filter(|&(_, bytes)| bytes != 0) {
            // SAFETY: the context is current.
            unsafe { on!(self, SetLimit, cuCtxSetLimit(limit, bytes)) }?;
        }
        Ok(self)
    }

    /// Uses the caller's context, without taking ownership of it.
    ///
    /// # Safety
    ///
    /// It must outlive the result.
    pub unsafe fn in_context(cuda: &Cuda, context: CUcontext) -> Result<Self> {
        let (mut device, mut popped) = (0, ptr::null_mut());
        // SAFETY: the context is live, and the results are writable.
        unsafe {
            call!(cuda, Step::Context, cuCtxPushCurrent_v2(context))?;
            let asked = call!(cuda, Step::QueryDevice, cuCtxGetDevice(&mut device));
            asked.and(call!(cuda, Step::Context, cuCtxPopCurrent_v2(&mut popped)))?;
        }
        let properties = cuda.properties_of(device)?;
        Ok(Self { cuda: cuda.clone(), properties, device, context, is_retained: false })
    }

    /// The driver.
    pub fn cuda(&self) -> &Cuda {
        &self.cuda
    }

    /// The driver's handle of this GPU.
    pub fn device(&self) -> CUdevice {
        self.device
    }

    /// The context that our streams and memory belong to.
    pub fn context(&self) -> CUcontext {
        self.context
    }

    /// Runs `work` with our context current. A caller's own context is restored afterwards.
    ///
    /// `cuCtxGetCurrent` costs 10 ns, and cannot be cached: other libraries change the context.
    #[inline]
    pub fn current<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let set = |context| {
            // SAFETY: it is our context, or the one that this thread had.
            unsafe { call!(self.cuda, Step::Context, cuCtxSetCurrent(context)) }
        };
        let mut found = ptr::null_mut();
        // SAFETY: the result is writable.
        unsafe { call!(self.cuda, Step::Context, cuCtxGetCurrent(&mut found)) }?;
        if found != self.context {
            set(self.context)?;
        }
        let result = work();
        let is_foreign = !found.is_null() && found != self.context;
        let restored = if is_foreign { set(found) } else { Ok(()) };
        result.and_then(|value| restored.map(|()| value))
    }

    /// Leaves our context current on this thread, for CUDA's libraries to use, unless the thread's
    /// current context is one that the program created (not a primary context).
    #[inline]
    pub fn make_current(&self) -> Result<()> {
        let mut found = ptr::null_mut();
        // SAFETY: the result is writable, and our context is live.
        unsafe {
            call!(self.cuda, Step::Context, cuCtxGetCurrent(&mut found))?;
            if found != self.context && (found.is_null() || self.is_primary(found)?) {
                call!(self.cuda, Step::Context, cuCtxSetCurrent(self.context))?;
            }
        }
        Ok(())
    }

    /// Whether this thread's `current` context is its GPU's primary one.
    #[cold]
    fn is_primary(&self, current: CUcontext) -> Result<bool> {
        let (mut device, mut flags, mut is_active, mut primary) = (0, 0, 0, ptr::null_mut());
        let (cuda, step) = (&self.cuda, Step::Context);
        // SAFETY: the results are writable. Retaining an active context only counts a reference.
        unsafe {
            // The current context was destroyed, so it may be replaced.
            if call!(cuda, step, cuCtxGetDevice(&mut device)).is_err() {
                return Ok(true);
            }
            call!(cuda, step, cuDevicePrimaryCtxGetState(device, &mut flags, &mut is_active))?;
            if device != self.device && is_active != 0 {
                call!(cuda, step, cuDevicePrimaryCtxRetain(&mut primary, device))?;
                call!(cuda, step, cuDevicePrimaryCtxRelease_v2(device))?;
            }
        }
        Ok(primary == current)
    }

    /// JIT-compiles PTX for this GPU, and passes the cubin to `keep`. Errors are written to `log`.
    pub fn assemble<T>(
        &self,
        ptx: &CStr,
        log: &mut [u8],
        keep: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        let mut options = [
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ];
        let mut values = [log.as_mut_ptr().cast(), log.len() as *mut c_void];
        let (options, values) = (options.as_mut_ptr(), values.as_mut_ptr());
        let (mut linker, mut cubin, mut bytes) = (ptr::null_mut(), ptr::null_mut(), 0);
        let (cuda, step, text, size) =
            (&self.cuda, Step::Assemble, ptx.as_ptr() as _, ptx.count_bytes() + 1);
        let (input, name) = (CUjitInputType::CU_JIT_INPUT_PTX, c"jit.ptx".as_ptr());
        // SAFETY: the options, the log and the text outlive the linker, and the cubin is read only
        // before `cuLinkDestroy`.
        self.current(|| unsafe {
            call!(cuda, step, cuLinkCreate_v2(2, options, values, &mut linker))?;
            let add = cuda.driver().cuLinkAddData_v2;
            let added = add(linker, input, text, size, name, 0, ptr::null_mut(), ptr::null_mut());
            let kept = check(step, added)
                .and_then(|()| call!(cuda, step, cuLinkComplete(linker, &mut cubin, &mut bytes)))
                .map(|()| keep(slice::from_raw_parts(cubin.cast(), bytes)));
            call!(cuda, step, cuLinkDestroy(linker)).and(kept)
        })
    }

    /// Makes the driver load its PTX compiler now, since that takes the dynamic loader's lock.
    pub fn load_assembler(&self) -> Result<()> {
        self.assemble(c".version 6.0\n.target sm_50\n.address_size 64\n", &mut [0], |_| {})
    }

    /// The GPU's attributes and limits.
    pub fn properties(&self) -> &Properties {
        &self.properties
    }

    /// Fails if the driver would refuse `cubin`.
    ///
    /// # Safety
    ///
    /// It must be a well-formed cubin: the driver does not validate an image's contents.
    pub unsafe fn try_loading(&self, cubin: &Image<'_>) -> Result<()> {
        // SAFETY: loading a cubin runs none of it, and nothing uses the module.
        unsafe { self.destroy(self.load(cubin)?.into()) }
    }

    /// Pins host memory at the program's request, and returns the device's address for it.
    pub fn pin(&self, range: HostRange) -> Result<usize> {
        let (host, mut address) = (range.address() as *mut c_void, 0);
        let flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
        // SAFETY: the context is current, and the range stays allocated until it is unpinned.
        self.current(|| unsafe {
            call!(self.cuda, Step::Pin, cuMemHostRegister_v2(host, range.bytes(), flags))?;
            call!(self.cuda, Step::Pin, cuMemHostGetDevicePointer_v2(&mut address, host, 0))
                .inspect_err(|_| _ = self.unpin(range.address()))
        })?;
        Ok(address as usize)
    }

    /// Undoes [`pin`](Self::pin).
    pub fn unpin(&self, host: usize) -> Result<()> {
        // SAFETY: the context is current, and the driver checks the address.
        unsafe { on!(self, Pin, cuMemHostUnregister(host as _)) }
    }

    /// The byte range of parameter `index` in a kernel's parameter buffer, or `None` after the
    /// last. This needs a driver for CUDA 12.4.
    pub(crate) fn parameter(
        &self,
        function: Function,
        index: usize,
    ) -> Result<Option<Range<usize>>> {
        let missing = Error::NoDriver(OpenError::MissingSymbol(c"cuFuncGetParamInfo"));
        let ask = self.cuda.driver().cuFuncGetParamInfo.ok_or(missing)?;
        let (mut offset, mut bytes) = (0, 0);
        let (function, results) = (function.as_raw(), (&mut offset, &mut bytes));
        // SAFETY: the function is live, and the results are writable.
        let status = self.current(|| Ok(unsafe { ask(function, index, results.0, results.1) }))?;
        match status {
            CUresult::CUDA_ERROR_INVALID_VALUE => Ok(None),
            status => check(Step::KernelLimits, status).map(|()| Some(offset..offset + bytes)),
        }
    }

    /// Makes an event with timing enabled, which lives as long as the context.
    pub fn create_timed_event(&self) -> Result<Event> {
        let mut event = ptr::null_mut();
        // SAFETY: the result is writable.
        unsafe { on!(self, Stream, cuEventCreate(&mut event, 0)) }.map(|()| Event(event as usize))
    }

    /// Records a timed event after the work that is now in `stream`.
    ///
    /// # Safety
    ///
    /// Both must be of this GPU, and the stream must be live.
    pub unsafe fn stamp(&self, stream: Stream, event: Event) -> Result<()> {
        // SAFETY: both handles are live.
        unsafe { on!(self, Time, cuEventRecord(event.as_raw(), stream.as_raw())) }
    }

    /// Waits for `end`, and returns the time from `start` to it.
    ///
    /// # Safety
    ///
    /// Both must be timed events of this GPU.
    pub unsafe fn time_between(&self, start: Event, end: Event) -> Result<Duration> {
        let mut milliseconds = 0.0;
        // SAFETY: both handles are live, and the result is writable.
        unsafe {
            on!(self, Time, cuEventSynchronize(end.as_raw()))?;
            on!(self, Time, cuEventElapsedTime(&mut milliseconds, start.as_raw(), end.as_raw()))?;
        }
        Ok(Duration::try_from_secs_f32(milliseconds / 1e3).unwrap_or_default())
    }

    /// Enables access from this GPU to the memory of `peer`. Returns whether that is possible.
    pub fn connect(&self, peer: &Self) -> Result<bool> {
        let mut possible = 0;
        // SAFETY: the result is writable.
        unsafe {
            call!(
                self.cuda,
                Step::PeerQuery,
                cuDeviceCanAccessPeer(&mut possible, self.device, peer.device)
            )
        }?;
        if possible == 0 {
            return Ok(false);
        }
        // SAFETY: the context is current, and the peer's is live.
        let enabled = unsafe { on!(self, PeerSetup, cuCtxEnablePeerAccess(peer.context, 0)) };
        match enabled {
            Ok(()) | Err(Error::Driver(_, CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)) => {
                Ok(true)
            }
            Err(error) => Err(error),
        }
    }

    /// Queues a copy from this GPU's memory to that of `peer`.
    pub(crate) fn copy_to_peer(
        &self,
        stream: Stream,
        peer: &Self,
        to: DeviceRange,
        from: DeviceRange,
    ) -> Result<()> {
        let (bytes, stream) = (to.bytes().min(from.bytes()), stream.as_raw());
        let (to, from, own) = (to.address() as _, from.address() as _, self.context);
        // SAFETY: the context is current, and each range lies in one allocation of its GPU.
        unsafe {
            on!(self, PeerCopy, cuMemcpyPeerAsync(to, peer.context, from, own, bytes, stream))
        }
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        if !self.is_retained {
            return;
        }
        // SAFETY: this releases the reference that `retain` took.
        _ = unsafe { call!(self.cuda, Step::Context, cuDevicePrimaryCtxRelease_v2(self.device)) };
    }
}
