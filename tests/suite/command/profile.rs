//! `oxload profile` and its trace.

use std::collections::BTreeMap;
use std::fs;

use oxload_tests::{Compiler, Outcome, Place, Program, Run, Setup, Suite};
use regex_lite::Regex;
use serde_json::{Value, json};

use super::{add_once, assert_has, ends_with, launcher, oxload};

const ARRAY_BYTES: u64 = 4096 * 8;

pub fn add(suite: &mut Suite) {
    suite.add("profile::counts", Place::DROP_IN, Compiler::ALL, counts);
    let mut add =
        |name, places, test: fn(Setup)| suite.add(name, places, &[Compiler::Clang19], test);
    add("profile::prints_a_table", Place::DROP_IN, prints_a_table);
    add("profile::shares_out_overlaps", Place::DROP_IN, shares_out_overlaps);
    add("profile::finds_waste", Place::DROP_IN, finds_waste);
    add("profile::advises_on_kernels", &[Place::Fake], advises_on_kernels);
    add("profile::traces", Place::DROP_IN, traces);
    add("profile::times_the_device", Place::DROP_IN, times_the_device);
    add("profile::times_work_that_runs_ahead", &[Place::Fake], times_work_that_runs_ahead);
    add("profile::leaves_batching_on", &[Place::Fake], leaves_batching_on);
    add("profile::outlives_a_failed_timer", &[Place::Fake], outlives_a_failed_timer);
    add_once(suite, "profile::fits_the_terminal", fits_the_terminal);
    add_once(suite, "profile::stays_small", stays_small);
    add_once(suite, "profile::survives_fork_and_kill", survives_fork_and_kill);
    add_once(suite, "profile::refuses_a_bad_file", |_| {
        let refusal =
            ends_with(125, &mut oxload(&["profile", "--trace", "/no/such/t.json", "true"]));
        assert_has(&refusal.1, "cannot write /no/such/t.json");
    });
}

fn profiled(setup: Setup, flags: &str, options: &[&str]) -> Run {
    let program = Program::new("tests/fixtures/profiled.c").flags(flags);
    program.build(setup).through(launcher(&[&["profile"], options].concat()))
}

fn read(outcome: &Outcome, file: &str) -> Value {
    serde_json::from_slice(&fs::read(outcome.folder.path().join(file)).unwrap()).unwrap()
}

