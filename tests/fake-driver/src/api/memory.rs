//! Allocating, pinning and freeing, and questions about pointers.

use std::ffi::c_void;
use std::ptr::null_mut;

use oxload_cuda_sys::{CUdeviceptr, CUmemAttach_flags, CUmemorytype, CUpointer_attribute};

use super::argument::{ContextId, Out};
use crate::error::{
    ALREADY_REGISTERED, INVALID_VALUE, NOT_REGISTERED, OUT_OF_MEMORY, Result, ensure,
};
use crate::machine::{context, machine};
use crate::memory::{Budget, Kind, Pages, Region};
use crate::queue::drain;
use crate::settings::SETTINGS;

/// The device ordinal that the driver gives for a pointer that it does not know.
const NO_ORDINAL: i32 = -2;

entry_points!(
    fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) {
        let device = context()?;
        free.offer(machine().memory.available(Budget::Device(device)));
        total.offer(SETTINGS.device_bytes);
        Ok(())
    }

    fn cuMemAlloc_v2(address: Out<CUdeviceptr>, bytes: usize) {
        address.put(allocate(Kind::Device, bytes)? as CUdeviceptr)
    }

    fn cuMemAllocManaged(address: Out<CUdeviceptr>, bytes: usize, flags: u32) {
        use CUmemAttach_flags as Attach;
        let known = [Attach::CU_MEM_ATTACH_GLOBAL, Attach::CU_MEM_ATTACH_HOST];
        ensure(known.contains(&Attach(flags)), INVALID_VALUE)?;
        address.put(allocate(Kind::Managed, bytes)? as CUdeviceptr)
    }

    fn cuMemFree_v2(address: CUdeviceptr) {
        release(address as usize, &[Kind::Device, Kind::Managed])
    }

    fn cuMemHostAlloc(address: Out<*mut c_void>, bytes: usize, flags: u32) {
        ensure(flags < 8, INVALID_VALUE)?;
        address.put(allocate_pinned(bytes)?)
    }

    fn cuMemAllocHost_v2(address: Out<*mut c_void>, bytes: usize) {
        address.put(allocate_pinned(bytes)?)
    }

    fn cuMemFreeHost(address: *mut c_void) {
        release(address as usize, &[Kind::Pinned])
    }

    fn cuMemHostRegister_v2(address: *mut c_void, bytes: usize, flags: u32) {
        let (device, start) = (context()?, address as usize);
        ensure(start != 0 && bytes != 0 && flags < 16, INVALID_VALUE)?;
        let range = start..start.checked_add(bytes).ok_or(INVALID_VALUE)?;
        let memory = &mut machine().memory;
        match memory.overlapping(range) {
            Some(Region { kind: Kind::Registered, .. }) => Err(ALREADY_REGISTERED),
            Some(_) => Err(INVALID_VALUE),
            None => memory.insert(Region { start, bytes, kind: Kind::Registered, device }, None),
        }
    }

    fn cuMemHostUnregister(address: *mut c_void) {
        ensure(machine().memory.at(address as usize).is_some(), NOT_REGISTERED)?;
        release(address as usize, &[Kind::Registered])
    }

    fn cuMemHostGetDevicePointer_v2(mapped: Out<CUdeviceptr>, address: *mut c_void, flags: u32) {
        context()?;
        let region = machine().memory.at(address as usize).ok_or(INVALID_VALUE)?;
        ensure(region.kind.is_host() && flags == 0, INVALID_VALUE)?;
        mapped.put(address as CUdeviceptr)
    }

    fn cuPointerGetAttributes(
        count: u32,
        attributes: *mut CUpointer_attribute,
        values: *mut *mut c_void,
        address: CUdeviceptr,
    ) {
        ensure(count > 0 && !attributes.is_null() && !values.is_null(), INVALID_VALUE)?;
        (0..count as usize).try_for_each(|index| {
            // SAFETY: both arrays have `count` elements, and each value has its attribute's type.
            unsafe { describe(address as usize, *attributes.add(index), *values.add(index)) }
        })
    }
);

fn allocate(kind: Kind, bytes: usize) -> Result<usize> {
    let device = context()?;
    ensure(bytes > 0, INVALID_VALUE)?;
    // `qemu-user` takes minutes to map a terabyte, so refuse that first.
    ensure(kind != Kind::Device || bytes <= SETTINGS.device_bytes, OUT_OF_MEMORY)?;
    let pages = Pages::new(bytes)?;
    let start = pages.start();
    machine().memory.insert(Region { start, bytes, kind, device }, Some(pages))?;
    Ok(start)
}

fn allocate_pinned(bytes: usize) -> Result<*mut c_void> {
    if bytes == 0 {
        return context().map(|_| null_mut());
    }
    Ok(allocate(Kind::Pinned, bytes)? as *mut c_void)
}

/// Waits for the owning device, and frees the region that begins at `start`.
fn release(start: usize, kinds: &[Kind]) -> Result {
    context()?;
    if start == 0 {
        return Ok(());
    }
    let region = machine().memory.at(start).ok_or(INVALID_VALUE)?;
    ensure(region.start == start && kinds.contains(&region.kind), INVALID_VALUE)?;
    drain(region.device)?;
    machine().memory.remove(start);
    Ok(())
}

/// Writes one attribute of `address`. Memory that the driver does not know gets empty values.
///
/// # Safety
///
/// `value` must have room for the attribute's type.
unsafe fn describe(address: usize, attribute: CUpointer_attribute, value: *mut c_void) -> Result {
    use CUpointer_attribute as A;
    let region = machine().memory.at(address);
    let word = |of: &dyn Fn(Region) -> usize| region.map_or(0, of).to_le_bytes().to_vec();
    let int = |of: &dyn Fn(Region) -> u32| region.map_or(0, of).to_le_bytes().to_vec();
    let bytes = match attribute {
        A::CU_POINTER_ATTRIBUTE_CONTEXT => word(&|it| ContextId::of(it.device) as usize),
        A::CU_POINTER_ATTRIBUTE_DEVICE_POINTER => word(&|_| address),
        A::CU_POINTER_ATTRIBUTE_HOST_POINTER => match region.map(|it| it.kind) {
            Some(Kind::Device | Kind::Global) => word(&|_| 0),
            _ => word(&|_| address),
        },
        A::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR => word(&|it| it.start),
        A::CU_POINTER_ATTRIBUTE_RANGE_SIZE => word(&|it| it.bytes),
        A::CU_POINTER_ATTRIBUTE_IS_MANAGED => int(&|it| (it.kind == Kind::Managed).into()),
        A::CU_POINTER_ATTRIBUTE_MEMORY_TYPE => int(&|it| match it.kind.is_host() {
            true => CUmemorytype::CU_MEMORYTYPE_HOST.0,
            false => CUmemorytype::CU_MEMORYTYPE_DEVICE.0,
        }),
        A::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL => {
            region.map_or(NO_ORDINAL, |it| it.device as i32).to_le_bytes().to_vec()
        }
        _ => return Err(INVALID_VALUE),
    };
    // SAFETY: `bytes` has the size of the attribute's type, for which `value` has room.
    unsafe { value.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
    Ok(())
}
