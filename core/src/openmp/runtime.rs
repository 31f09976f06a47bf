//! The libraries that have registered, and the devices that they can use.
//!
//! Registering only records the library. Unless the front end starts early, the driver starts when a
//! device is first asked for, and an image is loaded on a device when that device is first used.
//!
//! A thread can come here with the dynamic loader's lock held, from a library's constructor or
//! destructor. So no thread waits for another that may need that lock: each one that needs the
//! driver started or a GPU opened does that itself, and only the result is published once.

use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

use super::{Accelerator, Descriptor, Hardware, Numbering, discover, wants_gpu};
use crate::base::journal::{Outcome, Record};
use crate::base::storage::List;
use crate::base::sync::{Mutex, Once, SleepLock};
use crate::device::Services;
use crate::driver::cuda::{Cuda, Gpu};
use crate::image::{EntryFlags, Image};
use crate::{Error, Requirements, Result, Text};

/// What only the front end can do.
pub trait Hooks: Sync {
    /// Opens and starts the driver. Several threads may ask at once, and no lock is held.
    fn start_cuda(&self) -> Result<&'static Cuda>;

    /// Called before a device is opened, and so before its first activity. No lock is held.
    fn opening_device(&self);

    /// Loads the libraries that [`compile`](Self::compile) needs for bitcode from this release of
    /// LLVM. No lock is held.
    fn load_compiler(&self, release: Option<u16>, gpu: &Gpu) -> Result<()>;

    /// Turns bitcode into a cubin for `gpu`, without the dynamic loader.
    fn compile(&self, bitcode: &Image<'_>, gpu: &Gpu) -> Result<&'static [u8]>;

    /// Called after images were loaded on a device.
    fn images_loaded(&self);
}

/// `OMP_TARGET_OFFLOAD`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// Every region runs on the host.
    Disabled,
    /// Regions run on the host if there is no device.
    Default,
    /// Having no device is an error.
    Mandatory,
}

/// Why a library unregisters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unload {
    /// `dlclose` is about to unmap it.
    Close,
    /// The process is exiting. Its images stay usable, for whatever runs after us.
    Exit,
}

#[derive(Clone, Copy)]
pub(super) struct Library {
    /// Counts registrations from 1.
    pub(super) serial: u64,
    pub(super) descriptor: &'static Descriptor,
}

/// The offloading state of one process.
pub struct Runtime {
    services: &'static Services,
    hooks: &'static dyn Hooks,
    libraries: Mutex<List<Library>>,
    newest: AtomicU64,
    requirements: Mutex<Option<Requirements>>,
    /// Set by the first search that finds a device, and never changed.
    devices: Once<List<(Hardware, Once<Accelerator>)>>,
    /// The newest library's serial when the last search found no device, and the reason.
    failed_search: SleepLock<Option<(u64, Error)>>,
    has_warned: AtomicBool,
}

impl Runtime {
    /// A runtime with no libraries.
    pub fn new(services: &'static Services, hooks: &'static dyn Hooks) -> Result<Self> {
        Ok(Self {
            services,
            hooks,
            libraries: Mutex::new(List::new(services.heap, 4)?),
            newest: AtomicU64::new(0),
            requirements: Mutex::new(None),
            devices: Once::new(),
            failed_search: SleepLock::new(None),
            has_warned: AtomicBool::new(false),
        })
    }

    /// Records one translation unit's `requires` clauses, which must agree with all others'.
    pub fn add_requirements(&self, requirements: Requirements) -> Result<()> {
        let differences = *self.requirements.lock().get_or_insert(requirements) ^ requirements;
        if differences.is_empty() {
            Ok(())
        } else {
            Err(Error::InconsistentRequirements(differences))
        }
    }

    /// What the program requires.
    pub fn requirements(&self) -> Requirements {
        self.requirements.lock().unwrap_or_default()
    }

