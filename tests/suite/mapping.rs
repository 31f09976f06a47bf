//! A clause that cannot be carried out is reported.

use oxload_tests::{Compiler, Place, Program, Run, Setup, Suite};

pub fn add(suite: &mut Suite) {
    suite.add("mapping::present_holds_for_a_mapper", &[Place::Host], Compiler::ALL, |setup| {
        let outcome = unmappable(setup).args(["mapper"]).run();
        outcome.assert_failure().assert_stderr_has("required by 'present' map type modifier");
    });
    suite.add("mapping::a_lost_section_is_reported", &[Place::Host], Compiler::ALL, |setup| {
        let outcome = unmappable(setup).args(["member_section"]).run();
        outcome.assert_success().assert_stderr_has("a strided section is not updated");
    });
}

fn unmappable(setup: Setup) -> Run {
    Program::new("tests/fixtures/unmappable.c").flags("-fopenmp-version=51").build(setup)
}
