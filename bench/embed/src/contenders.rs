//! Several ways to do the same work. Each has its own module and memory.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, LaunchConfig, PushKernelArg,
};
use cudarc::nvrtc::Ptx;
use oxload_core::embed::{Buffer, Device, Geometry, Kernel, Prepared, Queue, Stream, Workers};
use oxload_cuda_sys::{CUdeviceptr, CUfunction, CUresult, CUstream, Driver};
use oxload_process::workers::WorkerPool;

use crate::LARGEST;

/// Works on the start of its memory.
pub trait Contender {
    /// Queues `bump(int *)` with one thread, on the `int` that is `offset` bytes in.
    fn launch(&mut self, offset: usize);
    fn wait(&mut self);
    fn upload(&mut self, from: &[u8]);
    /// Complete when it returns.
    fn download(&mut self, to: &mut [u8]);
}

/// The driver's own calls, with the context left current.
pub struct Bare {
    driver: Driver,
    stream: CUstream,
    bump: CUfunction,
    memory: CUdeviceptr,
}

fn require(status: CUresult) {
    assert!(status == CUresult::CUDA_SUCCESS, "{status:?}");
}

impl Bare {
    pub fn new(image: &[u8], stream: *mut c_void) -> Self {
        let (driver, mut module, mut bump, mut memory) =
            (Driver::open().unwrap(), null_mut(), null_mut(), 0);
        // SAFETY: the context is current, the image is a cubin, and the results are writable.
        unsafe {
            require((driver.cuModuleLoadData)(&raw mut module, image.as_ptr().cast()));
            require((driver.cuModuleGetFunction)(&raw mut bump, module, c"bump".as_ptr()));
            require((driver.cuMemAlloc_v2)(&raw mut memory, LARGEST));
        }
        Self { driver, stream: stream.cast(), bump, memory }
    }
}

impl Contender for Bare {
    fn launch(&mut self, offset: usize) {
        let mut address = self.memory + offset as CUdeviceptr;
        let mut arguments = [(&raw mut address).cast()];
        let (launch, arguments) = (self.driver.cuLaunchKernel, arguments.as_mut_ptr());
        // SAFETY: the kernel takes one pointer.
        require(unsafe {
            launch(self.bump, 1, 1, 1, 1, 1, 1, 0, self.stream, arguments, null_mut())
        });
    }

    fn wait(&mut self) {
        // SAFETY: the stream is live.
        require(unsafe { (self.driver.cuStreamSynchronize)(self.stream) });
    }

    fn upload(&mut self, from: &[u8]) {
        let copy = self.driver.cuMemcpyHtoDAsync_v2;
        // SAFETY: the memory has room, and a pageable source is read during the call.
        require(unsafe { copy(self.memory, from.as_ptr().cast(), from.len(), self.stream) });
    }

    fn download(&mut self, to: &mut [u8]) {
        let copy = self.driver.cuMemcpyDtoHAsync_v2;
        // SAFETY: the memory is large enough, and a copy to pageable memory ends during the call.
        require(unsafe { copy(to.as_mut_ptr().cast(), self.memory, to.len(), self.stream) });
    }
}

pub struct RustApi<'d> {
    queue: Queue<'d>,
    bump: &'d Kernel<'d>,
    prepared: Option<Prepared<'d>>,
    memory: Buffer<'d, u8>,
}

const ONE: Geometry = Geometry::linear(1, 1);

impl<'d> RustApi<'d> {
    /// It launches plainly, in `stream`.
    pub fn plain(device: &'d Device, bump: &'d Kernel, stream: *mut c_void) -> Self {
        // SAFETY: the stream is of the primary context, and is dropped later.
        let queue = unsafe { device.queue_on(Stream::from_raw(stream)) }.unwrap();
        Self { queue, bump, prepared: None, memory: device.allocate(LARGEST).unwrap() }
    }

    /// It has a prepared launch, and a queue of its own, which the quick wait needs.
    pub fn fast(device: &'d Device, bump: &'d Kernel) -> Self {
        let (mut queue, memory) = (device.queue().unwrap(), device.allocate(LARGEST).unwrap());
        // SAFETY: the kernel takes one pointer.
        let prepared = unsafe { queue.prepare(bump, &ONE, &[&memory]) }.unwrap();
        Self { queue, bump, prepared: Some(prepared), memory }
    }
}

