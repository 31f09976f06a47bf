//! Broken rules and their codes. These tests hold for the real driver too.

use std::ptr::null_mut;

use oxload_cuda_sys::{CUfunction_attribute as Attribute, CUpointer_attribute};

use crate::support::*;

/// Checks every call before it fails, so that one run on a GPU shows all differences.
macro_rules! expect_codes {
    ($($actual:expr => $expected:literal,)*) => {
        let outcomes = [$((stringify!($actual), $actual, $expected)),*];
        let wrong: Vec<_> = outcomes.iter().filter(|outcome| outcome.1 != outcome.2).collect();
        assert!(wrong.is_empty(), "(call, actual, expected): {wrong:#?}");
    };
}

#[test]
fn calls_need_a_started_driver_and_a_context() {
    isolated(&[], || {
        expect_codes! {
            code!(cuDeviceGetCount(&mut 0)) => 3,
            code!(cuDriverGetVersion(&mut 0)) => 0,
            code!(cuInit(0)) => 0,
            code!(cuDeviceGet(&mut 0, 99)) => 101,
            code!(cuMemAlloc_v2(&mut 0, 8)) => 201,
            code!(cuMemHostAlloc(&mut null_mut(), 8, 0)) => 201,
            code!(cuStreamCreate(&mut null_mut(), 1)) => 201,
            code!(cuModuleLoadData(&mut null_mut(), PTX.as_ptr().cast())) => 201,
            code!(cuCtxPopCurrent_v2(&mut null_mut())) => 201,
        }
    });
}

#[test]
fn waiting_needs_no_context() {
    isolated(&[], || {
        enter(0);
        let stream = new_stream();
        let event = record(stream);
        call!(cuCtxSetCurrent(null_mut()));
        expect_codes! {
            code!(cuStreamSynchronize(stream)) => 0,
            code!(cuStreamQuery(stream)) => 0,
            code!(cuEventQuery(event)) => 0,
            code!(cuEventRecord(event, stream)) => 0,
            code!(cuStreamWaitEvent(stream, event, 0)) => 0,
            code!(cuEventSynchronize(event)) => 0,
            code!(cuCtxSynchronize()) => 201,
        }
    });
}

#[test]
fn copies_and_frees_stay_inside_one_allocation() {
    isolated(&[], || {
        enter(0);
        let (stream, block) = (new_stream(), allocate(4096));
        let mut buffer = vec![0_u8; 8192];
        let host = buffer.as_mut_ptr().cast();
        expect_codes! {
            code!(cuMemcpyHtoDAsync_v2(block, host, 4096, stream)) => 0,
            code!(cuMemcpyHtoDAsync_v2(block + 1, host, 4096, stream)) => 1,
            code!(cuMemcpyDtoHAsync_v2(host, block, 4097, stream)) => 1,
            code!(cuMemcpyDtoDAsync_v2(block, host as u64, 8, stream)) => 1,
            code!(cuMemsetD8Async(block, 0, 4097, stream)) => 1,
            code!(cuMemHostUnregister(host)) => 713,
            code!(cuMemHostRegister_v2(host, 4096, 0)) => 0,
            code!(cuMemHostRegister_v2(host, 4096, 0)) => 712,
            code!(cuMemcpyHtoDAsync_v2(allocate(8192), host, 8192, stream)) => 1,
            code!(cuMemHostUnregister(host)) => 0,
            code!(cuMemAlloc_v2(&mut 0, 0)) => 1,
            code!(cuMemAlloc_v2(&mut 0, 1 << 42)) => 2,
            code!(cuMemFree_v2(block + 512)) => 1,
            code!(cuMemFree_v2(block)) => 0,
            code!(cuMemFree_v2(block)) => 1,
        }
    });
}

#[test]
fn pointers_tell_their_kind() {
    isolated(&[], || {
        enter(0);
        let memory_type = |address| {
            let mut kind = u32::MAX;
            let mut attribute = CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
            call!(cuPointerGetAttributes(1, &mut attribute, &mut (&raw mut kind).cast(), address));
            kind
        };
        assert_eq!([PTX.as_ptr() as u64, pinned(0), allocate(8) + 4].map(memory_type), [0, 1, 2]);
    });
}

#[test]
fn launches_fit_the_kernel() {
    isolated(&[("FAKE_CUDA_TWIN", "none")], || {
        enter(0);
        let launch = Launch::of(load(PTX, c"store"));
        let arguments = [allocate(4), 7, 0];
        let large = Launch { shared: (48 << 10) + 1, ..launch };
        let limit = Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        expect_codes! {
            Launch { threads: 128, ..launch }.run(&arguments) => 0,
            Launch { threads: 129, ..launch }.run(&arguments) => 1,
            Launch { blocks: 0, ..launch }.run(&arguments) => 1,
            Launch { blocks: 1 << 31, ..launch }.run(&arguments) => 1,
            large.run(&arguments) => 1,
            code!(cuFuncSetAttribute(launch.kernel, limit, 1 << 20)) => 1,
            code!(cuFuncSetAttribute(launch.kernel, limit, 64 << 10)) => 0,
            large.run(&arguments) => 0,
            launch.run_packed(&arguments, 12) => 0,
            launch.run_packed(&arguments, 24) => 701,
        }
    });
}

#[test]
fn a_fault_is_sticky() {
    isolated(&[("FAKE_CUDA_FAULT_KERNEL", "tor")], || {
        enter(0);
        let (launch, block) = (Launch::of(load(PTX, c"store")), allocate(8));
        let idle = new_stream();
        expect_codes! {
            launch.run(&[16, 7]) => 0,
            code!(cuStreamSynchronize(launch.stream)) => 700,
            code!(cuStreamQuery(idle)) => 700,
            code!(cuMemAlloc_v2(&mut 0, 8)) => 700,
            code!(cuMemFree_v2(block)) => 700,
            launch.run(&[block, 7]) => 700,
            code!(cuDeviceGetCount(&mut 0)) => 0,
        }
    });
}

#[test]
fn a_forked_child_cannot_use_the_driver() {
    isolated(&[], || {
        enter(0);
        let mut status = 0;
        match unsafe { libc::fork() } {
            0 => {
                let code = code!(cuMemAlloc_v2(&mut 0, 8));
                unsafe { libc::_exit(code as i32) }
            }
            child => unsafe { libc::waitpid(child, &mut status, 0) },
        };
        assert_eq!(libc::WEXITSTATUS(status), 3);
    });
}

#[test]
fn an_earlier_exit_handler_finds_the_driver_gone() {
    extern "C" fn after_the_driver() {
        assert_eq!(code!(cuMemAlloc_v2(&mut 0, 8)), 4);
    }
    isolated(&[], || {
        unsafe { libc::atexit(after_the_driver) };
        enter(0);
    });
}
