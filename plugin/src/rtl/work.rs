//! Memory, copies, launches, waits and events.

use oxload_core::base::{DeviceRange, HostRange};
use oxload_core::driver::MemoryKind;
use oxload_core::{Error, Result};

use super::devices::{Handle, is_under_llvm_14, open};
use super::queue::{AsyncInfo, Event};
use super::{SUCCESS, context, fresh_address, status};
use crate::kernel_arguments::{Head, KernelArguments};

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_data_alloc(device: i32, bytes: usize, host: usize, kind: i32) -> usize {
    let kind = match kind {
        1 => MemoryKind::Pinned,
        2 => MemoryKind::Managed,
        _ => MemoryKind::Device,
    };
    let allocate = || match (&open(device)?.allocations, kind) {
        (allocations, MemoryKind::Device) => {
            fresh_address::allocate(allocations, device, host, bytes)
        }
        (allocations, _) => allocations.allocate(kind, bytes),
    };
    if bytes == 0 { 0 } else { context(device).check(allocate()).unwrap_or(0) }
}

/// LLVM 16 adds the memory's kind, which we know anyway.
#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_data_delete(device: i32, address: usize) -> i32 {
    if address == 0 {
        return SUCCESS;
    }
    // SAFETY: LLVM frees memory only after it has waited for the work that uses it.
    status(device, || unsafe { open(device)?.allocations.free(address) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_data_submit_async(
    device: i32,
    to: usize,
    host: usize,
    bytes: usize,
    info: Option<&mut AsyncInfo>,
) -> i32 {
    status(device, || {
        // SAFETY: LLVM keeps both ranges until it has waited.
        let (to, from) = unsafe { (DeviceRange::new(to, bytes), HostRange::new(host, bytes)) };
        let opened = open(device)?;
        let (to, padding) = opened.allocations.locate(to);
        opened.queues.on(info, |queue| queue.write(to, from, padding))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_data_retrieve_async(
    device: i32,
    host: usize,
    from: usize,
    bytes: usize,
    info: Option<&mut AsyncInfo>,
) -> i32 {
    status(device, || {
        // SAFETY: LLVM keeps both ranges until it has waited.
        let (to, from) = unsafe { (HostRange::new(host, bytes), DeviceRange::new(from, bytes)) };
        let opened = open(device)?;
        opened.queues.on(info, |queue| {
            queue.read(to, opened.allocations.locate(from).0)?;
            // LLVM 14 restores attached host pointers right after this call, as if the copy
            // blocked.
            if is_under_llvm_14() { queue.wait() } else { Ok(()) }
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_data_exchange_async(
    source: i32,
    from: usize,
    target: i32,
    to: usize,
    bytes: usize,
    info: Option<&mut AsyncInfo>,
) -> i32 {
    status(source, || {
        let target = open(target)?.device;
        // SAFETY: LLVM keeps both ranges until it has waited.
        let (to, from) = unsafe { (DeviceRange::new(to, bytes), DeviceRange::new(from, bytes)) };
        open(source)?.queues.on(info, |queue| queue.copy_across(target, to, from))
    })
}

/// Exports the blocking form of each of these copies, which is that of no queue.
macro_rules! export_blocking {
    ($($name:ident = $queued:ident($($parameter:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> i32 {
            // SAFETY: LLVM passes two valid ranges, and with no queue the copy ends in this call.
            unsafe { $queued($($parameter,)* None) }
        }
    )*};
}

export_blocking! {
    __tgt_rtl_data_submit =
        __tgt_rtl_data_submit_async(device: i32, to: usize, host: usize, bytes: usize);
    __tgt_rtl_data_retrieve =
        __tgt_rtl_data_retrieve_async(device: i32, host: usize, from: usize, bytes: usize);
    __tgt_rtl_data_exchange =
        __tgt_rtl_data_exchange_async(source: i32, from: usize, target: i32, to: usize, bytes: usize);
}

/// The driver can copy between any two of its GPUs, if need be through the host.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_is_data_exchangable(_source: i32, _target: i32) -> i32 {
    1
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_data_lock(
    device: i32,
    host: usize,
    bytes: usize,
    locked: &mut usize,
) -> i32 {
    status(device, || {
        let gpu = open(device)?.device.gpu().ok_or(Error::NoGpu)?;
        // SAFETY: the program asked for this, and keeps the memory until it unlocks it.
        gpu.pin(unsafe { HostRange::new(host, bytes.min(!host)) }).map(|address| *locked = address)
    })
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_data_unlock(device: i32, host: usize) -> i32 {
    status(device, || open(device)?.device.gpu().ok_or(Error::NoGpu)?.unpin(host))
}

/// Each argument is a base and an offset.
///
/// # Safety
///
/// All must be what LLVM passed for one launch.
pub(super) unsafe fn launch(
    device: i32,
    kernel: &Handle,
    [bases, offsets]: [*const usize; 2],
    arguments: &KernelArguments,
    info: Option<&mut AsyncInfo>,
) -> Result<()> {
    // SAFETY: each array has a value for each parameter.
    let values = (0..arguments.count)
        .map(|index| unsafe { bases.add(index).read().wrapping_add(*offsets.add(index)) });
    // SAFETY: the values are the kernel's arguments.
    open(device)?.queues.on(info, |queue| unsafe { kernel.enqueue(queue, &arguments.call, values) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_launch_kernel(
    device: i32,
    kernel: &Handle,
    bases: *const usize,
    offsets: *const usize,
    arguments: *const Head,
    info: Option<&mut AsyncInfo>,
) -> i32 {
    // SAFETY: `arguments` is a whole `KernelArgsTy`, and both arrays have a value per parameter.
    status(device, || unsafe {
        launch(device, kernel, [bases, offsets], &KernelArguments::read(arguments, 0, 0)?, info)
    })
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_synchronize(device: i32, info: &mut AsyncInfo) -> i32 {
    status(device, || open(device)?.queues.finish(info))
}

/// Releases the queue if its work is done. LLVM takes the null queue to mean completion.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_query_async(device: i32, info: &mut AsyncInfo) -> i32 {
    status(device, || open(device)?.queues.try_finish(info))
}

/// Makes the `__tgt_async_info` of an interop object, whose stream the program uses itself.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_init_async_info(device: i32, info: &mut *mut AsyncInfo) -> i32 {
    status(device, || {
        let mut new = Box::<AsyncInfo>::default();
        open(device)?.queues.on(Some(&mut new), |queue| queue.stream())?;
        *info = Box::into_raw(new);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_release_async_info(device: i32, mut info: Box<AsyncInfo>) -> i32 {
    __tgt_rtl_synchronize(device, &mut info)
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_create_event(_device: i32, event: &mut *mut Event) -> i32 {
    *event = Box::into_raw(Box::default());
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_destroy_event(_device: i32, _event: Option<Box<Event>>) -> i32 {
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_record_event(device: i32, event: &Event, info: &mut AsyncInfo) -> i32 {
    status(device, || open(device)?.queues.record(event, info))
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_wait_event(device: i32, event: &Event, info: &mut AsyncInfo) -> i32 {
    status(device, || open(device)?.queues.follow(event, Some(info)))
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_sync_event(device: i32, event: &Event) -> i32 {
    status(device, || open(device)?.queues.follow(event, None))
}
