//! What LLVM 22's own device runtime and clang 23 put into a program, however it is compiled.

use oxload_tests::{Compiler, Place, Program, Setup, Suite};

const GENERIC_REGION: &str = "tests/fixtures/generic_region.c";
const FORTRAN_LOOP: &str = "tests/fixtures/fortran_loop.f90";
const PROGRAMS: [(&str, &str); 4] = [
    ("generic_region", GENERIC_REGION),
    ("fortran_loop", FORTRAN_LOOP),
    ("kernels", "tests/programs/kernels.c"),
    ("fortran_reductions", "tests/programs/fortran_reductions.f90"),
];
const WAYS_TO_LINK: [(&str, &str); 2] = [("", ""), ("_lto", "-foffload-lto")];
const NO_LOOP: &str =
    "-fopenmp-assume-teams-oversubscription -fopenmp-assume-threads-oversubscription";

pub fn add(suite: &mut Suite) {
    for (name, source) in PROGRAMS {
        // Flang has no -foffload-lto.
        let ways = if source.ends_with(".f90") { &WAYS_TO_LINK[..1] } else { &WAYS_TO_LINK };
        for level in ["O0", "O1", "O2", "O3"] {
            for (suffix, lto) in ways {
                let program = Program::new(source).flags(&format!("-{level} {lto}"));
                let name = format!("compilers::{name}_{level}{suffix}");
                let test = move |setup| ends_with_ok(&program, setup);
                suite.add(&name, &[Place::Fake, Place::Gpu], &[Compiler::Clang22], test);
            }
        }
    }

    let needs = |source| move |setup| needs_its_own_soname(source, setup);
    let newest = [Compiler::Clang22, Compiler::Clang23];
    suite.add("compilers::soname", &[Place::Host, Place::Fake], &newest, needs(GENERIC_REGION));
    let flang = [Compiler::Clang22];
    suite.add("compilers::flang_soname", &[Place::Host, Place::Fake], &flang, needs(FORTRAN_LOOP));
    suite.add("compilers::no_loop_is_covered", &[Place::Fake], &flang, no_loop_is_covered);
}

fn ends_with_ok(program: &Program, setup: Setup) {
    let outcome = program.build(setup).run();
    let last = outcome.assert_success().assert_quiet().stdout.lines().last();
    assert_eq!(last, Some("ok"), "{outcome}");
}

fn needs_its_own_soname(source: &str, setup: Setup) {
    let outcome = Program::new(source).build(setup).run();
    let soname = format!("/libomptarget.so.{}.1", setup.compiler);
    let libraries = &outcome.assert_success().libraries;
    assert!(libraries.iter().any(|path| path.ends_with(&soname)), "{libraries:?}");
}

/// A kernel with a loop would be held to the limit on teams.
fn no_loop_is_covered(setup: Setup) {
    let threads = |flags| {
        let run = Program::new(FORTRAN_LOOP).flags(flags).build(setup);
        // A twin has one thread, so the program's own check cannot pass.
        let outcome = run.env("FAKE_CUDA_TWIN", "none").env("OMP_TEAM_LIMIT", "2").run();
        let launch = outcome.driver.launches().next().expect("there is a launch");
        launch.blocks * launch.threads
    };
    assert!(threads("") < 1000 && threads(NO_LOOP) >= 1000);
}
