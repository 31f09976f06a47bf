//! `LIBOMPTARGET_INFO` prints the lines that scripts match, each under its own bit.

use oxload_tests::{Compiler, Place, Program, Run, Setup, Suite, normalised};

/// The starts of each bit's lines.
const BITS: [(u32, &[&str]); 7] = [
    (1, &["Entering", "Exiting", "Updating", "to(", "from(", "firstprivate(", "use_address("]),
    (2, &["Mapping exists"]),
    (4, &["OpenMP Host-Device", "Host Ptr", "0x"]),
    (8, &["Creating", "Removing"]),
    (16, &["Launching"]),
    (32, &["Copying"]),
    (64, &["variable"]),
];

pub fn add(suite: &mut Suite) {
    let mut add = |name, test: fn(Setup)| {
        suite.add(&format!("info::{name}"), &[Place::Host], &[Compiler::Clang19], test);
    };
    add("has_llvms_wording", |setup| {
        let outcome = narrated(setup).env("LIBOMPTARGET_INFO", "-1").run();
        outcome.assert_ok().assert_stderr_is_stored("info");
    });
    add("gives_each_bit_its_lines", gives_each_bit_its_lines);
    add("dumps_the_table_on_request", dumps_the_table_on_request);
}

fn narrated(setup: Setup) -> Run {
    Program::new("tests/fixtures/narrated.c").flags("-g -fopenmp-version=51").build(setup)
}

fn messages(text: &str) -> Vec<String> {
    let text = normalised(text);
    text.lines().filter_map(|line| Some(line.split_once(" device 0 info: ")?.1.into())).collect()
}

fn gives_each_bit_its_lines(setup: Setup) {
    let under = |mask: &str| messages(&narrated(setup).env("LIBOMPTARGET_INFO", mask).run().stderr);
    let all = under("on");
    for (bit, starts) in BITS {
        let mut expected = all.clone();
        expected.retain(|line| starts.iter().any(|start| line.starts_with(start)));
        assert!(!expected.is_empty(), "bit {bit} has no lines in {all:#?}");
        assert_eq!(under(&format!("{bit:#x}")), expected, "bit {bit}");
    }
}

fn dumps_the_table_on_request(setup: Setup) {
    let outcome = narrated(setup).args(["table"]).run();
    let stdout = &outcome.assert_success().assert_quiet().stdout;
    assert!(stdout.starts_with("before\n") && stdout.ends_with("\nok\n"), "{outcome}");
    let table = messages(stdout);
    assert!(table.len() == 4 && table[3].contains("out[0:2] at narrated.c:10:"), "{outcome}");
}
