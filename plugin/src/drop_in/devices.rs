//! Routines about a device as a whole: its identity, its description, and pausing it.

use std::ffi::{CStr, CString, c_char};
use std::sync::OnceLock;
use std::{env, ptr};

use oxload_core::Result;
use oxload_core::openmp::Hardware;
use oxload_diagnostics::device_info;
use oxload_diagnostics::report::Context;

use super::queries::omp_get_num_devices;
use super::{FAILURE, RUNTIME, SUCCESS, device};

pub(super) const INITIAL_DEVICE: i32 = -1;
const INVALID_DEVICE: i32 = -2;
/// What libomp passes for `omp_pause_resource_all`.
const ALL_DEVICES: i32 = -11;
const HOST_UID: &CStr = c"HOST";

/// A GPU's is its UUID as `nvidia-smi -L` and `CUDA_VISIBLE_DEVICES` write it.
fn uid(number: usize, hardware: &Hardware) -> Result<CString> {
    let text = match *hardware {
        Hardware::Host => format!("{}-{number}", env::consts::ARCH),
        Hardware::Gpu(cuda, ordinal) => {
            let digits = format!("{:032x}", u128::from_be_bytes(cuda.uuid(ordinal)?));
            let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]);
            format!("GPU-{}", groups.join("-"))
        }
    };
    Ok(CString::new(text).unwrap_or_default())
}

/// The identifier of each device in order, and last the host's. No context is opened for this.
fn uids() -> impl Iterator<Item = &'static CStr> {
    static UIDS: OnceLock<Vec<CString>> = OnceLock::new();
    let ask = || {
        let uids = RUNTIME.hardware().enumerate().map(|(number, hardware)| uid(number, hardware));
        Context::default().require(uids.collect())
    };
    // A library that is loaded later may bring the first devices.
    let devices = (omp_get_num_devices() > 0).then(|| UIDS.get_or_init(ask));
    devices.into_iter().flatten().map(CString::as_c_str).chain([HOST_UID])
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_uid_from_device(number: i32) -> *const c_char {
    let uid = match number {
        INITIAL_DEVICE => Some(HOST_UID),
        _ => usize::try_from(number).ok().and_then(|number| uids().nth(number)),
    };
    uid.map_or(ptr::null(), CStr::as_ptr)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_get_device_from_uid(uid: *const c_char) -> i32 {
    // SAFETY: OpenMP has the program pass a C string.
    let wanted = (!uid.is_null()).then(|| unsafe { CStr::from_ptr(uid) });
    let number = wanted.and_then(|wanted| uids().position(|uid| uid == wanted));
    number.map_or(INVALID_DEVICE, |number| number as i32)
}

/// Returns whether it printed. Programs declare the number as 32 or as 64 bits.
#[unsafe(no_mangle)]
extern "C" fn __tgt_print_device_info(number: i32) -> i32 {
    let printed = device(number)
        .and_then(|open| open.map(|open| device_info::print(open.device())).transpose());
    Context::default().check(printed).flatten().is_some().into()
}

/// The most `groupprivate` memory that a team can have, which is none but on a GPU.
#[unsafe(no_mangle)]
extern "C" fn omp_get_gprivate_limit(number: i32, _access_group: i32) -> usize {
    let limit =
        device(number).map(|open| open.map(|open| open.device().properties().max_shared_bytes));
    Context::default().check(limit).flatten().unwrap_or(0) as usize
}

/// Gives idle memory back. A hard pause may discard mappings too, but need not, and does not.
#[unsafe(no_mangle)]
extern "C" fn tgt_pause_resource(_kind: i32, number: i32) -> i32 {
    let is_all = number == ALL_DEVICES;
    if !is_all && !(0..omp_get_num_devices()).contains(&number) {
        return FAILURE;
    }
    let devices = RUNTIME.open_devices().map(|open| open.device());
    let trimmed = devices
        .filter(|device| is_all || device.number() == number as usize)
        .try_for_each(|device| Context::on(device.number()).check(device.trim()));
    trimmed.map_or(FAILURE, |()| SUCCESS)
}
