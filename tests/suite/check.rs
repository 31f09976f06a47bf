//! `oxload check`: each mistake is found, and its corrected twin and normal programs draw nothing.

use std::{env, fs};

use oxload_tests::{Compiler, Outcome, Place, Program, Run, Setup, Suite};
use serde_json::Value;

use crate::command::executable;

const FOUND_ERRORS: Option<i32> = Some(66);
const ONE: &[Compiler] = &[Compiler::Clang19];
const NEWEST: &[Compiler] = &[Compiler::Clang22];
const ANYWHERE: &[&str] = &["heap", "stack", "global"];
/// In ints.
const GIBIBYTE: usize = 1 << 28;

/// A case of `mistakes.c` and `mistakes.f90`.
#[derive(Clone, Copy)]
struct Case {
    name: &'static str,
    kind: &'static str,
    /// A part of the message.
    words: &'static str,
    storages: &'static [&'static str],
}

const fn case(name: &'static str, kind: &'static str, words: &'static str) -> Case {
    Case { name, kind, words, storages: ANYWHERE }
}

const CASES: [Case; 13] = [
    case("write_past_end", "out-of-bounds", "writes past the end"),
    case("read_before_start", "out-of-bounds", "reads before the start"),
    case("read_unwritten", "uninitialized", "a kernel reads"),
    case("half_written", "uninitialized", "copied to the host"),
    case("no_update_to", "stale-on-device", "stale copy"),
    case("present_already", "stale-on-device", "stale copy"),
    case("no_update_from", "stale-on-host", "the host reads a stale copy"),
    case("released", "stale-on-host", "dropped"),
    case("not_mapped", "no-effect", "is not mapped"),
    case("partly_mapped", "no-effect", "only a part"),
    Case { storages: &["heap", "global"], ..case("past_allocation", "host-range", "past the end") },
    Case { storages: &["heap"], ..case("freed", "host-range", "was freed") },
    case("fault", "fault", "faulted"),
];

pub fn add(suite: &mut Suite) {
    for case in CASES {
        for (language, compilers) in [("c", Compiler::ALL), ("f90", NEWEST)] {
            let name = format!("check::{}::{language}", case.name);
            suite.add(&name, Place::DROP_IN, compilers, move |setup| {
                // The other setups differ in their items and copies, which one size shows.
                let is_full = setup.compiler == Compiler::Clang22 && !setup.place.is_fake();
                let sizes: &[_] = if is_full { &[2, 1001, 600_000] } else { &[1001] };
                let storages = if is_full { case.storages } else { &case.storages[..1] };
                for (&storage, &ints) in
                    storages.iter().flat_map(|it| sizes.iter().map(move |n| (it, n)))
                {
                    case.is_found(setup, language, storage, ints);
                }
            });
            if env::var_os("OXLOAD_TEST_LONG").is_some() {
                let name = format!("check::long::{}::{language}", case.name);
                suite.add(&name, &[Place::Host, Place::Gpu], NEWEST, move |setup| {
                    case.storages
                        .iter()
                        .for_each(|it| case.is_found(setup, language, it, GIBIBYTE));
                });
            }
        }
    }
    suite.add("check::gibibyte", &[Place::Host, Place::Gpu], NEWEST, |setup| {
        CASES[0].is_found(setup, "c", "heap", GIBIBYTE);
    });
    suite.add("check::normal", Place::DROP_IN, Compiler::ALL, |setup| {
        let run = Program::new("tests/fixtures/check/normal.c").flags("-g").build(setup);
        // The fake driver's heap is the host's, and it finds only the variables that a twin exports.
        let run = if setup.place.is_fake() { run.args(["without hidden state"]) } else { run };
        for options in [&[][..], &["--every-launch"]] {
            checked(&run, options).assert_ok().assert_stderr_has("0 errors, 0 notes");
        }
    });
    suite.add("check::report", &[Place::Host, Place::Fake], NEWEST, |setup| {
        let outcome = checked(&heat(setup, "-g"), &[]);
        assert_eq!((outcome.status.code(), &*outcome.stdout), (FOUND_ERRORS, "0\n"), "{outcome}");
        outcome.assert_stderr_is_stored("check/heat");
        checked(&heat(setup, ""), &[]).assert_stderr_is_stored("check/heat_without_names");
    });
    suite.add("check::suppressions", &[Place::Host], ONE, suppressions_match);
    suite.add("check::ranks", &[Place::Host], ONE, ranks_keep_apart);
    suite.add("check::variable", &[Place::Host], ONE, |setup| {
        let with = |value| heat(setup, "-g").env("OXLOAD_CHECK", value).run();
        assert_eq!(with(" True ").status.code(), FOUND_ERRORS);
        with("0").assert_success().assert_quiet();
        with("sure").assert_success().assert_stderr_has("OXLOAD_CHECK='sure' is ignored");
    });
    suite.add("check::harmful_copy", &[Place::Host, Place::Fake], ONE, |setup| {
        let outcome =
            checked(&mistakes(setup, "c").args(["overwrite", "wrong", "heap", "1001"]), &[]);
        outcome
            .assert_stderr_has("extends past the end")
            .assert_stderr_has("the program is stopped");
        assert_eq!((outcome.status.code(), &*outcome.stdout), (FOUND_ERRORS, ""), "{outcome}");
    });
}

