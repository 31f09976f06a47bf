//! Keeps LLVM's `libomptarget` from losing a mapper's pointers.
//!
//! It remembers the value that it last attached to a pointer, and does not write that value again,
//! even after a mapper's copy has overwritten it. So a pointee must not get its old address.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::{Mutex, PoisonError};

use oxload_core::Result;
use oxload_core::base::loaded::LoadedFile;
use oxload_core::device::Allocations;
use oxload_core::driver::MemoryKind;
use oxload_process::loaded::PerLoad;

static HAS_MAPPERS: PerLoad = PerLoad::new(|| {
    let is_for_mappers = |name: &CStr| name == c"__tgt_push_mapper_component";
    LoadedFile::find_map(|file| file.symbols()?.imports().any(is_for_mappers).then_some(()))
        .is_some()
});

/// The last device address for each device and host address. It grows as LLVM's own record does.
static LAST: Mutex<BTreeMap<(i32, usize), usize>> = Mutex::new(BTreeMap::new());

/// Allocates device memory for the mapping of `host`, which is 0 if it is for none.
pub(super) fn allocate(
    allocations: &Allocations<'_>,
    device: i32,
    host: usize,
    bytes: usize,
) -> Result<usize> {
    let mut address = allocations.allocate(MemoryKind::Device, bytes)?;
    if host == 0 || !HAS_MAPPERS.get() {
        return Ok(address);
    }
    let note = |address| {
        LAST.lock().unwrap_or_else(PoisonError::into_inner).insert((device, host), address)
    };
    if note(address) == Some(address)
        && let Ok(other) = allocations.allocate(MemoryKind::Device, bytes)
    {
        // SAFETY: the address has not been returned to LLVM, so no work uses it.
        unsafe { allocations.free(address) }?;
        address = other;
        note(address);
    }
    Ok(address)
}
