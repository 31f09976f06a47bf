//! What gdb and Valgrind show of a kernel on the host device.

use oxload_tests::{Compiler, Place, Program, Suite};

pub fn add(suite: &mut Suite) {
    let tools: [(&str, &[&str]); 2] = [
        ("gdb", &["gdb", "-batch", "-ex", "run", "--args"]),
        ("valgrind", &["valgrind", "-q", "--log-fd=1"]),
    ];
    for (name, words) in tools {
        suite.add(
            &format!("debuggers::{name}"),
            &[Place::Host],
            &[Compiler::Clang19],
            move |setup| {
                // Debian's Valgrind cannot read clang's DWARF 5.
                let run = Program::new("tests/fixtures/faults.c").flags("-gdwarf-4").build(setup);
                let outcome = run.args(["store"]).through(words).run();
                assert!(outcome.stdout.contains("faults.c:25"), "{outcome}");
            },
        );
    }
}