fn heat(setup: Setup, flags: &str) -> Run {
    Program::new("tests/fixtures/check/heat.c").flags(flags).build(setup)
}

fn mistakes(setup: Setup, language: &str) -> Run {
    // ptxas refuses flang's debug information, whose maps have names without it.
    let flags = if language == "c" { "-gline-tables-only" } else { "" };
    Program::new(&format!("tests/fixtures/check/mistakes.{language}")).flags(flags).build(setup)
}

/// Runs under `oxload check`, with room for large arrays on the stack.
fn checked(run: &Run, options: &[&str]) -> Outcome {
    let command = executable().to_string_lossy().into_owned();
    let words = ["sh", "-c", r#"ulimit -s 1200000; exec "$@""#, "sh", &command, "check"];
    run.clone().through(words.iter().chain(options)).run()
}

fn report_of(outcome: &Outcome, file: &str) -> Value {
    let text = fs::read(outcome.folder.path().join(file)).unwrap_or_else(|_| panic!("{outcome}"));
    serde_json::from_slice(&text).expect("the report is JSON")
}

impl Case {
    fn is_found(self, setup: Setup, language: &str, storage: &str, ints: usize) {
        let run = |twin| {
            let run = mistakes(setup, language).args([self.name, twin, storage, &ints.to_string()]);
            let outcome = checked(&run, &["--json", "--output", "report.json"]);
            (report_of(&outcome, "report.json"), outcome)
        };
        let (report, outcome) = run("right");
        assert_eq!(report["findings"], Value::Array(Vec::new()), "{outcome}");
        outcome.assert_ok();

        let (report, outcome) = run("wrong");
        let needs_watchpoints = self.kind == "stale-on-host" || self.name == "half_written";
        let is_unwatched = needs_watchpoints && report["lacks_watchpoints"] == true;
        if is_unwatched && self.name == "no_update_from" {
            return;
        }
        let finding = &report["findings"][0];
        let context = format!("{report:#}\n{outcome}");
        assert_eq!(finding["kind"], self.kind, "{context}");
        assert!(finding["message"].as_str().is_some_and(|it| it.contains(self.words)), "{context}");
        if self.kind == "fault" {
            assert!(
                !outcome.status.success() && finding["places"][0]["line"].is_u64(),
                "{context}"
            );
            return;
        }
        assert_eq!(finding["variable"], "a", "{context}");
        if self.name == "write_past_end" {
            assert_eq!(finding["bytes"]["first"], 4 * (ints - 1), "{context}");
        } else if self.name == "read_before_start" {
            assert_eq!(finding["bytes"]["first"], -4, "{context}");
        }
        if self.name == "not_mapped" {
            assert_eq!(finding["severity"], "note", "{context}");
            outcome.assert_ok();
        } else if !is_unwatched {
            assert_eq!(finding["severity"], "error", "{context}");
            assert_eq!(outcome.status.code(), FOUND_ERRORS, "{context}");
        }
    }
}

fn suppressions_match(setup: Setup) {
    let run = heat(setup, "-g");
    let matching = ["stale-on-device", " Stale_On_Device : u ", "*:u@heat.c", "@check/heat.c:11"];
    for rule in matching.into_iter().chain(["no-effect, *:u  # known"]) {
        checked(&run, &["--suppress", rule]).assert_success().assert_stderr_has("1 suppressed");
    }
    for rule in ["stale-on-host", "*:next", "*@heat.c:12", "*@eat.c", "stale"] {
        let outcome = checked(&run, &["--suppress", rule]);
        assert_eq!(outcome.status.code(), FOUND_ERRORS, "{outcome}");
        assert_eq!(outcome.stderr.contains("is ignored"), rule == "stale", "{outcome}");
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "\u{feff}no-effect\r\n# Known.\r\n\r\nstale-on-device:u\r\n").unwrap();
    let outcome = checked(&run, &["--suppressions", file.path().to_str().unwrap()]);
    assert!(!outcome.assert_success().stderr.contains("is ignored"), "{outcome}");
}

fn ranks_keep_apart(setup: Setup) {
    let run = heat(setup, "-g").env("PMI_RANK", "3");
    let outcome = checked(&run, &[]);
    outcome.assert_stderr_has("1 error");
    assert!(outcome.stderr.lines().all(|line| line.starts_with("[rank 3 on ")), "{outcome}");
    let report =
        report_of(checked(&run, &["--json", "-o", "out.json"]).assert_quiet(), "out.3.json");
    assert_eq!((&report["rank"], &report["errors"]), (&3.into(), &1.into()));
}
