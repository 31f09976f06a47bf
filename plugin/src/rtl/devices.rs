//! Finding GPUs, opening them, and loading images.

use std::ffi::c_void;
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{iter, ptr};

use oxload_core::Requirements;
use oxload_core::base::sync::Once;
use oxload_core::device::{Allocations, Device};
use oxload_core::driver::cuda::{Cuda, Gpu};
use oxload_core::image::{Image, Target, best_for};
use oxload_core::openmp::{DeviceImage, Entrypoint, Numbering, Program, Symbol};
use oxload_core::{Error, Result};
use oxload_diagnostics::device_info;
use oxload_diagnostics::registry::{self, OpenDevice};
use oxload_process::driver;

use super::queue::Queues;
use super::{SUCCESS, context, refusal, status};
use crate::services::{self, SERVICES};

/// An open GPU. It is never closed.
pub(super) struct Opened {
    pub(super) device: &'static Device,
    pub(super) allocations: Allocations<'static>,
    pub(super) queues: Queues,
}

struct Gpus {
    cuda: &'static Cuda,
    slots: Vec<Once<Opened>>,
    /// Kept, as LLVM 14 and 15 ask about their images again after the driver has shut down.
    architectures: Vec<u16>,
}

static GPUS: LazyLock<Result<Gpus>> = LazyLock::new(|| {
    let cuda = driver::open()?;
    cuda.start()?;
    services::arm_core_dumps(cuda);
    registry::set_device_list(open_devices);
    let ordinals = 0..cuda.device_count()?;
    let architecture = |ordinal| Ok(cuda.properties(ordinal)?.sm.unwrap_or_default());
    let architectures = ordinals.clone().map(architecture).collect::<Result<_>>()?;
    Ok(Gpus { cuda, slots: ordinals.map(|_| Once::new()).collect(), architectures })
});
static IS_AFTER_LLVM_14: AtomicBool = AtomicBool::new(false);
static SHARES_HOST_MEMORY: AtomicBool = AtomicBool::new(false);

fn gpus() -> Result<&'static Gpus> {
    GPUS.as_ref().map_err(|&error| error)
}

fn open_devices() -> Vec<OpenDevice> {
    let open = gpus().into_iter().flat_map(|gpus| &gpus.slots).filter_map(Once::get);
    open.map(|Opened { device, allocations, .. }| OpenDevice {
        device,
        allocations,
        environment: None,
    })
    .collect()
}

#[inline]
pub(super) fn open(number: i32) -> Result<&'static Opened> {
    let Gpus { cuda, slots, .. } = gpus()?;
    let slot = slots
        .get(number as usize)
        .ok_or(Error::NoSuchDevice { number: number.into(), count: slots.len() })?;
    let opened = slot.try_call_once(|| {
        let gpu = Gpu::retain(cuda, number as usize)?;
        let device = Box::leak(Box::new(Device::open(&SERVICES, number as usize, Some(gpu))?));
        let allocations = Allocations::new(SERVICES.heap, device, SERVICES.capacities.allocations)?;
        Ok::<_, Error>(Opened { device, allocations, queues: Queues::new(device)? })
    })?;
    opened.device.make_current().map(|()| opened)
}

/// Whether the `libomptarget` that loaded us is LLVM 14's.
pub(super) fn is_under_llvm_14() -> bool {
    !IS_AFTER_LLVM_14.load(Relaxed)
}

/// LLVM 14 does not call this. The driver starts when the devices are counted.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_init_plugin() -> i32 {
    IS_AFTER_LLVM_14.store(true, Relaxed);
    SUCCESS
}

