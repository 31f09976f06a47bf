//! The host as a device: real programs run on it with separate memory and no GPU.
//!
//! All work is done on the calling thread before the call returns, so streams are always idle.

mod loader;

use core::ffi::{CStr, c_void};
use core::mem::MaybeUninit;
use core::ptr;

pub(crate) use loader::ImageFile;

use super::{
    Backend, Direction, Event, Function, Launch, MemoryKind, Module, Object, Properties, Span,
    Stream,
};
use crate::base::{DeviceRange, HostRange, processor};
use crate::image::Image;
use crate::{Error, Result};

/// One host device. Each has its own memory and its own copy of an image's globals.
#[derive(Debug)]
pub(crate) struct Host {
    properties: Properties,
    zeroes_memory: bool,
}

impl Host {
    /// Opens a host device, whose new memory is zeroed or else uninitialised.
    pub(crate) fn open(zeroes_memory: bool) -> Self {
        let mut system = MaybeUninit::<libc::sysinfo>::zeroed();
        // SAFETY: `system` is writable, and all zeros is a value of its type.
        let system = unsafe {
            libc::sysinfo(system.as_mut_ptr());
            system.assume_init()
        };
        let properties = Properties {
            sm: None,
            memory: (system.totalram + system.totalswap) as usize * system.mem_unit as usize,
            reaches_host_memory: true,
            needs_synchronization: false,
            multiprocessors: 1,
            threads_per_multiprocessor: 1,
            max_blocks: 1,
            max_threads: 1,
            max_shared_bytes: 0,
            warp_size: 1,
        };
        Self { properties, zeroes_memory }
    }
}

// SAFETY: the addresses are those of `posix_memalign`, and of a private copy of an image.
unsafe impl Backend for Host {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn allocate(&self, _: MemoryKind, bytes: usize) -> Result<usize> {
        let mut block = ptr::null_mut();
        // Overcommit would grant an impossible size, and end the process when it is used.
        // SAFETY: the result is writable, and the alignment is a power of two.
        let granted = bytes <= self.properties.memory
            && unsafe { libc::posix_memalign(&raw mut block, 256, bytes) } == 0;
        if granted && self.zeroes_memory {
            // SAFETY: the block is new, and has that size.
            unsafe { block.write_bytes(0, bytes) };
        }
        granted.then_some(block as usize).ok_or(Error::OutOfMemory(bytes))
    }

    unsafe fn destroy(&self, object: Object) -> Result<()> {
        match object {
            // SAFETY: the address came from `posix_memalign` in `allocate`, and is out of use.
            Object::Memory(_, address) => unsafe { libc::free(address as *mut c_void) },
            // SAFETY: the module came from `ImageFile::open`, and is not used again.
            Object::Module(module) => unsafe { loader::close(module) }?,
            _ => {}
        }
        Ok(())
    }

    fn available_memory(&self) -> Result<usize> {
        Ok(self.properties.memory)
    }

    fn is_pinned(&self, _: HostRange) -> bool {
        true
    }

    fn create_stream(&self) -> Result<Stream> {
        Ok(Stream(0))
    }

    fn create_event(&self) -> Result<Event> {
        Ok(Event(0))
    }

    fn record_event(&self, _: Stream, _: Event) -> Result<()> {
        Ok(())
    }

    fn wait_event(&self, _: Stream, _: Event) -> Result<()> {
        Ok(())
    }

    fn is_idle(&self, _: Stream) -> Result<bool> {
        Ok(true)
    }

    fn is_event_done(&self, _: Event) -> Result<bool> {
        Ok(true)
    }

    fn flush_output(&self, _: Stream) -> Result<()> {
        Ok(())
    }

    unsafe fn copy(&self, _: Stream, _: Direction, span: Span) -> Result<()> {
        // SAFETY: device memory is host memory here, so both ranges are valid host memory.
        unsafe { ptr::copy(span.from as *const u8, span.to as _, span.bytes) };
        Ok(())
    }

    fn fill(&self, _: Stream, range: DeviceRange, value: u8) -> Result<()> {
        // SAFETY: the range lies in one allocation, which is host memory here.
        unsafe { ptr::write_bytes(range.address() as *mut u8, value, range.bytes()) };
        Ok(())
    }

    unsafe fn load(&self, image: &Image<'_>) -> Result<Module> {
        // SAFETY: the contract of `Backend::load` allows the image's constructors to run.
        unsafe { ImageFile::new(image.bytes())?.open() }
    }

    fn function(&self, module: Module, name: &CStr) -> Result<Option<Function>> {
        Ok(loader::find(module, name).map(|code| Function(code.start)))
    }

    fn global(&self, module: Module, name: &CStr) -> Result<Option<DeviceRange>> {
        // SAFETY: the global lies in the module, which outlives the work that uses it.
        Ok(loader::find(module, name).map(|it| unsafe { DeviceRange::new(it.start, it.len()) }))
    }

    fn max_threads(&self, _: Function) -> Result<u32> {
        Ok(self.properties.max_threads)
    }

    fn resident_blocks(&self, _: Function, _: u32) -> Result<u32> {
        Ok(1)
    }

    fn allow_shared_memory(&self, _: Function) -> Result<u32> {
        Ok(u32::MAX)
    }

    /// The kernel is called once, and forks its own teams.
    fn launch(&self, _: Stream, launch: &Launch<'_>) -> Result<()> {
        // SAFETY: there is one word for each of the kernel's parameters, and it is sound with them.
        unsafe { processor::call_with_words(launch.function.0, launch.arguments) };
        Ok(())
    }
}
