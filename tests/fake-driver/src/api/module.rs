//! Loading modules, and finding their kernels and globals.

use std::ffi::c_void;
use std::sync::Arc;

use oxload_cuda_sys::{CUdeviceptr, CUfunction, CUmodule};

use super::argument::{ModuleId, Name, Out};
use crate::error::{INVALID_HANDLE, NOT_FOUND, Result};
use crate::image::Image;
use crate::kernel::Kernel;
use crate::machine::{Handle, context, machine};
use crate::module::Module;
use crate::queue::drain;

entry_points!(
    fn cuModuleLoadData(module: Out<CUmodule>, image: *const c_void) {
        // SAFETY: `image` is null, a whole ELF file or a C string, until this call returns.
        module.put(unsafe { load(image) }?)
    }

    /// The options steer the compiling of PTX, which the fake does not do.
    fn cuModuleLoadDataEx(
        module: Out<CUmodule>,
        image: *const c_void,
        _count: u32,
        _options: *mut u32,
        _values: *mut *mut c_void,
    ) {
        // SAFETY: `image` is null, a whole ELF file or a C string, until this call returns.
        module.put(unsafe { load(image) }?)
    }

    fn cuModuleUnload(module: ModuleId) {
        context()?;
        drain(find(&module)?.device)?;
        let removed = machine().remove_module(module.0);
        removed.map(drop)
    }

    fn cuModuleGetFunction(function: Out<CUfunction>, module: ModuleId, name: Name) {
        let handle = *find(&module)?.kernels.get(name.text()?).ok_or(NOT_FOUND)?;
        function.put(handle.0 as CUfunction)
    }

    fn cuModuleGetGlobal_v2(
        address: Out<CUdeviceptr>,
        bytes: Out<usize>,
        module: ModuleId,
        name: Name,
    ) {
        context()?;
        let global = *find(&module)?.globals.get(name.text()?).ok_or(NOT_FOUND)?;
        address.offer(global.start as CUdeviceptr);
        bytes.offer(global.bytes);
        Ok(())
    }
);

/// # Safety
///
/// As for [`Image::read`].
unsafe fn load(image: *const c_void) -> Result<CUmodule> {
    let (device, handle) = (context()?, Handle::fresh());
    let architecture = machine().devices[device].architecture;
    // SAFETY: `image` is null, a whole ELF file or a C string, until this call returns.
    let image = unsafe { Image::read(image, architecture) }?;
    let module = Arc::new(Module::load(&image, device)?);
    let mut machine = machine();
    for &global in module.globals.values() {
        machine.memory.insert(global, None)?;
    }
    for (name, signature) in image.kernels {
        let handle = module.kernels[&name];
        machine.kernels.insert(handle, Arc::new(Kernel::new(Arc::clone(&module), name, signature)));
    }
    machine.modules.insert(handle, module);
    Ok(handle.0 as CUmodule)
}

fn find(module: &ModuleId) -> Result<Arc<Module>> {
    let machine = machine();
    let module = machine.modules.get(&module.0).ok_or(INVALID_HANDLE)?;
    machine.devices[module.device].check_usable()?;
    Ok(Arc::clone(module))
}
