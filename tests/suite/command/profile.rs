//! `oxload profile` and its trace.

use std::collections::BTreeMap;
use std::fs;

use oxload_tests::{Compiler, Outcome, Place, Program, Run, Setup, Suite};
use serde_json::{Value, json};

use super::{add_once, assert_has, ends_with, launcher, oxload};

const ARRAY_BYTES: u64 = 4096 * 8;

pub fn add(suite: &mut Suite) {
    suite.add("profile::counts", Place::DROP_IN, Compiler::ALL, counts);
    let mut add =
        |name, places, test: fn(Setup)| suite.add(name, places, &[Compiler::Clang19], test);
    add("profile::prints_a_table", Place::DROP_IN, prints_a_table);
    add("profile::traces", Place::DROP_IN, traces);
    add("profile::times_the_device", Place::DROP_IN, times_the_device);
    add("profile::outlives_a_failed_timer", &[Place::Fake], outlives_a_failed_timer);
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
    outcome.assert_ok().assert_stderr_has("160.0 KiB   160.0 KiB  target in sweep @ 14\n");
    outcome.assert_stderr_has("32.0 KiB           -  enter data in main @ 45\n");
    outcome.assert_stderr_has(
        "wasteful (32.0 KiB): 320.0 KiB in 5 of 5 calls of target in sweep @ 14",
    );
    assert!(!outcome.stderr.contains("resident"), "{outcome}");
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
    assert!((0.099..=wall).contains(&kernel), "50 kernels take 2 ms each: {dawdle:#}");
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
