//! Compiling PTX, which the toolkit's `ptxas` does in the driver's place.

use std::ffi::{c_char, c_void};
use std::io::Write;
use std::process::Command;
use std::slice;

use oxload_cuda_sys::{CUjit_option, CUjitInputType, CUlinkState, CUresult};

use super::argument::Out;
use crate::error::{INVALID_VALUE, NOT_SUPPORTED, Result, ensure, explain};
use crate::image::ptx::check_version;
use crate::machine::{context, machine};
use crate::settings::SETTINGS;

/// The cubin of the one input.
type Linker = Vec<u8>;

entry_points!(
    fn cuLinkCreate_v2(
        _count: u32,
        _options: *mut CUjit_option,
        _values: *mut *mut c_void,
        linker: Out<CUlinkState>,
    ) {
        context()?;
        linker.put(Box::into_raw(Box::<Linker>::default()).cast())
    }

    fn cuLinkAddData_v2(
        linker: CUlinkState,
        kind: CUjitInputType,
        data: *mut c_void,
        bytes: usize,
        _name: *const c_char,
        _count: u32,
        _options: *mut CUjit_option,
        _values: *mut *mut c_void,
    ) {
        // SAFETY: the linker is live, and the data has that size.
        let (cubin, text) =
            unsafe { (&mut *linker.cast::<Linker>(), slice::from_raw_parts(data.cast(), bytes)) };
        ensure(kind == CUjitInputType::CU_JIT_INPUT_PTX && cubin.is_empty(), NOT_SUPPORTED)?;
        *cubin = assemble(text.strip_suffix(b"\0").ok_or(INVALID_VALUE)?)?;
        Ok(())
    }

    fn cuLinkComplete(linker: CUlinkState, cubin: Out<*mut c_void>, bytes: Out<usize>) {
        // SAFETY: the linker is live.
        let linker = unsafe { &mut *linker.cast::<Linker>() };
        cubin.put(linker.as_mut_ptr().cast()).and(bytes.put(linker.len()))
    }

    fn cuLinkDestroy(linker: CUlinkState) {
        // SAFETY: the caller gives the linker up.
        drop(unsafe { Box::<Linker>::from_raw(linker.cast()) });
        Ok(())
    }
);

fn assemble(ptx: &[u8]) -> Result<Vec<u8>> {
    let ptxas = SETTINGS.ptxas.as_ref().ok_or(CUresult::CUDA_ERROR_JIT_COMPILER_NOT_FOUND)?;
    let device = context()?;
    check_version(&String::from_utf8_lossy(ptx))?;
    let architecture = format!("-arch=sm_{}", machine().devices[device].architecture);
    let run = || {
        let (mut input, output) =
            (tempfile::NamedTempFile::new()?, tempfile::NamedTempFile::new()?);
        input.write_all(ptx)?;
        let status = Command::new(ptxas)
            .args([&architecture, "-o"])
            .args([output.path(), input.path()])
            .status()?;
        status.success().then(|| std::fs::read(&output)).transpose()
    };
    run().map_err(|error| explain(INVALID_VALUE, error))?.ok_or(CUresult::CUDA_ERROR_INVALID_PTX)
}
