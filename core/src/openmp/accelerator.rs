//! One device as an OpenMP program sees it: with the program's images loaded.

#![allow(unsafe_code, reason = "it loads and unloads images")]

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::{iter, ptr};

use super::descriptor::name_of;
use super::runtime::Library;
use super::shared_globals::bind_to_earlier;
use super::{
    Descriptor, Entrypoint, Hooks, Numbering, PinnedRanges, Program, Symbol, Unload, choose_image,
};
use crate::base::loaded::LoadedFile;
use crate::base::storage::{Box, FreeList, HashMap, List};
use crate::base::sync::{Mutex, RwLock, SleepLock};
use crate::device::{Allocations, Device, OwnedStream, Services};
use crate::driver::Module;
use crate::driver::cuda::Gpu;
use crate::driver::host::ImageFile;
use crate::image::{Entry, EntryFlags, Image, Target};
use crate::mapping::Backing;
use crate::region::DataEnvironment;
use crate::{Error, Result, Variable};

struct Loaded {
    descriptor: &'static Descriptor,
    /// Leaked from a box, and freed when its library is closed. An error says why the library has
    /// no image for this device, which matters only if one of its regions is launched.
    program: Result<&'static Program<'static>>,
    is_destructed: bool,
}

impl Loaded {
    /// Whether one of its entries has this host address.
    fn lists(&self, address: usize) -> bool {
        self.descriptor.entries().into_iter().flatten().any(|entry| entry.address == address)
    }
}

/// An open device with its data environment, allocations and images. It is never closed.
pub struct Accelerator {
    environment: DataEnvironment<'static>,
    allocations: Allocations<'static>,
    locks: PinnedRanges<'static>,
    /// The streams of destroyed interop objects, kept for reuse.
    pub(super) interop_streams: FreeList<OwnedStream<'static>>,
    /// Keyed by the host address that identifies the region.
    kernels: RwLock<HashMap<usize, Entrypoint<'static, 'static>>>,
    /// Except when closing a library, nothing under this lock may take the dynamic loader's lock.
    loaded: SleepLock<List<Loaded>>,
    /// Programs that outlive their closed library because another library shares one of their
    /// globals, each with that global's host address. It is changed only under `loaded`.
    kept_for_globals: Mutex<List<(&'static Program<'static>, usize)>>,
    /// The host image that is being loaded, and its library's serial. Threads that race to load it
    /// `dlopen` this one file, and so get the same module.
    host_file: SleepLock<Option<(u64, ImageFile)>>,
    /// Every library up to this [`Library::serial`] is loaded.
    up_to_date: AtomicU64,
}

impl Accelerator {
    pub(super) fn open(
        services: &'static Services,
        number: usize,
        gpu: Option<Gpu>,
    ) -> Result<Self> {
        let heap = services.heap;
        let device = Box::leak(heap.boxed(Device::open(services, number, gpu)?)?);
        Ok(Self {
            environment: DataEnvironment::new(device)?,
            allocations: Allocations::new(heap, device, services.capacities.allocations)?,
            locks: PinnedRanges::new(device)?,
            interop_streams: FreeList::new(heap, 0)?,
            kernels: RwLock::new(HashMap::with_hasher_in(Default::default(), heap)),
            loaded: SleepLock::new(List::new(heap, 1)?),
            kept_for_globals: Mutex::new(List::new(heap, 0)?),
            host_file: SleepLock::new(None),
            up_to_date: AtomicU64::new(0),
        })
    }

