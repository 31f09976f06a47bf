//! A clause that cannot be carried out is reported.

use oxload_tests::{Compiler, Place, Program, Run, Setup, Suite};

pub fn add(suite: &mut Suite) {
    suite.add("mapping::a_lost_section_is_reported", &[Place::Host], Compiler::ALL, |setup| {
        let outcome = unmappable(setup).args(["member_section"]).run();
        outcome.assert_success().assert_stderr_has("a strided section is not updated");
    });
    suite.add("mapping::requirements_must_agree", &[Place::Host], Compiler::ALL, |setup| {
        let outcome = unmappable(setup).args(["requirements"]).run();
        let line = "omptarget fatal error 2: '#pragma omp requires unified_shared_memory' not used consistently!\n";
        assert_eq!(outcome.assert_failure().stderr, line);
    });
}

fn unmappable(setup: Setup) -> Run {
    Program::new("tests/fixtures/unmappable.c").flags("-fopenmp-version=51").build(setup)
}
