//! Kernels run as their twins.

use std::ffi::{CStr, CString};
use std::process::Command;

use crate::support::*;

/// Runs `body` on a device whose twin is `twin.c`, built under the name `test`.
fn with_twin(test: &str, body: impl FnOnce()) {
    let twin = format!("{}/twin-{test}.so", env!("CARGO_TARGET_TMPDIR"));
    isolated(&[("FAKE_CUDA_TWIN", &twin)], || {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/driver/twin.c");
        let built = Command::new("cc").args(["-shared", "-fPIC", source, "-o", &twin]).status();
        assert!(built.unwrap().success());
        enter(0);
        body();
    });
}

/// A launch of the kernel `name`, from a new module.
fn kernel(name: &CStr, parameters: usize) -> Launch {
    let parameters = vec![".param .u64 p"; parameters].join(", ");
    let entry = name.to_str().unwrap();
    let text = format!(".version 7.0 .target sm_50 .entry {entry}({parameters}) {{}}");
    Launch::of(load(&CString::new(text).unwrap(), name))
}

#[test]
fn arguments_arrive_in_both_forms() {
    with_twin("arguments", || {
        let (launch, first, second) = (kernel(c"digits", 9), pinned(0), pinned(0));
        assert_eq!(launch.run(&[first, 1, 2, 3, 4, 5, 6, 7, 8]), 0);
        assert_eq!(launch.run_packed(&[second, 8, 7, 6, 5, 4, 3, 2, 1], 72), 0);
        call!(cuStreamSynchronize(launch.stream));
        assert_eq!([peek(first), peek(second)], [87_654_321, 12_345_678]);
    });
}

#[test]
fn each_module_has_its_own_globals() {
    with_twin("globals", || {
        let (one, other, result) = (kernel(c"count", 1), kernel(c"count", 1), pinned(0));
        let counts = [one, one, other].map(|launch| {
            assert_eq!(launch.run(&[result]), 0);
            call!(cuCtxSynchronize());
            peek(result)
        });
        assert_eq!(counts, [11, 12, 11]);
    });
}

#[test]
fn a_wild_store_is_an_illegal_access() {
    with_twin("store", || {
        assert_eq!([kernel(c"count", 1).run(&[16]), code!(cuCtxSynchronize())], [0, 700]);
    });
}

#[test]
fn a_trap_is_a_launch_failure() {
    with_twin("trap", || {
        assert_eq!([kernel(c"trap", 0).run(&[]), code!(cuCtxSynchronize())], [0, 719]);
    });
}

#[test]
fn two_waiters_run_their_kernels_at_once() {
    with_twin("meet", || {
        let arrived = pinned(0);
        let meet = move || {
            enter(0);
            let launch = kernel(c"meet", 1);
            [launch.run(&[arrived]), code!(cuStreamSynchronize(launch.stream))]
        };
        let other = std::thread::spawn(meet);
        assert_eq!([meet(), other.join().unwrap()], [[0, 0]; 2]);
    });
}
