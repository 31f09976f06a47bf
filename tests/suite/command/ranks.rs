//! Several ranks under MPICH, and what `--gpu-per-rank` gives each.

use std::fs;

use oxload_tests::{Compiler, Place, Program, Run, Setup, Suite, root};

use super::{add_once, assert_has, ends_with, launcher, oxload};

pub fn add(suite: &mut Suite) {
    let mut add = |name, test: fn(Setup)| {
        suite.add(name, &[Place::Host, Place::Fake], &[Compiler::Clang19], test);
    };
    add("ranks::exchange_halos", exchange_halos);
    add("ranks::end_with_the_report_of_a_fault", end_with_the_report_of_a_fault);
    add_once(suite, "ranks::get_a_gpu_each", |_| get_a_gpu_each());
}

/// `source` on four ranks, each under `oxload WORDS`.
fn job(source: &str, setup: Setup, words: &[&str]) -> Run {
    let program = Program::new(source).flags("$(pkg-config --cflags mpich) -lmpich -lm");
    let mpirun = ["mpiexec.mpich", "-n", "4"].map(Into::into);
    let run = program.build(setup).through(mpirun.into_iter().chain(launcher(words)));
    run.env("OMP_NUM_THREADS", "1").env("FAKE_CUDA_DEVICES", "4")
}

fn exchange_halos(setup: Setup) {
    let own_gpu = setup.place.is_fake().then_some("--gpu-per-rank");
    let words: Vec<_> = ["profile", "--trace", "halo.json"].into_iter().chain(own_gpu).collect();
    let outcome = job("examples/halo/halo.c", setup, &words).run();
    assert_has(&outcome.assert_success().stdout, "on 4 ranks: 0 cells differ");
    for rank in 0..4 {
        outcome.assert_stderr_has(&format!("rank {rank} on "));
        let trace = fs::read(outcome.folder.path().join(format!("halo.{rank}.json"))).unwrap();
        let trace: serde_json::Value = serde_json::from_slice(&trace).unwrap();
        assert!(trace["traceEvents"].as_array().unwrap().len() > 300);
    }
}

fn end_with_the_report_of_a_fault(setup: Setup) {
    let outcome = job("tests/fixtures/rank_fault.c", setup, &["run"]).run();
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    outcome.assert_failure().assert_stderr_has("omp target in poke @ 6");
    outcome.assert_stderr_has(&format!("rank 2 on {}", host.trim_end()));
    assert!(!outcome.stdout.contains("FAIL"), "{outcome}");
}

fn get_a_gpu_each() {
    let given = |status, settings: &str| {
        let mut command = oxload(&["run", "--gpu-per-rank", "printenv", "CUDA_VISIBLE_DEVICES"]);
        command.env("LD_LIBRARY_PATH", root().join("build/fake-driver"));
        let settings = settings.split(';').filter_map(|setting| setting.split_once('='));
        ends_with(status, command.envs(settings))
    };
    for (settings, gpu) in [
        ("FAKE_CUDA_DEVICES=4;MPI_LOCALRANKID=3", "3\n"),
        ("CUDA_VISIBLE_DEVICES=6, 2,5;SLURM_LOCALID=1", "2\n"),
        (
            "CUDA_VISIBLE_DEVICES=GPU-ab,MIG-cd;SLURM_LOCALID=0;OMPI_COMM_WORLD_LOCAL_RANK=1",
            "MIG-cd\n",
        ),
    ] {
        assert_eq!(given(0, settings), (gpu.into(), String::new()), "{settings}");
    }

    let (gpu, warning) = given(0, "CUDA_VISIBLE_DEVICES=6,2,-1,5;SLURM_LOCALID=3");
    assert_eq!(gpu, "2\n");
    assert_has(&warning, "local rank 3 may share GPU 2");
    let (gpu, warning) = given(0, "CUDA_VISIBLE_DEVICES=;SLURM_LOCALID=0");
    assert_eq!(gpu, "\n");
    assert_has(&warning, "sees no GPU");
    assert_has(&given(125, "").1, "needs a launcher");
    assert_has(&given(125, "SLURM_LOCALID=first").1, "not a rank");
}
