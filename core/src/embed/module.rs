//! Loaded images, with their kernels and globals.

#![allow(unsafe_code, reason = "it loads images")]

use core::ffi::CStr;
use core::mem;
use core::sync::atomic::Ordering::Relaxed;

use super::state::State;
use super::{Device, Misuse, Pod, Slice, Subject};
use crate::base::journal::Name;
use crate::driver::Owned;
use crate::image::{Containers, Elf, Image, Target};
use crate::kernel::may_print;
use crate::openmp::choose_parsed;
use crate::{Error, Result, driver, kernel};

impl Device<'_> {
    /// Loads an image, which gets globals of its own.
    ///
    /// A GPU takes a cubin, a fatbin, or PTX that ends in a NUL, and the host device a shared
    /// object. Of the images in clang's `.llvm.offloading` section, each takes the one that fits.
    ///
    /// # Safety
    ///
    /// The host device runs the image's constructors, and the driver trusts a GPU's image. The
    /// bytes must outlive the device if the module is forgotten.
    pub unsafe fn load<'a>(&'a self, image: &'a [u8]) -> Result<Module<'a>> {
        let state = &*self.state;
        let image = state.record_err(choose(image, self.properties().sm))?;
        // SAFETY: the module borrows the bytes, `choose` checked that PTX ends in a NUL, and this
        // function's contract allows the image's code to run.
        let owner =
            unsafe { state.device().factory().module(&image) }.inspect_err(
                |error| match error {
                    Error::HostLoader(0) => {
                        // SAFETY: `dlerror` gives null, or a C string that lasts until the next `dl` call.
                        let reason = unsafe { crate::Text::new(libc::dlerror()).get() };
                        state.note(error, Subject::Loader, reason.unwrap_or_default().to_bytes());
                    }
                    _ => state.note(error, Subject::Nothing, b""),
                },
            )?;
        Ok(Module {
            state,
            handle: *owner,
            owner: Some(owner),
            image,
            prints: may_print(&image, false),
        })
    }
}

fn choose(bytes: &[u8], sm: Option<u16>) -> Result<Image<'_>> {
    let first = Image::parse(bytes)?;
    match (first.target(), sm) {
        (Target::Ptx, Some(_)) if !first.bytes().ends_with(b"\0") => {
            Err(Misuse::UnterminatedPtx.into())
        }
        (Target::Ptx | Target::Fatbin, Some(_)) => Ok(first),
        _ => {
            let images = Images { bare: Some(bytes), containers: Containers::new(bytes) };
            choose_parsed(images, sm).map_err(|error| match error {
                Error::NoImage => Misuse::NotHostImage.into(),
                other => other,
            })
        }
    }
}

/// The one image in some bytes, or that of each container in them.
#[derive(Clone)]
struct Images<'a> {
    /// The bytes, until the first image has been taken.
    bare: Option<&'a [u8]>,
    containers: Containers<'a>,
}

impl<'a> Iterator for Images<'a> {
    type Item = Result<Image<'a>>;

    /// Not inlined: choosing walks the images several times, and each copy would hold a parser.
    #[inline(never)]
    fn next(&mut self) -> Option<Self::Item> {
        let container = self.containers.next()?;
        let image = self.bare.take().map_or_else(|| container?.image(), Image::parse);
        Some(image.map_err(Error::from))
    }
}

/// A loaded image. Dropping it waits for the work that the device's queues have been given.
///
/// ```
/// # use oxload_core::embed::{Capacities, Device, Source};
/// # mod compile { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/embed/compile.rs")); }
/// # use compile::shared_object;
/// # let mut arena = Box::new_uninit_slice(1 << 20);
/// # let device = Device::open(Source::Host, &Capacities::default(), &mut arena)?;
/// let image = shared_object("int primes[] = {2, 3, 5}; void idle(void) {}");
/// // SAFETY: the image has no constructors.
/// let module = unsafe { device.load(&image) }?;
/// assert!(module.kernels()?.eq([c"idle"]));
///
/// let mut primes = [0_i32; 3];
/// device.queue()?.download(&mut primes, module.global(c"primes")?)?;
/// assert_eq!(primes, [2, 3, 5]);
/// # Ok::<(), oxload_core::Error>(())
/// ```
pub struct Module<'a> {
    state: &'a State,
    handle: driver::Module,
    /// `None` once it is unloaded.
    owner: Option<Owned<'a, driver::Module>>,
    image: Image<'a>,
    prints: bool,
}

impl<'a> Module<'a> {
    /// Finds a kernel by its symbol.
    pub fn kernel(&self, name: &CStr) -> Result<Kernel<'_>> {
        let found = kernel::Kernel::find(self.state.backend(), self.handle, name, self.prints);
        let (core, max_threads) = self.looked_up(found, name)?;
        let (serial, name) =
            (self.state.kernels_found.fetch_add(1, Relaxed) + 1, Name::new(name.to_bytes()));
        Ok(Kernel { state: self.state, core, name, serial, max_threads })
    }

    /// Finds a global by its symbol, as the values that fit in it.
    ///
    /// The image does not say whether it is constant: see [`Slice::assume_exclusive`].
    pub fn global<T: Pod>(&self, name: &CStr) -> Result<Slice<'_, T>> {
        let found = self.state.backend().global(self.handle, name);
        let found = found.and_then(|range| range.ok_or(Error::MissingGlobal(name.into())));
        let range = self.looked_up(found, name)?;
        Ok(Slice::new(self.state, range))
    }

    /// The symbols of an ELF image's kernels. For the host device those are its exported functions.
    pub fn kernels(&self) -> Result<impl Iterator<Item = &'a CStr> + use<'a>> {
        Ok(self.elf()?.kernels().map(|symbol| symbol.c_name()))
    }

    /// The symbols of an ELF image's globals.
    pub fn globals(&self) -> Result<impl Iterator<Item = &'a CStr> + use<'a>> {
        Ok(self.elf()?.globals().map(|symbol| symbol.c_name()))
    }

    /// Unloads it, like dropping it, but returns any failure. If the wait fails, it stays loaded.
    pub fn unload(mut self) -> Result<()> {
        self.release()
    }

    fn elf(&self) -> Result<Elf<'a>> {
        self.state.record_err(self.image.elf().ok_or(Misuse::NotListable.into()))
    }

    fn looked_up<T>(&self, found: Result<T>, name: &CStr) -> Result<T> {
        found.inspect_err(|error| self.state.note(error, Subject::Symbol, name.to_bytes()))
    }

    fn release(&mut self) -> Result<()> {
        let Some(owner) = self.owner.take() else { return Ok(()) };
        self.state.record_err(match self.state.device().wait() {
            Ok(()) => owner.close(),
            Err(error) => Err(error).inspect_err(|_| mem::forget(owner)),
        })
    }
}

impl Drop for Module<'_> {
    fn drop(&mut self) {
        _ = self.release();
    }
}

/// A kernel of a [`Module`], for [`Queue::launch`](super::Queue::launch).
pub struct Kernel<'m> {
    pub(super) state: &'m State,
    pub(super) core: kernel::Kernel,
    pub(super) name: Name,
    /// A number that is unique among the device's kernel handles, from 1.
    pub(super) serial: u64,
    max_threads: u32,
}

impl Kernel<'_> {
    /// The most threads per block that it can run with.
    pub fn max_threads(&self) -> u32 {
        self.max_threads
    }
}
