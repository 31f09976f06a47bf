//! `-fopenmp-target-jit`: libLLVM turns bitcode into PTX, and the driver turns that into a cubin.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::{env, fs};

use oxload_core::base::sync::Mutex;
use oxload_core::driver::cuda::Gpu;
use oxload_core::image::Image;
use oxload_core::{Error, Result};
use oxload_diagnostics::settings;
use oxload_jit::{Llvm, Options};

use super::libomp;

/// By the release of LLVM that wrote the bitcode.
static COMPILERS: Mutex<BTreeMap<Option<u16>, &Llvm>> = Mutex::new(BTreeMap::new());
/// Keyed by the bitcode's hash and the architecture, so identical GPUs and reopened libraries share
/// a cubin.
static CUBINS: Mutex<BTreeMap<(u64, u16), &[u8]>> = Mutex::new(BTreeMap::new());

pub(super) fn load_compiler(release: Option<u16>, gpu: &Gpu) -> Result<()> {
    if !COMPILERS.lock().contains_key(&release) {
        // An installation of LLVM keeps the two together.
        let folder =
            libomp::path().and_then(|path| Path::new(OsStr::from_bytes(path.to_bytes())).parent());
        let llvm = Llvm::open(release, folder).ok_or(Error::NoLibLlvm(release))?;
        gpu.load_assembler()?;
        COMPILERS.lock().entry(release).or_insert_with(|| Box::leak(Box::new(llvm)));
    }
    Ok(())
}

pub(super) fn compile(bitcode: &Image<'_>, gpu: &Gpu) -> Result<&'static [u8]> {
    let (release, sm) = (bitcode.bitcode_release(), gpu.properties().sm.unwrap_or_default());
    let key = (BuildHasherDefault::<DefaultHasher>::new().hash_one(bitcode.bytes()), sm);
    if let Some(cubin) = CUBINS.lock().get(&key) {
        return Ok(cubin);
    }
    let llvm = *COMPILERS.lock().get(&release).ok_or(Error::NoLibLlvm(release))?;
    let ptx = match replacement("LIBOMPTARGET_JIT_REPLACEMENT_OBJECT")? {
        Some(ptx) => CString::new(ptx).unwrap_or_default(),
        None => {
            let module = replacement("LIBOMPTARGET_JIT_REPLACEMENT_MODULE")?;
            llvm.compile(module.as_deref().unwrap_or(bitcode.bytes()), sm, &options())
                .map_err(refusal)?
        }
    };
    let cubin = assemble(&ptx, gpu)?;
    Ok(CUBINS.lock().entry(key).or_insert_with(|| cubin.leak()))
}

fn assemble(ptx: &CStr, gpu: &Gpu) -> Result<Vec<u8>> {
    let mut log = [0; 4096];
    gpu.assemble(ptx, &mut log, <[u8]>::to_vec).map_err(|error| {
        match CStr::from_bytes_until_nul(&log) {
            Ok(reason) if !reason.is_empty() => refusal(reason.into()),
            _ => error,
        }
    })
}

fn refusal(reason: CString) -> Error {
    Error::Jit((&*Box::leak(reason.into_boxed_c_str())).into())
}

/// The contents of the file that `variable` names, if it is set.
fn replacement(variable: &str) -> Result<Option<Vec<u8>>> {
    let contents = env::var_os(variable).filter(|path| !path.is_empty()).map(fs::read).transpose();
    contents
        .map_err(|error| refusal(CString::new(format!("{variable}: {error}")).unwrap_or_default()))
}

fn options() -> Options {
    let file =
        |name| CString::new(env::var_os(name).filter(|path| !path.is_empty())?.into_vec()).ok();
    let level =
        |text: &str| text.trim_start_matches(['-', 'o']).parse().ok().filter(|&level| level <= 3);
    Options {
        level: settings::read("LIBOMPTARGET_JIT_OPT_LEVEL", "0, 1, 2 or 3", level).unwrap_or(3),
        optimises: settings::switch("LIBOMPTARGET_JIT_SKIP_OPT") != Some(true),
        text_before: file("LIBOMPTARGET_JIT_PRE_OPT_IR_MODULE"),
        text_after: file("LIBOMPTARGET_JIT_POST_OPT_IR_MODULE"),
    }
}