    /// Records a library, without loading its images. It must stay loaded until it is unregistered.
    pub fn register(&self, descriptor: &'static Descriptor) -> Result<()> {
        for entry in
            descriptor.entries()?.filter(|entry| entry.flags.contains(EntryFlags::REQUIRES))
        {
            self.add_requirements(Requirements::from_bits_truncate(entry.data))?;
        }
        let mut libraries = self.libraries.lock();
        let serial = self.newest.load(Relaxed) + 1;
        libraries.push(Library { serial, descriptor })?;
        self.newest.store(serial, Release);
        Ok(())
    }

    /// Takes a library off the list, once no search for devices is reading its images.
    pub(super) fn forget(&self, descriptor: &Descriptor) {
        let _search = self.failed_search.lock();
        self.libraries.lock().take_last(|library| ptr::eq(library.descriptor, descriptor));
    }

    /// The devices that have been used.
    pub fn open_devices(&self) -> impl Iterator<Item = &Accelerator> {
        self.devices
            .get()
            .into_iter()
            .flat_map(|devices| devices.iter())
            .filter_map(|(_, opened)| opened.get())
    }

    /// What each device is, in order, once they have been counted.
    pub fn hardware(&self) -> impl Iterator<Item = &Hardware> {
        self.devices.get().into_iter().flat_map(|devices| devices.iter()).map(|(it, _)| it)
    }

    /// How many devices there are, or why there is none. The host has the next number.
    #[inline]
    pub fn device_count(&self) -> Result<usize> {
        self.devices().map(<[_]>::len)
    }

    #[inline]
    fn devices(&self) -> Result<&[(Hardware, Once<Accelerator>)]> {
        self.devices.get().map_or_else(|| self.search(), |devices| Ok(devices))
    }

    #[cold]
    fn search(&self) -> Result<&[(Hardware, Once<Accelerator>)]> {
        let mut cuda = None;
        loop {
            let mut failed = self.failed_search.lock();
            let newest = self.newest.load(Acquire);
            if let Some(devices) = self.devices.get() {
                return Ok(devices);
            }
            if let Some((_, reason)) = failed.filter(|&(tried, _)| tried == newest) {
                return Err(reason);
            }
            let mut descriptors = List::new(self.services.heap, 0)?;
            for library in self.libraries.lock().iter() {
                descriptors.push(library.descriptor)?;
            }
            let images = descriptors.iter().flat_map(|library| library.images());
            if cuda.is_some() || !wants_gpu(images.clone()) {
                let devices = self
                    .list_devices(images, cuda)
                    .inspect_err(|&reason| *failed = Some((newest, reason)))?;
                return Ok(self.devices.call_once(|| devices));
            }
            drop(failed);
            cuda = Some(self.hooks.start_cuda());
        }
    }

