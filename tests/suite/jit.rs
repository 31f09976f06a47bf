//! Programs that were built with `-fopenmp-target-jit`.

use std::fs;
use std::path::Path;

use oxload_core::image::{Containers, Elf};
use oxload_tests::{Compiler, Place, Program, Run, Setup, Suite, toolchain};

const SOURCE: &str = "tests/fixtures/greeting.c";
const COMPILERS: &[Compiler] = &[Compiler::Clang19, Compiler::Clang22];

pub fn add(suite: &mut Suite) {
    for name in ["kernels.c", "globals.c", "constructors.cpp"] {
        suite.add(&format!("jit::{name}"), &[Place::Gpu], &[Compiler::Clang22], move |setup| {
            let program = Program::new(&format!("tests/programs/{name}"));
            let program = if name.ends_with(".cpp") { program.library("-DLIB") } else { program };
            program.flags("-fopenmp-target-jit").build(setup).run().assert_ok().assert_quiet();
        });
    }
    suite.add("jit::compiles_for_the_gpu_that_is_there", &[Place::Fake], COMPILERS, |setup| {
        for sm in ["90", "80"] {
            let run = on_fake(setup, &bitcode_program(setup)).env("FAKE_CUDA_SM", sm);
            let outcome = run.env("LIBOMPTARGET_JIT_POST_OPT_IR_MODULE", "after.ll").run();
            let llvm = format!("libLLVM.so.{}.1", setup.compiler);
            assert!(outcome.libraries.iter().any(|library| library.ends_with(&llvm)), "{outcome}");
            assert_eq!(outcome.driver.launches().count(), 1, "{outcome}");
            let text = fs::read_to_string(outcome.folder.path().join("after.ll")).unwrap();
            assert!(text.contains("__omp_offloading_"), "{text}");
        }
    });
    suite.add("jit::names_the_libllvm_that_is_missing", &[Place::Fake], COMPILERS, |setup| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("future");
        fs::write(&path, from_llvm_39(fs::read(bitcode_program(setup)).unwrap())).unwrap();
        // Another test's child may have inherited the file open, so only a copy can be run.
        let script = format!(
            r#"install "$0" copy; {} doctor ./copy >&2; exec ./copy"#,
            crate::command::executable().display()
        );
        let outcome = on_fake(setup, &path).through(["sh", "-c", &script]).run();
        outcome.assert_failure().assert_stderr_has("will not offload");
        assert_eq!(outcome.stderr.matches("needs libLLVM.so.39.1").count(), 2, "{outcome}");
    });
    suite.add("jit::gives_llvms_reason", &[Place::Fake], &[Compiler::Clang22], |setup| {
        let run = on_fake(setup, &bitcode_program(setup))
            .env("LIBOMPTARGET_JIT_REPLACEMENT_MODULE", "/etc/passwd");
        run.run().assert_failure().assert_stderr_has("cannot be compiled: image:1:1: error");
    });
}

fn bitcode_program(setup: Setup) -> std::path::PathBuf {
    let program = Program::new(SOURCE).flags("-fopenmp-target-jit");
    program.build(Setup { place: Place::Gpu, ..setup }).executable().into()
}

/// The program has no twin, so its kernel does nothing.
fn on_fake(setup: Setup, program: &Path) -> Run {
    Run::new(setup, program.into())
        .env("FAKE_CUDA_PTXAS", toolchain().join("cuda/bin/ptxas"))
        .env("FAKE_CUDA_TWIN", "none")
}

/// Changes the two six-bit digits after "LLVM" in the header of the program's bitcode.
fn from_llvm_39(mut file: Vec<u8>) -> Vec<u8> {
    let section = Elf::parse(&file).unwrap().section(Containers::SECTION).unwrap();
    let at = Containers::new(section).next().unwrap().unwrap().payload().as_ptr() as usize
        - file.as_ptr() as usize;
    let word = file[at + 16..].first_chunk_mut().unwrap();
    *word = (u64::from_le_bytes(*word) & !(0xfff << 30) | (52 + 3) << 30 | (52 + 9) << 36)
        .to_le_bytes();
    file
}
