//! Older drivers and other GPUs.

use std::ptr::null_mut;

use oxload_cuda_sys::CUdevice_attribute as Attribute;

use crate::support::*;

macro_rules! define_absent {
    (required: $required:tt, optional: [$($function:ident),*]) => {
        /// The runtime's optional functions that `dlsym` does not find.
        fn absent() -> Vec<&'static str> {
            let all = [$((stringify!($function), DRIVER.$function.is_none())),*];
            all.into_iter().filter_map(|(name, is_absent)| is_absent.then_some(name)).collect()
        }
    };
}
oxload_cuda_sys::with_driver_functions!(define_absent);

fn is_driver(version: &str, lacks: &[&str], last_attribute: u32, knows_mps: bool) {
    isolated(&[("FAKE_CUDA_VERSION", version)], || {
        assert_eq!(absent(), lacks);
        enter(0);
        let knows = |attribute| code!(cuDeviceGetAttribute(&mut 0, attribute, 0)) == 0;
        assert!(knows(Attribute(last_attribute)) && !knows(Attribute(last_attribute + 1)));
        assert_eq!(knows(Attribute::CU_DEVICE_ATTRIBUTE_MPS_ENABLED), knows_mps);
    });
}

#[test]
fn driver_470() {
    let lacks = [
        "cuCoredumpSetAttributeGlobal",
        "cuFuncGetParamInfo",
        "cuGraphAddKernelNode_v2",
        "cuGraphExecKernelNodeSetParams_v2",
        "cuStreamWriteValue32_v2",
    ];
    is_driver("11040", &lacks, 119, false);
}

#[test]
fn driver_525() {
    is_driver("12000", &["cuCoredumpSetAttributeGlobal", "cuFuncGetParamInfo"], 129, false);
}

#[test]
fn driver_535() {
    is_driver("12020", &["cuFuncGetParamInfo"], 134, false);
}

#[test]
fn driver_550() {
    is_driver("12040", &[], 134, true);
}

#[test]
fn newer_ptx_is_refused() {
    isolated(&[("FAKE_CUDA_VERSION", "11040"), ("FAKE_CUDA_SM", "70")], || {
        enter(0);
        let texts = [c".version 7.4\n.target sm_70", c".version 7.5\n.target sm_70"];
        let codes = texts.map(|ptx| code!(cuModuleLoadData(&mut null_mut(), ptx.as_ptr().cast())));
        assert_eq!(codes, [0, 222]);
    });
}

#[test]
fn occupancy_follows_the_architecture() {
    isolated(&[("FAKE_CUDA_DEVICES", "3"), ("FAKE_CUDA_SM", "70,75,120")], || {
        let blocks = [0, 1, 2].map(|device| {
            enter(device);
            get!(cuOccupancyMaxActiveBlocksPerMultiprocessor(load(PTX, c"store"), 128, 0))
        });
        assert_eq!(blocks, [16, 8, 12]);
    });
}
