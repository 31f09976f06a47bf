//! Which of the driver's calls carry a construct's data.

use oxload_tests::{Compiler, DriverLog, Place, Program, Run, Setup, Suite};

use crate::warm::on_steady_clock;

const ROUNDS: usize = 20;

pub fn add(suite: &mut Suite) {
    let mut add = |name: &str, check: fn(Setup)| {
        suite.add(&format!("routes::{name}"), &[Place::Fake], Compiler::ALL, check);
    };
    add("a_short_wait_is_signalled", a_short_wait_is_signalled);
    add("a_busy_kernel_goes_through_a_graph", a_busy_kernel_goes_through_a_graph);
    add("a_small_region_is_one_graph", a_small_region_is_one_graph);
    add("a_graph_gives_way_to_plain_launches", a_graph_gives_way_to_plain_launches);
    add("large_copies_keep_their_threads", large_copies_keep_their_threads);
    add("a_column_is_one_copy", a_column_is_one_copy);
    add("only_exposed_memory_waits_for_others", only_exposed_memory_waits_for_others);
    suite.add("routes::fortran_is_signalled", &[Place::Fake], &[Compiler::Clang22], |setup| {
        let outcome = Program::new("tests/fixtures/fortran_loop.f90").build(setup).run();
        assert!(outcome.assert_success().driver.count("cuStreamWriteValue32_v2") > 0, "{outcome}");
    });
}

fn only_exposed_memory_waits_for_others(setup: Setup) {
    let run = Program::new("tests/fixtures/other_cuda_user.c").library("-DLIB").build(setup);
    let waits = |run: Run| run.run().assert_ok().driver.count("cuCtxSynchronize");
    let library = format!("{}.so", run.executable().display());
    assert_eq!(waits(run.clone().args([library])) - waits(run), 2);
}

/// How many calls whose names start with `prefix` a warm construct of this `kind` makes.
fn calls_per_round(run: &Run, kind: &str, prefix: &str) -> usize {
    let count = |log: &DriverLog| log.calls().filter(|call| call.starts_with(prefix)).count();
    let [cold, warm] = [ROUNDS, 2 * ROUNDS].map(|rounds| {
        count(&run.clone().args([kind, &rounds.to_string()]).run().assert_ok().driver)
    });
    assert_eq!((warm - cold) % ROUNDS, 0, "every round makes the same calls");
    (warm - cold) / ROUNDS
}

fn a_short_wait_is_signalled(setup: Setup) {
    let run = on_steady_clock(setup);
    for kind in ["pinned", "update"] {
        assert_eq!(calls_per_round(&run, kind, "cuStreamWriteValue32"), 1, "{kind}");
    }
    let plain = run.env("OXLOAD_GRAPHS", "no");
    assert_eq!(calls_per_round(&plain, "empty", "cuStreamWriteValue32"), 1);
    let unsynchronised = plain.clone().env("FAKE_CUDA_CONCURRENT_MANAGED_ACCESS", "0");
    assert_eq!(calls_per_round(&unsynchronised, "empty", "cuStreamWriteValue32"), 0);
    let refused = plain.env("FAKE_CUDA_FAIL", "cuStreamWriteValue32_v2:1=801");
    assert_eq!(calls_per_round(&refused, "empty", "cuStreamWriteValue32"), 0);
}

fn a_busy_kernel_goes_through_a_graph(setup: Setup) {
    let through_graph =
        |run: Run| run.args(["scalar", "100"]).run().assert_ok().driver.count("cuGraphLaunch");
    let profiled = on_steady_clock(setup).env("CUDA_INJECTION64_PATH", "/opt/profiler.so");
    assert_eq!(through_graph(on_steady_clock(setup)), 92);
    assert_eq!(through_graph(on_steady_clock(setup).env("OXLOAD_GRAPHS", "no")), 0);
    assert_eq!(through_graph(profiled.clone()), 0);
    assert_eq!(through_graph(profiled.env("OXLOAD_GRAPHS", "yes")), 92);
}

fn a_small_region_is_one_graph(setup: Setup) {
    let run = on_steady_clock(setup).env("FAKE_CUDA_NOT_READY", "0");
    for kind in ["empty", "small"] {
        let count = |prefix| calls_per_round(&run, kind, prefix);
        assert_eq!(count("cuGraphLaunch"), 1, "{kind}");
        assert_eq!(count("cu") - count("cuCtxGetCurrent") - count("cuStreamQuery"), 1, "{kind}");
    }
}

fn a_graph_gives_way_to_plain_launches(setup: Setup) {
    for call in [
        "cuGraphCreate",
        "cuGraphAddKernelNode_v2",
        "cuGraphInstantiateWithFlags",
        "cuGraphExecKernelNodeSetParams_v2",
        "cuGraphLaunch",
    ] {
        let run = on_steady_clock(setup).env("FAKE_CUDA_FAIL", format!("{call}:1+=2"));
        let outcome = run.args(["scalar", "600"]).run();
        let driver = &outcome.assert_ok().assert_quiet().driver;
        assert_eq!([driver.launches().count(), driver.count("cuGraphCreate")], [601, 1], "{call}");
        assert!(driver.count("cuLaunchKernel") < 601 + 20, "copies go back to the driver: {call}");
    }
}

fn large_copies_keep_their_threads(setup: Setup) {
    let run = Program::new("tests/fixtures/large_copy.c").build(setup);
    let uploads = |run: Run| run.run().assert_ok().driver.count("cuMemcpyHtoDAsync_v2");
    let usual = uploads(run.clone().args(["plain"]));
    assert_eq!(uploads(run.clone().args(["protected"])), usual);
    assert_eq!(uploads(run.clone().args(["team"]).env("OMP_PROC_BIND", "true")), usual);
    assert_eq!(uploads(run.args(["queues"]).env("FAKE_CUDA_KERNEL_MS", "300")), usual);
}

fn a_column_is_one_copy(setup: Setup) {
    for kind in ["column", "face"] {
        assert_eq!(calls_per_round(&on_steady_clock(setup), kind, "cuMemcpy"), 2, "one each way");
        assert_eq!(calls_per_round(&on_steady_clock(setup), kind, "cuMemcpy2D"), 2);
    }
}
