//! Random sequences of constructs give the same results under oxload as under the compiler's own
//! libomptarget. With `OXLOAD_TEST_LONG` set, as by `make soak`, each compiler runs 100,000.

use std::collections::HashSet;
use std::env;
use std::process::Command;
use std::time::Instant;

use oxload_tests::{Compiler, Place, Program, Run, Setup, Suite, toolchain};

/// The sequences of one process, which stay well within its time limit.
const BATCH: usize = 2_000;

pub fn add(suite: &mut Suite) {
    suite
        .add("differential::sequences", &[Place::Host], Compiler::ALL, |setup| compare(setup, "0"));
    // The fake driver holds work back, so that a deferred write or a kernel that runs ahead is late.
    for (name, ahead) in [("deferring", "0"), ("running_ahead", "1")] {
        let test = move |setup| compare(setup, ahead);
        suite.add(&format!("differential::{name}"), &[Place::Fake], &[Compiler::Clang22], test);
    }
}

fn compare(setup: Setup, runs_ahead: &str) {
    let program = Program::new("tests/fixtures/differential/sequences.c");
    let build =
        |place| program.clone().flags("-O0 -fopenmp-version=51").build(Setup { place, ..setup });
    let run = [build(Place::Host), build(setup.place).env("OXLOAD_ASYNC", runs_ahead)];
    let (start, is_long) = (Instant::now(), env::var_os("OXLOAD_TEST_LONG").is_some());
    let batch = if setup.place.is_fake() { BATCH / 4 } else { BATCH };
    let count = if is_long { 50 * batch } else { batch };
    for first in (0..count).step_by(batch) {
        let [llvm, oxload] = under_both(setup, &run, &[first, batch]);
        let agreed: HashSet<_> = llvm.lines().collect();
        let agreed: HashSet<usize> = (oxload.lines().filter(|line| agreed.contains(line)))
            .filter_map(|line| line.split_once(' ')?.0.parse().ok())
            .collect();
        let suspects: Vec<_> = (first..first + batch).filter(|it| !agreed.contains(it)).collect();
        // A crash also cuts short the other threads, whose sequences are right when run alone.
        suspects.iter().take(100).for_each(|&seed| replay(setup, &run, seed));
        assert!(
            suspects.is_empty(),
            "seeds {:?} differ only when run with the rest of `{first} {batch}`\n\
             LLVM ended:\n{}\noxload ended:\n{}",
            &suspects[..suspects.len().min(10)],
            last_lines(&llvm),
            last_lines(&oxload),
        );
    }
    if is_long {
        println!("{count} sequences in {:.0?}", start.elapsed());
    }
}

/// Fails with the steps of one sequence, up to the first line on which the runtimes differ.
fn replay(setup: Setup, run: &[Run; 2], seed: usize) {
    let [llvm, oxload] = under_both(setup, run, &[seed]);
    let same = llvm.lines().zip(oxload.lines()).take_while(|(left, right)| left == right).count();
    let steps = llvm.lines().take(same).collect::<Vec<_>>().join("\n");
    let next = |text: &str| text.lines().skip(same).take(4).collect::<Vec<_>>().join("\n");
    assert!(
        llvm == oxload,
        "{steps}\n\nseed {seed} differs here\nLLVM:\n{}\noxload:\n{}",
        next(&llvm),
        next(&oxload)
    );
}

/// What the program prints under LLVM's runtime on the host device and under oxload, and how it ends.
fn under_both(setup: Setup, [reference, run]: &[Run; 2], numbers: &[usize]) -> [String; 2] {
    let arguments = || numbers.iter().map(usize::to_string);
    let llvm = Command::new("timeout")
        .arg("120")
        .arg(reference.executable())
        .arg("llvm")
        .args(arguments())
        .env_clear()
        .envs(env::var_os("PATH").map(|path| ("PATH", path)))
        .env("LD_LIBRARY_PATH", toolchain().join(format!("llvm-{}", setup.compiler)))
        .env("OMP_TARGET_OFFLOAD", "mandatory")
        .env("KMP_WARNINGS", "off")
        // With more threads, LLVM 16 hangs and 19 aborts in one batch of every few dozen. No
        // sequence's result depends on them.
        .env("OMP_THREAD_LIMIT", "1")
        .env("LIBOMP_USE_HIDDEN_HELPER_TASK", "0")
        .output()
        .expect("the program starts");
    let [stdout, stderr] = [&llvm.stdout, &llvm.stderr].map(|it| String::from_utf8_lossy(it));
    let oxload = run.clone().args(["oxload"]).args(arguments()).run();
    [
        format!("{stdout}{stderr}{}", llvm.status),
        format!("{}{}{}", oxload.stdout, oxload.stderr, oxload.status),
    ]
}

fn last_lines(text: &str) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(10)..].join("\n")
}