/// LLVM calls this whenever any library unregisters, so nothing may be torn down.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_deinit_plugin() -> i32 {
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_number_of_devices() -> i32 {
    let count = gpus().and_then(|gpus| {
        if gpus.slots.is_empty() { Err(Error::NoGpu) } else { Ok(gpus.slots.len()) }
    });
    count.inspect_err(|&error| refusal::explain(error, |_| false)).unwrap_or(0) as i32
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_is_valid_binary(image: &DeviceImage) -> i32 {
    let fit = match image.parse() {
        Ok(image) if !matches!(image.target(), Target::Cubin(_)) => return 0,
        parsed => parsed.and_then(fit_all),
    };
    if let Err(error) = fit {
        // A driver failure is reported even if another image fits.
        let is_misfit = !matches!(error, Error::Driver(..));
        refusal::explain(error, |other| is_misfit && fit_all(other).is_ok());
    }
    fit.is_ok().into()
}

/// Whether every GPU can run a cubin: LLVM gives one image to all of a plugin's devices.
fn fit_all(image: Image<'_>) -> Result<()> {
    let built_for = if let Target::Cubin(arch) = image.target() { Some(arch) } else { None };
    gpus()?.architectures.iter().try_for_each(|&gpu| {
        best_for(iter::once(image), gpu).map(drop).ok_or(Error::NoFittingImage { gpu, built_for })
    })
}

/// The cubin's own header says more than the `info` beside it.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_is_valid_binary_info(image: &DeviceImage, _info: *const c_void) -> i32 {
    __tgt_rtl_is_valid_binary(image)
}

/// An image with no kernels or globals still gives a program its devices.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_supports_empty_images() -> i32 {
    1
}

/// Images are loaded by [`__tgt_rtl_load_binary`], so there is nothing to do.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_register_lib(_descriptor: *const c_void) -> i32 {
    SUCCESS
}

/// LLVM keeps the tables that it was given, so their modules stay loaded.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_unregister_lib(_descriptor: *const c_void) -> i32 {
    SERVICES.journal.forget_launches();
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_init_requires(flags: i64) -> i64 {
    let requirements = Requirements::from_bits_truncate(flags as u64);
    SHARES_HOST_MEMORY.store(requirements.contains(Requirements::UNIFIED_SHARED_MEMORY), Relaxed);
    flags
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_init_device(device: i32) -> i32 {
    status(device, || {
        let opened = open(device)?;
        if SHARES_HOST_MEMORY.load(Relaxed) {
            opened.device.expect_host_memory();
        }
        Ok(())
    })
}

/// Gives back the device's idle memory. It stays usable.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_deinit_device(device: i32) -> i32 {
    status(device, || open(device)?.device.trim())
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_set_info_flag(mask: u32) {
    services::set_info_mask(mask);
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_print_device_info(device: i32) {
    status(device, || device_info::print(open(device)?.device));
}

/// `__tgt_device_info`.
#[repr(C)]
struct DeviceInfo {
    context: *mut c_void,
    device: usize,
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_init_device_info(
    device: i32,
    info: &mut DeviceInfo,
    message: &mut *const std::ffi::c_char,
) -> i32 {
    *message = c"".as_ptr();
    status(device, || {
        let gpu = open(device)?.device.gpu().ok_or(Error::NoGpu)?;
        *info = DeviceInfo { context: gpu.context().cast(), device: gpu.device() as usize };
        Ok(())
    })
}

/// `__tgt_offload_entry`, with the device's address or our handle in place of the host's.
#[repr(C)]
struct TableEntry {
    address: usize,
    name: usize,
    size: u64,
    flags: u32,
    reserved: u32,
}

/// What LLVM passes back to launch a kernel.
pub(super) type Handle = Entrypoint<'static, 'static>;

/// Returns `__tgt_target_table`, which like the module is never freed.
#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_load_binary(
    device: i32,
    image: &'static DeviceImage,
) -> *const [*const TableEntry; 2] {
    let loaded = open(device).and_then(|opened| {
        let numbering = Numbering {
            count: gpus()?.slots.len(),
            shares_host_memory: SHARES_HOST_MEMORY.load(Relaxed),
        };
        let (code, entries) = (image.parse()?, image.entries()?);
        // SAFETY: LLVM launches no kernel of a library that has been closed.
        opened.queues.on(None, |queue| unsafe { Program::load(queue, code, entries, numbering) })
    });
    let Some(program) = context(device).check(loaded) else { return ptr::null() };
    program.preload();
    let entries = Box::leak(Box::new(program)).symbols().map(|(entry, symbol)| {
        let address = match symbol {
            Symbol::Kernel(kernel) => Box::into_raw(Box::<Handle>::new(kernel)) as usize,
            Symbol::Global(range) => range.address(),
        };
        TableEntry {
            address,
            name: entry.name,
            size: entry.size,
            flags: entry.flags.bits(),
            reserved: 0,
        }
    });
    let table = entries.collect::<Vec<_>>().leak().as_ptr_range();
    Box::into_raw(Box::new([table.start, table.end]))
}