    fn list_devices<'a>(
        &self,
        images: impl Iterator<Item = Result<Image<'a>>> + Clone,
        cuda: Option<Result<&'static Cuda>>,
    ) -> Result<List<(Hardware, Once<Accelerator>)>> {
        let heap = self.services.heap;
        let (hardware, no_gpu) = discover(heap, images, cuda)?;
        // A missing NVIDIA driver needs no warning: that is what a host image is built for.
        if let Some(reason) = no_gpu.filter(|reason| !matches!(reason, Error::NoDriver(_))) {
            self.record(reason, Outcome::UsedHostDevice);
        }
        let mut devices = List::new(heap, hardware.len())?;
        for hardware in hardware.iter() {
            devices.push((hardware.clone(), Once::new()))?;
        }
        Ok(devices)
    }

    fn record(&self, error: Error, outcome: Outcome) {
        self.services.journal.record(Record { error, outcome, device: None, site: Text::NONE });
    }

    /// Whether a library has an image for a GPU.
    pub fn wants_gpu(&self) -> bool {
        self.libraries.lock().iter().any(|library| wants_gpu(library.descriptor.images()))
    }

    /// Starts the driver, and readies the GPU if there is only one: of several, the program may use
    /// any. A failure is left for the first construct to report.
    pub fn start_before_main(&self, policy: Policy) {
        if policy != Policy::Disabled
            && let Ok([(gpu @ Hardware::Gpu(..), opened)]) = self.devices()
            && let Ok(accelerator) = opened.get().map_or_else(|| self.open(0, gpu, opened), Ok)
        {
            // Loading an image runs its constructors, which a program that never offloads must not see.
            if !self.libraries.lock().iter().any(|it| it.descriptor.may_have_structors()) {
                _ = self.device(0, policy);
            }
            _ = accelerator.warm_up();
        }
    }

    /// Waits for the work that constructs have left behind on any device.
    #[inline]
    pub fn settle(&self) -> Result<(), (usize, Error)> {
        let mut devices = self.open_devices();
        devices.try_for_each(|it| {
            it.environment().settle().map_err(|error| (it.device().number(), error))
        })
    }

    /// Opens the device and loads its images now, if that needs the dynamic loader's lock (for a
    /// host image or bitcode). A failure is left for the first region of `library` to report.
    pub fn start_in_constructor(&self, library: &Descriptor, number: i64, policy: Policy) {
        if policy == Policy::Disabled || self.device_count().is_err() {
            return;
        }
        let is_gpu = matches!(self.hardware().next(), Some(Hardware::Gpu(..)));
        if !is_gpu || library.images().flatten().any(|image| image.is_nvptx_bitcode()) {
            _ = self.device(number, policy);
        }
    }

    /// The device that a construct runs on, or `None` for the host.
    #[inline]
    pub fn select(&self, number: i64, policy: Policy) -> Result<Option<&Accelerator>> {
        if policy == Policy::Disabled {
            return Ok(None);
        }
        match self.device_count() {
            Ok(_) => self.device(number, policy),
            Err(reason) if policy == Policy::Mandatory => Err(reason),
            Err(reason) => {
                if !self.has_warned.swap(true, Relaxed) {
                    self.record(reason, Outcome::UsedHost);
                }
                Ok(None)
            }
        }
    }

    /// The device with this number, open and with every image loaded, or `None` for the host.
    #[inline]
    pub fn device(&self, number: i64, policy: Policy) -> Result<Option<&Accelerator>> {
        const INITIAL_DEVICE: i64 = -1;
        let devices =
            if policy == Policy::Disabled { &[] } else { self.devices().unwrap_or_default() };
        let count = devices.len();
        if number == INITIAL_DEVICE || number == count as i64 {
            return Ok(None);
        }
        let (hardware, opened) =
            devices.get(number as usize).ok_or(Error::NoSuchDevice { number, count })?;
        let accelerator =
            opened.get().map_or_else(|| self.open(number as usize, hardware, opened), Ok)?;
        let newest = self.newest.load(Acquire);
        if !accelerator.is_up_to_date(newest) {
            self.load_images(accelerator, newest, count)?;
        }
        Ok(Some(accelerator))
    }

    #[cold]
    fn open<'a>(
        &self,
        number: usize,
        hardware: &Hardware,
        opened: &'a Once<Accelerator>,
    ) -> Result<&'a Accelerator> {
        self.hooks.opening_device();
        let gpu = match *hardware {
            Hardware::Gpu(cuda, ordinal) => Some(Gpu::retain(cuda, ordinal)?),
            Hardware::Host => None,
        };
        opened.try_call_once(|| Accelerator::open(self.services, number, gpu))
    }

    #[cold]
    fn load_images(&self, accelerator: &Accelerator, newest: u64, count: usize) -> Result<()> {
        let shares_host_memory = self.requirements().contains(Requirements::UNIFIED_SHARED_MEMORY);
        let next_after =
            |serial| self.libraries.lock().iter().find(|library| library.serial > serial).copied();
        accelerator.catch_up(
            newest,
            Numbering { count, shares_host_memory },
            self.hooks,
            next_after,
        )?;
        self.hooks.images_loaded();
        Ok(())
    }
}
