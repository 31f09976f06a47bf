//! `kernel<<<grid, block>>>(...)` in a program that was built with `-foffload-via-llvm`.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;

use oxload_core::Error;
use oxload_core::driver::{Geometry, Stream};
use oxload_core::mapping::Construct;
use oxload_diagnostics::report::Context;

use super::{FAILURE, SUCCESS, constructs};

/// `dim3`. Clang's header leaves unused dimensions at 0.
#[derive(Clone, Copy)]
#[repr(C)]
struct Dimensions([u32; 3]);

/// The values of a kernel's parameters, as the fields of one struct.
#[repr(C)]
struct Parameters {
    bytes: usize,
    values: *const c_void,
}

thread_local! {
    /// The launch configuration in `<<<...>>>`, which the call site pushes and the kernel's stub
    /// pops.
    static CONFIGURATION: Cell<(Dimensions, Dimensions, usize, *mut c_void)> =
        const { Cell::new((Dimensions([0; 3]), Dimensions([0; 3]), 0, ptr::null_mut())) };
}

#[unsafe(no_mangle)]
extern "C" fn __llvmPushCallConfiguration(
    grid: Dimensions,
    block: Dimensions,
    shared_bytes: usize,
    stream: *mut c_void,
) -> i32 {
    CONFIGURATION.set((grid, block, shared_bytes, stream));
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn __llvmPopCallConfiguration(
    grid: &mut Dimensions,
    block: &mut Dimensions,
    shared_bytes: &mut usize,
    stream: &mut *mut c_void,
) -> i32 {
    (*grid, *block, *shared_bytes, *stream) = CONFIGURATION.get();
    SUCCESS
}

/// Runs a kernel on device 0, after the work in `stream`, and waits for it.
#[unsafe(no_mangle)]
unsafe extern "C" fn llvmLaunchKernel(
    kernel_id: usize,
    grid: Dimensions,
    block: Dimensions,
    parameters: &Parameters,
    shared_bytes: usize,
    stream: *mut c_void,
) -> i32 {
    let Some((accelerator, context)) = constructs::select(None, 0) else { return FAILURE };
    let kernel = context.require(accelerator.kernel(kernel_id));
    let (name, construct) = (kernel.kernel().name().into(), Some(Construct::Target));
    let context = Context { kernel: name, construct, ..context };
    let [blocks, threads] = [grid, block].map(|sizes| sizes.0.map(|size| size.max(1)));
    let shared_bytes = shared_bytes.try_into().map_err(|_| Error::SharedMemory(shared_bytes));
    let geometry = Geometry { blocks, threads, shared_bytes: context.require(shared_bytes) };
    let region = context.require(accelerator.environment().begin(Construct::Target, context.site));

    // SAFETY: the stream is null or a live one of the program's, and the compiler packed the values.
    context.require(unsafe {
        let after = (!stream.is_null()).then(|| Stream::from_raw(stream));
        kernel.run_packed(region, &geometry, after, (parameters.values, parameters.bytes))
    });
    SUCCESS
}
