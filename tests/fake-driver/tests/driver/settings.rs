//! The settings that give the fake other devices, less memory and failures.

use std::ffi::CString;
use std::ptr::{null, null_mut};

use oxload_cuda_sys::{CUcoredumpSettings, CUdevice_attribute, CUresult};

use crate::support::*;

#[test]
fn memory_runs_out_in_granules() {
    isolated(&[("FAKE_CUDA_MEMORY", "5M"), ("FAKE_CUDA_PINNED", "0")], || {
        enter(0);
        let block = allocate((2 << 20) + 1);
        assert_eq!(code!(cuMemAlloc_v2(&mut 0, (1 << 20) + 1)), 2);
        call!(cuMemFree_v2(block));
        allocate(4 << 20);
        assert_eq!(code!(cuMemHostAlloc(&mut null_mut(), 1, 0)), 2);
    });
}

#[test]
fn chosen_calls_fail() {
    isolated(&[("FAKE_CUDA_FAIL", "4,cuMemAlloc_v2:3+=12345")], || {
        enter(0);
        assert_eq!([(); 4].map(|()| code!(cuMemAlloc_v2(&mut 0, 8))), [999, 0, 12345, 12345]);
        assert_eq!(code!(cuGetErrorString(CUresult(12345), &mut null())), 1);
    });
}

#[test]
fn the_log_has_calls_launches_and_failures() {
    let log = concat!(env!("CARGO_TARGET_TMPDIR"), "/fake-driver.log");
    isolated(&[("FAKE_CUDA_LOG", log), ("FAKE_CUDA_FAIL", "cuCtxSynchronize:1=46")], || {
        enter(0);
        let launch = Launch { blocks: 3, threads: 64, ..Launch::of(load(PTX, c"store")) };
        std::fs::write(log, "").unwrap();
        assert_eq!([launch.run(&[0, 0]), code!(cuCtxSynchronize())], [0, 46]);
        assert_eq!(
            std::fs::read_to_string(log).unwrap(),
            "call cuLaunchKernel\nlaunch store 3,1,1 64,1,1\n\
             call cuCtxSynchronize\ninjected cuCtxSynchronize 46\n"
        );
    });
}

#[test]
fn hiding_every_device_fails_the_start() {
    isolated(&[("CUDA_VISIBLE_DEVICES", "")], || assert_eq!(code!(cuInit(0)), 100));
}

#[test]
fn devices_differ_and_keep_their_own_modules() {
    let settings = [
        ("FAKE_CUDA_DEVICES", "3"),
        ("FAKE_CUDA_SM", "90,80,61"),
        ("CUDA_VISIBLE_DEVICES", "1,2,7,0"),
    ];
    isolated(&settings, || {
        let first = enter(0);
        let major = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
        assert_eq!([get!(cuDeviceGetCount()), get!(cuDeviceGetAttribute(major, 0))], [2, 8]);
        let kernel = load(PTX, c"store");

        enter(1);
        assert_eq!(code!(cuModuleLoadData(&mut null_mut(), PTX.as_ptr().cast())), 218);
        assert_eq!(Launch::of(kernel).run(&[0, 0]), 400);
        assert_eq!([(); 2].map(|()| code!(cuCtxEnablePeerAccess(first, 0))), [0, 704]);
    });
}

#[test]
fn an_armed_dump_delays_an_illegal_access() {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    isolated(&[("FAKE_CUDA_DUMP", source), ("FAKE_CUDA_FAULT_KERNEL", "store")], || {
        let dump = concat!(env!("CARGO_TARGET_TMPDIR"), "/fake-driver.dump");
        std::fs::write(dump, "").unwrap();
        call!(cuInit(0));
        for (setting, value) in [
            (CUcoredumpSettings::CU_COREDUMP_ENABLE_ON_EXCEPTION, &mut [1][..]),
            (
                CUcoredumpSettings::CU_COREDUMP_FILE,
                &mut CString::new(dump).unwrap().into_bytes_with_nul(),
            ),
        ] {
            let set = DRIVER.cuCoredumpSetAttributeGlobal.unwrap();
            assert_eq!(unsafe { set(setting, value.as_mut_ptr().cast(), &mut value.len()) }.0, 0);
        }
        enter(0);
        let launch = Launch::of(load(PTX, c"store"));
        let wait = || (code!(cuStreamSynchronize(launch.stream)), std::fs::read(dump).unwrap());
        assert_eq!(launch.run(&[0, 0]), 0);
        assert_eq!(wait(), (0, vec![]));
        call!(cuMemsetD8Async(allocate(1), 0, 1, launch.stream));
        assert_eq!(wait(), (0, std::fs::read(source).unwrap()));
        assert_eq!(wait().0, 700);
    });
}