/// The region that `summary` has for a function, or for a construct that is in none.
fn region<'a>(summary: &'a Value, name: &str) -> &'a Value {
    let mut regions = summary["regions"].as_array().unwrap().iter();
    let found = regions.find(|it| it["function"] == name || it["construct"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {summary:#}"))
}

fn spans(trace: &Value) -> impl Iterator<Item = &Value> {
    trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X")
}

fn counts(setup: Setup) {
    let outcome = profiled(setup, "", &["--json", "-o", "out"]).args(["1000", "nowait"]).run();
    let summary = read(outcome.assert_ok().assert_quiet(), "out");
    // A task could still need the GPU, so it is left open.
    assert_eq!(outcome.driver.count("cuDevicePrimaryCtxRelease_v2"), 0);
    for (name, line, calls, up, down) in [
        ("sweep", Some(14), 5, 5 * ARRAY_BYTES, 5 * ARRAY_BYTES),
        ("tick", Some(19), 1000, 0, 0),
        ("linger", Some(24), 100, 0, 0),
        ("enter data", None, 1, ARRAY_BYTES, 0),
        ("exit data", None, 1, 0, ARRAY_BYTES),
        ("omp_target_memcpy", None, 1, 1000, 0),
    ] {
        let region = region(&summary, name);
        let counted =
            ["line", "calls", "bytes_to_device", "bytes_from_device"].map(|key| &region[key]);
        assert_eq!(json!(counted), json!([line, calls, up, down]), "{region:#}");
        assert_eq!(region["kernel_seconds"].as_f64() > Some(0.0), line.is_some(), "{region:#}");
        assert_eq!(region["repeated"].as_array().unwrap().len(), usize::from(name == "sweep"));
    }
    assert!(region(&summary, "sweep")["transfer_seconds"].as_f64() > Some(0.0));

    let cost = |it: &Value| {
        it["kernel_seconds"].as_f64().unwrap() + it["transfer_seconds"].as_f64().unwrap()
    };
    assert!(summary["regions"].as_array().unwrap().iter().rev().map(cost).is_sorted());
}

fn prints_a_table(setup: Setup) {
    let outcome = profiled(setup, "-g", &[]).args(["3"]).run();
    for pattern in [
        r"^oxload profile: [\d.]+ ms\n  start-up +[\d.]+ ms +\d+%",
        r"\n +5 +[\d.]+ ms +[\d.]+ ms +\d+ x \d+ +(\d+%|-)  target in sweep @ 14\n",
        r" ms +160.0 KiB +[\d.]+ +160.0 KiB +[\d.]+  target in sweep @ 14\n",
        r" ms +32.0 KiB +[\d.]+ +- +-  enter data in main @ 45\n",
    ] {
        let pattern = Regex::new(pattern).unwrap();
        assert!(pattern.is_match(&outcome.assert_ok().stderr), "no {pattern}\n{outcome}");
    }
}

fn seconds(of: &Value, key: &str) -> f64 {
    of[format!("{key}_seconds")].as_f64().unwrap()
}

/// A hundred slow `nowait` kernels overlap, so their own times add up to more than the run's.
fn shares_out_overlaps(setup: Setup) {
    let run = profiled(setup, "", &["--json", "-o", "out"]).args(["50", "nowait"]);
    let summary = read(run.env("FAKE_CUDA_KERNEL_MS", "3").run().assert_ok(), "out");
    let (account, regions) = (&summary["account"], summary["regions"].as_array().unwrap());
    let assert_same = |a: f64, b: f64| assert!((a - b).abs() < 1e-5, "{a} is not {b}: {summary:#}");

    let parts = ["start_up", "kernel", "transfer", "waiting", "host", "shut_down"]
        .map(|it| seconds(account, it));
    assert!(parts[..5].iter().all(|&part| part > 0.0), "{account:#}");
    assert_same(parts.iter().sum(), seconds(account, "wall"));
    let total = |key| regions.iter().map(|it| seconds(&it["elapsed"], key)).sum();
    assert_same(total("kernel"), parts[1]);
    assert_same(total("wall"), parts[1..4].iter().sum());
    for times in regions.iter().flat_map(|it| [it, &it["elapsed"]]) {
        assert!(seconds(times, "kernel") <= seconds(times, "wall"), "{times:#}");
    }
}

fn advised(setup: Setup, options: &[&str]) -> Run {
    let program = Program::new("tests/fixtures/advised.cpp").flags("-gline-tables-only");
    program.build(setup).through(launcher(&[&["profile"], options].concat()))
}

fn finds_waste(setup: Setup) {
    let run = advised(setup, &["--json", "-o", "out"]).args(["data"]);
    let summary = read(run.run().assert_ok(), "out");
    let mut found = Vec::new();
    for region in summary["regions"].as_array().unwrap() {
        found.extend(region["waste"].as_array().unwrap().iter().map(|it| {
            let [function, kind, name] =
                [&region["function"], &it["kind"], &it["name"]].map(|it| it.as_str().unwrap());
            let function = function.trim_end_matches("()");
            let doubt = if it["proven"] == true { "" } else { " by samples" };
            format!("{function}: {kind} {name} x{}{doubt}", it["times"])
        }));
    }
    found.sort();
    let expected = [
        "loop_of_maps: mapped_again input x3",
        "loop_of_maps: mapped_again state x3",
        "loop_of_maps: round_trip state x3",
        "loop_of_maps: uploaded_again input x3",
        "needless_returns: downloaded_again result x2",
        "needless_returns: returned_unchanged constants x1",
        "never_used: unused_mapping forgotten x1",
        "never_used: unused_upload forgotten x1",
        "never_used: unused_upload overwritten x1",
        "twins: same_content right[:Huge] x1 by samples",
    ];
    assert_eq!(found, expected);
    let advice = summary["advice"].as_array().unwrap();
    assert!(advice.iter().rev().map(|it| it["seconds"].as_f64()).is_sorted());
    let trip = advice.iter().find(|it| it["kind"] == "round_trip").unwrap();
    assert_has(trip["text"].as_str().unwrap(), "uploaded again: state (192.0 KiB in all). Keep it");
}

fn advises_on_kernels(setup: Setup) {
    let run = advised(setup, &["--json", "-o", "out"]).args(["kernels"]);
    let summary = read(run.run().assert_ok(), "out");
    let describe = |it: &Value| {
        let region = it["region"].as_u64().map(|index| &summary["regions"][index as usize]);
        let function = region.map_or("all", |it| it["function"].as_str().unwrap());
        format!("{}: {}", function.trim_end_matches("()"), it["kind"].as_str().unwrap())
    };
    let mut found: Vec<_> = summary["advice"].as_array().unwrap().iter().map(describe).collect();
    found.sort();
    let expected = [
        "all: launch_bound",
        "cramped: spills",
        "crowded: too_many_teams",
        "generic: generic_mode",
        "sparse: too_few_teams",
        "stepping: tiny_copies",
    ];
    assert_eq!(found, expected);
    let launch = &region(&summary, "sparse()")["launch"];
    assert_eq!([&launch["teams"], &launch["threads"]], [33, 128]);
    assert_eq!(launch["occupancy"], 33.0 * 128.0 / (132.0 * 2048.0));

    // Only what would save much is printed, and this kernel takes most of the run.
    let slow = advised(setup, &[]).args(["sparse"]).env("FAKE_CUDA_KERNEL_MS", "200").run();
    slow.assert_ok().assert_stderr_has("What could save time:\n  1. About ");
    assert_eq!(slow.driver.count("cuDevicePrimaryCtxRelease_v2"), 1, "shut-down is accounted for");
    slow.assert_stderr_has("`num_teams` asks for 33 teams, which leave most of the GPU idle.");
}

fn fits_the_terminal(setup: Setup) {
    let run = |options| advised(setup, options).args(["names"]).env("COLUMNS", "100").run();
    let table = run(&[]);
    table.assert_ok().assert_stderr_has("  target in solver::Grid::relax @ ");
    assert!(table.stderr.lines().all(|line| line.len() <= 100), "{table}");
    let summary = read(run(&["--json", "-o", "out"]).assert_ok(), "out");
    assert!(summary["regions"][0]["function"].as_str().unwrap().len() > 200, "{summary:#}");
}

fn traces(setup: Setup) {
    let run = Program::new("tests/fixtures/profiled.c").build(setup).args(["200", "nowait"]);
    let outcome = run.env("LIBOMPTARGET_PROFILE", "t.json").run();
    let trace = read(outcome.assert_ok().assert_quiet(), "t.json");

    let events = trace["traceEvents"].as_array().unwrap();
    let count = |track: &str, name: &str| {
        let is_on_track = |span: &&Value| {
            let title =
                events.iter().find(|it| it["name"] == "thread_name" && it["tid"] == span["tid"]);
            title.unwrap()["args"]["name"].as_str().unwrap().starts_with(track)
        };
        spans(&trace).filter(|span| span["name"] == name).filter(is_on_track).count()
    };
    assert_eq!(count("host", "target in tick @ 19"), 200);
    assert_eq!(count("host", "target in linger @ 24"), 100);
    assert_eq!(count("device 0", "target in sweep @ 14"), 5);
    assert_eq!(count("device 0", "copy from device"), 6);

    // Viewers misdraw spans that overlap on one track.
    let mut busy_until = BTreeMap::new();
    for span in spans(&trace) {
        let [start, length] = ["ts", "dur"].map(|key| span[key].as_f64().unwrap());
        let before = busy_until.insert(span["tid"].as_u64(), start + length);
        assert!(before.unwrap_or(0.0) <= start + 0.001, "{span} starts before {before:?}");
    }
}

fn times_the_device(setup: Setup) {
    let run = profiled(setup, "", &["--json", "-o", "out"]).args(["0", "dawdle"]);
    let summary = read(run.run().assert_ok(), "out");
    let dawdle = region(&summary, "dawdle");
    let [kernel, wall] =
        ["kernel_seconds", "wall_seconds"].map(|key| dawdle[key].as_f64().unwrap());
    assert_eq!(dawdle["timed_calls"], 50);
    assert!((0.05..=wall).contains(&kernel), "50 kernels take 2 ms each: {dawdle:#}");
}

/// Under `--async` the calls end long before their kernels.
fn times_work_that_runs_ahead(setup: Setup) {
    let run = profiled(setup, "", &["--json", "-o", "out"]).args(["0", "dawdle"]);
    let summary = read(run.env("OXLOAD_ASYNC", "1").run().assert_ok(), "out");
    let (dawdle, wall) = (region(&summary, "dawdle"), seconds(&summary["account"], "wall"));
    assert!(dawdle["timed_calls"].as_u64() >= Some(32), "{dawdle:#}");
    assert!((0.05..wall).contains(&seconds(dawdle, "kernel")), "{dawdle:#}");
    // The kernels that were held back leave with this copy, but are not its own.
    assert_eq!(region(&summary, "omp_target_memcpy")["kernel_seconds"], 0.0);
}

/// The rows of a deep copy still travel together.
fn leaves_batching_on(setup: Setup) {
    let run = Program::new("tests/programs/deep_copy.c").build(setup);
    let uploads = |run: Run| run.run().assert_ok().driver.count("cuMemcpyHtoDAsync_v2");
    assert_eq!(uploads(run.clone().env("OXLOAD_PROFILE", "json")), uploads(run));
}

fn outlives_a_failed_timer(setup: Setup) {
    let run = profiled(setup, "", &["--json", "-o", "out"]).args(["3"]);
    let outcome = run.env("FAKE_CUDA_FAIL", "cuEventElapsedTime:1=400").run();
    outcome.assert_ok().assert_stderr_has("invalid resource handle");
    let summary = read(&outcome, "out");
    let total = |key| -> u64 {
        summary["regions"].as_array().unwrap().iter().filter_map(|it| it.get(key)?.as_u64()).sum()
    };
    assert_eq!([total("calls"), total("timed_calls")], [11, 10]);
}

/// The program itself checks its memory.
fn stays_small(setup: Setup) {
    let outcome = profiled(setup, "", &["--trace", "t.json"]).args(["1000000"]).run();
    let trace = outcome.assert_ok().folder.path().join("t.json");
    assert!(fs::read_to_string(trace).unwrap().lines().count() < 200_000);
}

fn survives_fork_and_kill(setup: Setup) {
    let run = |mode| profiled(setup, "", &["--trace", "t.json"]).args(["5000", mode]).run();
    let forked = run("fork");
    assert_eq!(forked.assert_ok().stderr.matches("oxload profile").count(), 1, "{forked}");
    assert!(spans(&read(&forked, "t.json")).count() > 5000);
    assert!(spans(&read(run("kill").assert_failure(), "t.json")).count() > 4000);
}
