//! Four ways to do the same work. Each has its own module and memory.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, LaunchConfig, PushKernelArg,
};
use cudarc::nvrtc::Ptx;
use oxload_core::embed::{Buffer, Device, Geometry, Kernel, Module, Queue, Stream};
use oxload_cuda_sys::{CUdeviceptr, CUfunction, CUresult, CUstream, Driver};

use crate::LARGEST;

/// Works on the start of its memory.
pub trait Contender {
    /// Queues `bump(int *)` with one thread.
    fn launch(&mut self);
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
    fn launch(&mut self) {
        let mut arguments = [(&raw mut self.memory).cast()];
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
    bump: Kernel<'d>,
    memory: Buffer<'d, u8>,
}

impl<'d> RustApi<'d> {
    pub fn new(device: &'d Device, module: &'d Module, stream: *mut c_void) -> Self {
        Self {
            // SAFETY: the stream is of the primary context, and is dropped later.
            queue: unsafe { device.queue_on(Stream::from_raw(stream)) }.unwrap(),
            bump: module.kernel(c"bump").unwrap(),
            memory: device.allocate(LARGEST).unwrap(),
        }
    }
}

impl Contender for RustApi<'_> {
    fn launch(&mut self) {
        // SAFETY: the kernel takes one pointer.
        unsafe { self.queue.launch(&self.bump, &Geometry::linear(1, 1), &[&self.memory]) }.unwrap();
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

// From c_library.c.
unsafe extern "C" {
    fn c_open(image: *const u8, image_bytes: usize, stream: *mut c_void, memory_bytes: usize);
    safe fn c_launch();
    safe fn c_wait();
    fn c_upload(from: *const u8, bytes: usize);
    fn c_download(to: *mut u8, bytes: usize);
}

pub struct CLibrary(());

impl CLibrary {
    pub fn new(image: &[u8], stream: *mut c_void) -> Self {
        // SAFETY: the image and the stream outlast every call.
        unsafe { c_open(image.as_ptr(), image.len(), stream, LARGEST) };
        Self(())
    }
}

impl Contender for CLibrary {
    fn launch(&mut self) {
        c_launch();
    }

    fn wait(&mut self) {
        c_wait();
    }

    fn upload(&mut self, from: &[u8]) {
        // SAFETY: the slice is readable, and fits the memory.
        unsafe { c_upload(from.as_ptr(), from.len()) };
    }

    fn download(&mut self, to: &mut [u8]) {
        // SAFETY: the slice is writable, and fits the memory.
        unsafe { c_download(to.as_mut_ptr(), to.len()) };
    }
}

/// At its fastest: it does not record an event around each use of memory.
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
    fn launch(&mut self) {
        let one = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: the kernel takes one pointer.
        unsafe { self.stream.launch_builder(&self.bump).arg(&mut self.memory).launch(one) }
            .unwrap();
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