    /// The device.
    pub fn device(&self) -> &'static Device {
        self.environment.device()
    }

    /// Its mappings.
    pub fn environment(&self) -> &DataEnvironment<'static> {
        &self.environment
    }

    /// What `omp_target_alloc` and its like gave out.
    pub fn allocations(&self) -> &Allocations<'static> {
        &self.allocations
    }

    /// The host memory that the program has pinned for it.
    pub fn locks(&self) -> &PinnedRanges<'static> {
        &self.locks
    }

    /// The kernel of the region with this host address. It is valid while its library is loaded.
    #[inline]
    pub fn kernel(&self, region: usize) -> Result<Entrypoint<'static, 'static>> {
        let found = self.kernels.read().get(&region).copied();
        found.ok_or_else(|| self.explain_missing(region))
    }

    #[cold]
    fn explain_missing(&self, region: usize) -> Error {
        let loaded = self.loaded.lock();
        let reason = loaded.iter().find(|it| it.lists(region)).and_then(|it| it.program.err());
        reason.unwrap_or(Error::UnknownRegion(region))
    }

    #[inline]
    pub(super) fn is_up_to_date(&self, serial: u64) -> bool {
        self.up_to_date.load(Acquire) >= serial
    }

    /// Loads each library that `next_after` gives. Other threads that need them sleep meanwhile.
    pub(super) fn catch_up(
        &self,
        newest: u64,
        numbering: Numbering,
        hooks: &dyn Hooks,
        next_after: impl Fn(u64) -> Option<Library>,
    ) -> Result<()> {
        if numbering.shares_host_memory {
            self.environment.share_host_memory();
        }
        let (device, next) = (self.device(), || next_after(self.up_to_date.load(Acquire)));
        let is_next = |serial| next().is_some_and(|library| library.serial == serial);
        loop {
            // While this is held, a library that `next` gives cannot finish closing.
            let mut loaded = self.loaded.lock();
            let Some(Library { serial, descriptor }) = next() else { break };
            let program =
                match (choose_image(descriptor.images(), device.properties().sm), device.gpu()) {
                    (Err(reason), _) => Err(reason),
                    (Ok(bitcode), Some(gpu)) if bitcode.target() == Target::Bitcode => {
                        let release = bitcode.bitcode_release();
                        drop(loaded);
                        hooks.load_compiler(release, gpu)?;
                        loaded = self.loaded.lock();
                        if !is_next(serial) {
                            continue;
                        }
                        let cubin = Image::parse(hooks.compile(&bitcode, gpu)?)?;
                        Ok(self.load(cubin, None, descriptor, &loaded, numbering)?)
                    }
                    (Ok(cubin), Some(_)) => {
                        Ok(self.load(cubin, None, descriptor, &loaded, numbering)?)
                    }
                    (Ok(image), None) => {
                        let file = self.host_file_for(serial, &image)?;
                        drop(loaded);
                        // SAFETY: the image is the program's own code, so its constructors are
                        // meant to run.
                        let module = unsafe { file.open() }?;
                        loaded = self.loaded.lock();
                        if !is_next(serial) {
                            drop(loaded);
                            // SAFETY: this thread opened the module, and never uses it again.
                            unsafe { ImageFile::close_duplicate(module) };
                            continue;
                        }
                        *self.host_file.lock() = None;
                        Ok(self.load(image, Some(module), descriptor, &loaded, numbering)?)
                    }
                };
            loaded.push(Loaded { descriptor, program, is_destructed: false })?;
            self.up_to_date.store(serial, Release);
        }
        self.up_to_date.fetch_max(newest, Release);
        Ok(())
    }

    fn host_file_for(&self, serial: u64, image: &Image<'_>) -> Result<ImageFile> {
        let mut shared = self.host_file.lock();
        match &*shared {
            Some((owner, file)) if *owner == serial => file.try_clone(),
            _ => shared.insert((serial, ImageFile::new(image.bytes())?)).1.try_clone(),
        }
    }

    /// `module` is the image's, if it is loaded already.
    fn load(
        &self,
        image: Image<'static>,
        module: Option<Module>,
        descriptor: &'static Descriptor,
        earlier: &[Loaded],
        numbering: Numbering,
    ) -> Result<&'static Program<'static>> {
        let (device, entries) = (self.device(), descriptor.entries()?);
        let owner_of = |variable| Some(earlier.iter().find(|it| it.lists(variable))?.descriptor);
        let bound = bind_to_earlier(&self.environment, &image, descriptor, owner_of)?;
        let code = bound.as_deref().map_or(Ok(image), Image::parse)?;
        let program = self.environment.with_queue(|queue| {
            // SAFETY: the image is the program's own code, and the driver copies a cubin. `unload`
            // removes the program's kernels from the table before its library is unmapped.
            let program = unsafe {
                let load = || device.retry_after_trim(|| device.backend().load(&code));
                Program::adopt(queue, module.map_or_else(load, Ok)?, image, entries, numbering)
            }?;
            program.construct(queue).inspect_err(|_| queue.abandon()).map(|()| program)
        })?;
        let program = &*Box::leak(self.device().services().heap.boxed(program)?);

        for (entry, symbol) in program.symbols() {
            match symbol {
                Symbol::Kernel(kernel) => {
                    let mut kernels = self.kernels.write();
                    kernels.try_reserve(1).map_err(|_| Error::HeapExhausted)?;
                    kernels.entry(entry.address).or_insert(kernel);
                }
                // A weak symbol can be listed more than once. The first definition wins.
                Symbol::Global(_) if self.environment.is_present(entry.address) => {}
                // SAFETY: the global has the entry's size, and `unload` disassociates it.
                Symbol::Global(address) => unsafe {
                    self.environment.associate(variable_of(&entry), address, Backing::Global)
                }?,
            }
        }
        Ok(program)
    }

    /// Runs a library's destructors on this device, and if it is being closed, unloads its image.
    ///
    /// # Safety
    ///
    /// None of its regions may be running or be launched later, unless the process is exiting.
    pub(super) unsafe fn unload(&self, descriptor: &Descriptor, reason: Unload) -> Result<()> {
        let mut all = self.loaded.lock();
        let is_it = |loaded: &Loaded| ptr::eq(loaded.descriptor, descriptor);
        let Some(loaded) = all.iter_mut().find(|loaded| is_it(loaded)) else { return Ok(()) };
        let destructed = match (loaded.program, core::mem::replace(&mut loaded.is_destructed, true))
        {
            (Ok(program), false) => self.environment.with_queue(|queue| program.destruct(queue)),
            _ => Ok(()),
        };
        if reason == Unload::Close
            && let Some(LoadedFile { extent: library, .. }) =
                LoadedFile::at(ptr::from_ref(descriptor) as usize)
        {
            self.environment.forget_texts_in(&library);
        }
        if reason == Unload::Close
            && let Some(Loaded { program: Ok(program), .. }) = all.take_last(is_it)
        {
            self.forget(program, &all)?;
        }
        destructed
    }

    /// Removes a program's kernels and globals, except those that the `others` share.
    fn forget(&self, program: &'static Program<'static>, others: &[Loaded]) -> Result<()> {
        let is_shared = |address| others.iter().any(|other| other.lists(address));
        for (entry, symbol) in program.symbols() {
            match symbol {
                Symbol::Kernel(own) => {
                    let mut kernels = self.kernels.write();
                    if kernels
                        .get(&entry.address)
                        .is_some_and(|listed| ptr::eq(listed.kernel(), own.kernel()))
                    {
                        kernels.remove(&entry.address);
                    }
                }
                Symbol::Global(_) if !is_shared(entry.address) => {
                    _ = self.environment.disassociate(entry.address, Backing::Global);
                }
                Symbol::Global(own) if self.environment.global_at(entry.address) == Some(own) => {
                    self.kept_for_globals.lock().push((program, entry.address))?;
                }
                Symbol::Global(_) => {}
            }
        }
        let no_longer_shared =
            || Some(self.kept_for_globals.lock().take_last(|loan| !is_shared(loan.1))?.0);
        for program in iter::once(program).chain(iter::from_fn(no_longer_shared)) {
            if !self.kept_for_globals.lock().iter().any(|loan| ptr::eq(loan.0, program)) {
                let heap = self.device().services().heap;
                // SAFETY: it is the box that `load` leaked, and no table refers to it any more.
                drop(unsafe { Box::from_raw_in(ptr::from_ref(program).cast_mut(), heap) });
            }
        }
        Ok(())
    }
}

fn variable_of(entry: &Entry) -> Variable {
    // SAFETY: the mapping that gets this name is removed before its library is.
    let name = unsafe { name_of(entry) }.into();
    // An indirect function's entry has a pointer's size, but the function may be shorter than that.
    let bytes = if entry.flags.contains(EntryFlags::INDIRECT) { 1 } else { entry.size as usize };
    Variable { begin: entry.address, bytes, name }
}
