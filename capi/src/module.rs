//! Images, kernels and globals.

use core::ffi::{CStr, c_char, c_void};
use core::mem::MaybeUninit;
use core::slice;

use oxload_core::embed::Module;

use crate::check::{given, slice_start, string};
use crate::device::oxload_device;
use crate::instance::{find, produce};
use crate::memory::oxload_address;
use crate::status::*;

/// A loaded image.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct oxload_module {
    pub id: u64,
}

/// A kernel of a loaded image.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct oxload_kernel {
    pub id: u64,
}

/// Is shown one symbol, whose name lies in the image. It may call the library.
pub type oxload_visitor = Option<unsafe extern "C" fn(user: *mut c_void, name: *const c_char)>;

/// Loads an image, whose bytes must stay as they are until it is unloaded.
///
/// A GPU takes a cubin, a fatbin, or PTX with its NUL, and the host device a shared object. Of the
/// images in clang's .llvm.offloading section, each takes the one that fits.
#[no_mangle]
pub unsafe extern "C" fn oxload_load(
    device: oxload_device,
    image: *const c_void,
    bytes: usize,
    module: Option<&mut MaybeUninit<oxload_module>>,
) -> oxload_status {
    produce(device.id, module, |instance| {
        let image = slice_start(image, bytes)?;
        // SAFETY: the bytes stay unchanged until `oxload_unload`, and their code is meant to run.
        let load = || unsafe { instance.device.load(slice::from_raw_parts(image, bytes)) };
        Ok(oxload_module { id: instance.tables.modules.insert(device.id, load)? })
    })
}

/// Waits for the device's queues, unloads an image and releases its kernels and their prepared
/// launches. If the wait fails, nothing changes.
#[no_mangle]
pub extern "C" fn oxload_unload(module: oxload_module) -> oxload_status {
    call(|| {
        let instance = find(module.id)?;
        instance.tables.modules.get(module.id)?;
        instance.device.wait()?;
        let loaded = instance.tables.modules.remove(module.id)?;
        Ok(instance.tables.kernels.release_all(module.id).and(loaded.unload())?)
    })
}

/// Finds a kernel by its symbol. Each call takes a place in the table of kernels.
#[no_mangle]
pub unsafe extern "C" fn oxload_find_kernel(
    module: oxload_module,
    name: *const c_char,
    kernel: Option<&mut MaybeUninit<oxload_kernel>>,
) -> oxload_status {
    call(|| {
        // SAFETY: `name` is null, or a C string that lives through this call.
        let (tables, name) = (&find(module.id)?.tables, unsafe { string(name) }?);
        let (loaded, kernel) = (tables.modules.get(module.id)?, given(kernel)?);
        let id = tables.kernels.insert(module.id, || loaded.kernel(name))?;
        kernel.write(oxload_kernel { id });
        Ok(())
    })
}

/// Gives a kernel's place in the table back. Its queued launches still run. While it has a
/// prepared launch, this gives OXLOAD_INVALID_ARGUMENT.
#[no_mangle]
pub extern "C" fn oxload_release_kernel(kernel: oxload_kernel) -> oxload_status {
    call(|| find(kernel.id)?.tables.kernels.release(kernel.id))
}

/// The most threads per block that a kernel can run with.
#[no_mangle]
pub extern "C" fn oxload_max_threads(
    kernel: oxload_kernel,
    threads: Option<&mut MaybeUninit<u32>>,
) -> oxload_status {
    call(|| {
        given(threads)?.write(find(kernel.id)?.tables.kernels.get(kernel.id)?.max_threads());
        Ok(())
    })
}

/// Finds a global by its symbol. `bytes`, unless it is null, gets its size.
#[no_mangle]
pub unsafe extern "C" fn oxload_find_global(
    module: oxload_module,
    name: *const c_char,
    address: Option<&mut MaybeUninit<oxload_address>>,
    bytes: Option<&mut MaybeUninit<usize>>,
) -> oxload_status {
    call(|| {
        // SAFETY: `name` is null, or a C string that lives through this call.
        let (tables, name) = (&find(module.id)?.tables, unsafe { string(name) }?);
        let (loaded, address) = (tables.modules.get(module.id)?, given(address)?);
        let global = loaded.global::<u8>(name)?;
        address.write(global.address() as oxload_address);
        if let Some(bytes) = bytes {
            bytes.write(global.len());
        }
        Ok(())
    })
}

/// Shows `visit` each kernel of a cubin, or each function that a shared object exports. PTX and
/// fatbins give OXLOAD_BAD_IMAGE.
#[no_mangle]
pub unsafe extern "C" fn oxload_list_kernels(
    module: oxload_module,
    visit: oxload_visitor,
    user: *mut c_void,
) -> oxload_status {
    // SAFETY: `visit` is null, or can be called with `user` and a C string.
    call(|| unsafe { list(module, Module::kernels, visit, user) })
}

/// As oxload_list_kernels, for globals.
#[no_mangle]
pub unsafe extern "C" fn oxload_list_globals(
    module: oxload_module,
    visit: oxload_visitor,
    user: *mut c_void,
) -> oxload_status {
    // SAFETY: `visit` is null, or can be called with `user` and a C string.
    call(|| unsafe { list(module, Module::globals, visit, user) })
}

unsafe fn list<I: Iterator<Item = &'static CStr>>(
    module: oxload_module,
    names: impl FnOnce(&Module<'static>) -> oxload_core::Result<I>,
    visit: oxload_visitor,
    user: *mut c_void,
) -> Result {
    let (modules, visit) = (&find(module.id)?.tables.modules, given(visit)?);
    for name in names(modules.get(module.id)?)? {
        // SAFETY: `visit` can be called with `user`, and `name` is a C string in the image.
        unsafe { visit(user, name.as_ptr()) };
    }
    Ok(())
}
