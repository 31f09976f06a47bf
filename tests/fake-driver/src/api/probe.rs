//! What a test program can ask the fake in mid-run, through `dlsym`.

use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering::Relaxed;

use crate::builtin::COPY_MANY;
use crate::machine::{Handle, machine};
use crate::memory::Kind;
use crate::record::{LAUNCHES, calls};
use crate::twin::running_shape;

/// The calls of `function` so far, or of all functions if it is null.
#[unsafe(no_mangle)]
unsafe extern "C" fn fake_cuda_calls(function: *const c_char) -> u64 {
    if function.is_null() {
        return calls().total;
    }
    // SAFETY: the caller passes a C string.
    let function = unsafe { CStr::from_ptr(function) }.to_string_lossy();
    calls().by_function.get(&*function).copied().unwrap_or(0)
}

/// The launches of the program's own kernels so far.
#[unsafe(no_mangle)]
extern "C" fn fake_cuda_launches() -> u64 {
    LAUNCHES.load(Relaxed)
}

/// How much of `what` is alive, on all devices together.
#[unsafe(no_mangle)]
unsafe extern "C" fn fake_cuda_live(what: *const c_char) -> u64 {
    let machine = machine();
    let regions = |kinds: &'static [Kind]| {
        machine.memory.regions().filter(|it| kinds.contains(&it.kind)).map(|it| it.bytes)
    };
    const DEVICE: &[Kind] = &[Kind::Device, Kind::Managed];
    const PINNED: &[Kind] = &[Kind::Pinned, Kind::Registered];
    // SAFETY: the caller passes a C string.
    let count = match &*unsafe { CStr::from_ptr(what) }.to_string_lossy() {
        "allocations" => regions(DEVICE).count(),
        "bytes" => regions(DEVICE).sum(),
        "pinned_allocations" => regions(PINNED).count(),
        "pinned_bytes" => regions(PINNED).sum(),
        "modules" => {
            machine.modules.values().filter(|it| !it.kernels.contains_key(COPY_MANY)).count()
        }
        "streams" => {
            machine.streams.range(Handle(Handle::FIRST)..).filter(|(_, it)| !it.destroyed).count()
        }
        "graphs" => machine.graphs.len().max(machine.executables.len()),
        "events" => machine.events.len(),
        other => panic!("fake_cuda_live does not count {other:?}"),
    };
    count as u64
}

/// Tells a hand-written twin its launch: the grid, the block and the dynamic shared bytes.
#[unsafe(no_mangle)]
extern "C" fn fake_cuda_shape(shape: &mut [u32; 7]) {
    let running = running_shape().expect("only a kernel asks for its shape");
    shape[..3].copy_from_slice(&running.grid);
    shape[3..6].copy_from_slice(&running.block);
    shape[6] = running.dynamic_shared_bytes;
}
