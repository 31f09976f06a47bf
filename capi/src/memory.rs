//! Device memory, pinned memory and mappings.

use core::ffi::c_void;
use core::mem::MaybeUninit;

use oxload_core::embed::{Contents, MemoryKind};

use crate::check::range;
use crate::device::oxload_device;
use crate::instance::{find, produce};
use crate::status::*;

/// An address on a device. It is a CUdeviceptr on a GPU, and a pointer on the host device.
pub type oxload_address = u64;

fn contents(copy: bool) -> Contents {
    if copy { Contents::Copied } else { Contents::Ignored }
}

/// Allocates device memory, aligned to 256 bytes. No bytes give the address 0.
#[no_mangle]
pub extern "C" fn oxload_allocate(
    device: oxload_device,
    bytes: usize,
    address: Option<&mut MaybeUninit<oxload_address>>,
) -> oxload_status {
    produce(device.id, address, |it| Ok(it.device.allocate_raw(MemoryKind::Device, bytes)? as u64))
}

/// Waits for the device's queues, and frees device memory. The address 0 is ignored.
#[no_mangle]
pub unsafe extern "C" fn oxload_free(
    device: oxload_device,
    address: oxload_address,
) -> oxload_status {
    // SAFETY: the memory is not used again, and no Rust handle owns memory in the C API.
    call(|| Ok(unsafe { find(device.id)?.device.free_raw(address as usize) }?))
}

/// Allocates host memory that the device can copy while the host goes on.
#[no_mangle]
pub extern "C" fn oxload_allocate_pinned(
    device: oxload_device,
    bytes: usize,
    host: Option<&mut MaybeUninit<*mut c_void>>,
) -> oxload_status {
    produce(device.id, host, |it| Ok(it.device.allocate_raw(MemoryKind::Pinned, bytes)? as *mut _))
}

/// Waits for the device's queues, and frees pinned memory. Null is ignored.
#[no_mangle]
pub unsafe extern "C" fn oxload_free_pinned(
    device: oxload_device,
    host: *mut c_void,
) -> oxload_status {
    // SAFETY: the memory is not used again.
    unsafe { oxload_free(device, host as oxload_address) }
}

/// Gives the device memory that was freed, and is being kept for reuse, back to the driver.
#[no_mangle]
pub extern "C" fn oxload_trim(device: oxload_device) -> oxload_status {
    call(|| Ok(find(device.id)?.device.trim()?))
}

/// Gives a host range a copy on the device, and with `copy` fills it.
///
/// A range inside a mapping shares it, and adds to its count of references. This and the next three
/// wait for the device's queues before they touch a mapping, and are complete when they return.
#[no_mangle]
pub unsafe extern "C" fn oxload_map(
    device: oxload_device,
    host: *const c_void,
    bytes: usize,
    copy: bool,
    address: Option<&mut MaybeUninit<oxload_address>>,
) -> oxload_status {
    produce(device.id, address, |instance| {
        let host = range(host as usize, bytes)?;
        // SAFETY: the range is readable, and the C API creates no `Mapped`.
        Ok(unsafe { instance.device.map_raw(host, bytes, contents(copy)) }? as u64)
    })
}

/// Drops one reference to the mapping that holds a range, and with `copy` first copies the range
/// back. The last reference frees the device's memory. It is dropped even if the copy fails.
#[no_mangle]
pub unsafe extern "C" fn oxload_unmap(
    device: oxload_device,
    host: *mut c_void,
    bytes: usize,
    copy: bool,
) -> oxload_status {
    call(|| {
        let (device, host) = (&find(device.id)?.device, range(host as usize, bytes)?);
        // SAFETY: the range is writable, and the C API creates no `Mapped`.
        Ok(unsafe { device.unmap_raw(host, bytes, contents(copy)) }?)
    })
}

/// Copies a mapped range to the device.
#[no_mangle]
pub unsafe extern "C" fn oxload_update_device(
    device: oxload_device,
    host: *const c_void,
    bytes: usize,
) -> oxload_status {
    call(|| {
        let (device, host) = (&find(device.id)?.device, range(host as usize, bytes)?);
        // SAFETY: the range is readable, and the C API creates no `Mapped`.
        Ok(unsafe { device.update_device_raw(host, bytes) }?)
    })
}

/// Copies a mapped range back to the host.
#[no_mangle]
pub unsafe extern "C" fn oxload_update_host(
    device: oxload_device,
    host: *mut c_void,
    bytes: usize,
) -> oxload_status {
    call(|| {
        let (device, host) = (&find(device.id)?.device, range(host as usize, bytes)?);
        // SAFETY: the range is writable, and the C API creates no `Mapped`.
        Ok(unsafe { device.update_host_raw(host, bytes) }?)
    })
}