impl Contender for RustApi<'_> {
    fn launch(&mut self, offset: usize) {
        let address = self.memory.slice().address() + offset;
        // SAFETY: the kernel takes one pointer.
        let launched = unsafe {
            match &mut self.prepared {
                Some(prepared) => self.queue.launch_prepared(prepared, &[&address]),
                None => self.queue.launch(self.bump, &ONE, &[&address]),
            }
        };
        launched.unwrap();
    }

    fn wait(&mut self) {
        self.queue.wait().unwrap();
    }

    fn upload(&mut self, from: &[u8]) {
        self.queue.upload(self.memory.slice_mut().get(0..from.len()).unwrap(), from).unwrap();
    }

    fn download(&mut self, to: &mut [u8]) {
        let from = self.memory.slice().get(0..to.len()).unwrap();
        self.queue.download(to, from).unwrap();
    }
}

type Job = unsafe extern "C" fn(*mut c_void);

/// An `oxload_workers`.
#[repr(C)]
struct CWorkers(usize, unsafe extern "C" fn(*mut c_void, usize, Job, *mut c_void), *mut c_void);

unsafe extern "C" fn share(_: *mut c_void, threads: usize, job: Job, context: *mut c_void) {
    let context = context as usize;
    // SAFETY: any thread may call the job until this returns.
    WorkerPool.run(threads, &|| unsafe { job(context as _) });
}

// From c_library.c.
unsafe extern "C" {
    fn c_open(
        image: *const u8,
        image_bytes: usize,
        stream: *mut c_void,
        workers: Option<&CWorkers>,
        memory_bytes: usize,
    ) -> *mut c_void;
    fn c_launch(side: *mut c_void, offset: usize);
    fn c_wait(side: *mut c_void);
    fn c_upload(side: *mut c_void, from: *const u8, bytes: usize);
    fn c_download(side: *mut c_void, to: *mut u8, bytes: usize);
}

pub struct CLibrary(*mut c_void);

impl CLibrary {
    /// As [`RustApi::plain`].
    pub fn plain(image: &[u8], stream: *mut c_void) -> Self {
        // SAFETY: the image and the stream outlast every call.
        Self(unsafe { c_open(image.as_ptr(), image.len(), stream, None, LARGEST) })
    }

    /// As [`RustApi::fast`], on a device with workers.
    pub fn fast(image: &[u8]) -> Self {
        let workers = CWorkers(WorkerPool.count(), share, null_mut());
        // SAFETY: the image outlasts every call.
        Self(unsafe { c_open(image.as_ptr(), image.len(), null_mut(), Some(&workers), LARGEST) })
    }
}

impl Contender for CLibrary {
    fn launch(&mut self, offset: usize) {
        // SAFETY: the side is open, and the offset lies in its memory.
        unsafe { c_launch(self.0, offset) };
    }

    fn wait(&mut self) {
        // SAFETY: the side is open.
        unsafe { c_wait(self.0) };
    }

    fn upload(&mut self, from: &[u8]) {
        // SAFETY: the slice is readable, and fits the memory.
        unsafe { c_upload(self.0, from.as_ptr(), from.len()) };
    }

    fn download(&mut self, to: &mut [u8]) {
        // SAFETY: the slice is writable, and fits the memory.
        unsafe { c_download(self.0, to.as_mut_ptr(), to.len()) };
    }
}

/// It does not record an event around each use of memory.
pub struct Cudarc {
    stream: Arc<CudaStream>,
    bump: CudaFunction,
    memory: CudaSlice<u8>,
}

impl Cudarc {
    pub fn new(image: &[u8]) -> Self {
        let context = CudaContext::new(0).unwrap();
        // SAFETY: there is one stream, so nothing needs ordering.
        unsafe { context.disable_event_tracking() };
        let module = context.load_module(Ptx::from_binary(image.into())).unwrap();
        let stream = context.new_stream().unwrap();
        Self {
            bump: module.load_function("bump").unwrap(),
            memory: stream.alloc_zeros(LARGEST).unwrap(),
            stream,
        }
    }

    pub fn stream(&self) -> *mut c_void {
        self.stream.cu_stream().cast()
    }
}

impl Contender for Cudarc {
    fn launch(&mut self, offset: usize) {
        let one = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
        let mut int = self.memory.slice_mut(offset..);
        // SAFETY: the kernel takes one pointer.
        unsafe { self.stream.launch_builder(&self.bump).arg(&mut int).launch(one) }.unwrap();
    }

    fn wait(&mut self) {
        self.stream.synchronize().unwrap();
    }

    fn upload(&mut self, from: &[u8]) {
        self.stream.memcpy_htod(from, &mut self.memory).unwrap();
    }

    fn download(&mut self, to: &mut [u8]) {
        self.stream.memcpy_dtoh(&self.memory.slice(..to.len()), to).unwrap();
    }
}
