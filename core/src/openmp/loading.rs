//! Loads the images of a program's libraries on a device, and unloads them.

#![allow(unsafe_code, reason = "it loads and unloads images")]

use core::sync::atomic::Ordering::{Acquire, Release};
use core::{iter, ptr};

use super::runtime::Library;
use super::shared_globals::bind_to_earlier;
use super::{
    Accelerator, Descriptor, Hooks, Numbering, Program, Runtime, Symbol, Unload, choose_image,
};
use crate::base::loaded::LoadedFile;
use crate::base::storage::Box;
use crate::driver::Module;
use crate::driver::host::ImageFile;
use crate::image::{Image, Target};
use crate::mapping::Backing;
use crate::{Error, Result, Text, Variable};

pub(super) struct Loaded {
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

impl Program<'_> {
    /// Has a GPU load its kernels now, unless there are so many that this would slow the start.
    pub fn preload(&self) {
        /// Each takes 0.2 ms.
        const MOST_KERNELS: usize = 256;
        let kernels = || {
            self.symbols().filter_map(|(_, it)| {
                if let Symbol::Kernel(it) = it { Some(it.kernel()) } else { None }
            })
        };
        if let Some(gpu) = self.device.gpu().filter(|_| kernels().count() <= MOST_KERNELS) {
            kernels().for_each(|kernel| kernel.preload(self.device.backend(), gpu));
        }
    }
}

impl Runtime {
    /// Runs a library's destructors on the devices that used it, and if it is being closed, frees
    /// its images.
    ///
    /// # Safety
    ///
    /// None of its regions may be running or be launched later, unless the process is exiting.
    pub unsafe fn unregister(&self, descriptor: &Descriptor, reason: Unload) -> Result<()> {
        if reason == Unload::Close {
            self.forget(descriptor);
        }
        self.open_devices().map(|it| it.unload(descriptor, reason)).fold(Ok(()), Result::and)
    }
}

impl Accelerator {
    #[cold]
    pub(super) fn explain_missing(&self, region: usize) -> Error {
        let loaded = self.loaded.lock();
        let reason = loaded.iter().find(|it| it.lists(region)).and_then(|it| it.program.err());
        reason.unwrap_or(Error::UnknownRegion(region))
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
                let load = || device.retry_after_trim(|| device.factory().module(&code));
                let module = module.map_or_else(load, |it| Ok(device.factory().adopt(it)))?;
                Program::adopt(queue, module, image, entries, numbering)
            }?;
            program.construct(queue).inspect_err(|_| queue.abandon()).map(|()| program)
        })?;
        let program = &*Box::leak(self.device().services().heap.boxed(program)?);

        program.preload();

        for (entry, symbol) in program.symbols() {
            match symbol {
                Symbol::Kernel(kernel) => {
                    let mut kernels = self.kernels.write();
                    kernels.try_reserve(1).map_err(|_| Error::HeapExhausted)?;
                    kernels.entry(entry.address).or_insert(kernel);
                }
                // A weak symbol can be listed more than once. The first definition wins.
                Symbol::Global(_) if self.environment.is_present(entry.address) => {}
                Symbol::Global(copy) => {
                    let host = Variable {
                        begin: entry.address,
                        bytes: copy.bytes(),
                        name: Text::new(entry.name as _),
                    };
                    self.environment.associate(host, copy, Backing::Global)?;
                }
            }
        }
        Ok(program)
    }

    /// Runs a library's destructors on this device, and if it is being closed, unloads its image.
    /// None of its regions runs any more (see [`Runtime::unregister`]).
    fn unload(&self, descriptor: &Descriptor, reason: Unload) -> Result<()> {
        self.environment.settle()?;
        let mut all = self.loaded.lock();
        let is_it = |loaded: &Loaded| ptr::eq(loaded.descriptor, descriptor);
        let Some(loaded) = all.iter_mut().find(|loaded| is_it(loaded)) else { return Ok(()) };
        let destructed = match (loaded.program, core::mem::replace(&mut loaded.is_destructed, true))
        {
            (Ok(program), false) => self.environment.with_queue(|queue| program.destruct(queue)),
            _ => Ok(()),
        };
        if reason == Unload::Close {
            let library = LoadedFile::at(ptr::from_ref(descriptor) as usize);
            library.inspect(|library| self.environment.forget_texts_in(&library.extent));
            if let Some(Loaded { program: Ok(program), .. }) = all.take_last(is_it) {
                self.forget(program, &all)?;
            }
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
                Symbol::Global(own)
                    if self.environment.global_at(entry.address) == Some(own.address()) =>
                {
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
