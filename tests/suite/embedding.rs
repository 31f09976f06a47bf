//! The C library and the Rust API, in programs that link them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use oxload_tests::{Compiler, Place, Recipe, Run, Setup, Suite, embedding_prefix, root};

const FIXTURES: &str = "tests/fixtures/embed";
const STRICT_C: &str = "cc -std=c99 -O2 -Wall -Wextra -Werror";
const LINK: &str =
    r#"$(PKG_CONFIG_PATH="$PREFIX/lib/pkgconfig" pkg-config --cflags --libs oxload)"#;

/// All that the library takes from libc. None of it prints, aborts, reads the environment or starts
/// a thread. `write` fills the file of a host image, and `posix_memalign` is the host device's memory.
const IMPORTS: &str = "__errno_location atoi bcmp clock_gettime close dl_iterate_phdr dladdr1 dlclose \
    dlerror dlopen dlsym free getauxval getrusage madvise memcmp memcpy memfd_create memmove memset \
    mincore mkostemp mmap msync munmap nanosleep posix_memalign readlink sched_yield strlen strrchr \
    syscall sysinfo unlink write";

/// The calls that give an object back to the driver, which nothing can make up for.
const RELEASING: [&str; 7] = [
    "cuMemFree_v2",
    "cuMemFreeHost",
    "cuStreamDestroy_v2",
    "cuEventDestroy_v2",
    "cuModuleUnload",
    "cuGraphDestroy",
    "cuGraphExecDestroy",
];

pub fn add(suite: &mut Suite) {
    let mut add = |name: &str, places: &[Place], test: fn(Setup)| {
        suite.add(&format!("embedding::{name}"), places, &[Compiler::Clang19], test);
    };
    add("c_example", Place::DROP_IN, |setup| run_example(setup, &c_example()));
    add("rust_example", Place::DROP_IN, |setup| run_example(setup, &rust_program("saxpy")));
    add("c_library_does_it_all", Place::DROP_IN, |setup| {
        passes(setup, &c_program("tour", "-pthread"));
    });
    add("prepared_launches_serve_any_queue", Place::DROP_IN, |setup| {
        passes(setup, &c_program("prepared", "-pthread"));
    });
    add("prepared_launches_work_without_graphs", &[Place::Fake], |setup| {
        passes_with(setup, &c_program("prepared", "-pthread"), "FAKE_CUDA_VERSION", "11040");
    });
    add("lent_threads_share_large_copies", Place::DROP_IN, |setup| {
        passes(setup, &c_program("workers", "-pthread"));
    });
    add("lent_threads_need_pinned_memory", &[Place::Fake], |setup| {
        passes_with(setup, &c_program("workers", "-pthread"), "FAKE_CUDA_PINNED", "16M");
    });
    add("bad_input_changes_nothing", Place::DROP_IN, |setup| {
        passes(setup, &c_program("misuse", ""));
    });
    add("memory_outlives_queued_work", Place::DROP_IN, |setup| {
        passes(setup, &rust_program("oxload-embedder"));
    });
    add("nothing_is_allocated_after_start_up", Place::DROP_IN, nothing_is_allocated);
    add("an_openmp_image_runs", &[Place::Host, Place::Gpu], an_openmp_image_runs);
    add("each_driver_call_fails_in_turn", &[Place::Fake], each_driver_call_fails_in_turn);
    add("c_example_is_small_and_needs_only_libc", &[Place::Host], example_is_small);
    add("only_our_symbols_are_exported", &[Place::Host], symbols_are_as_listed);
    add("links_into_cpp_beside_another_rust_library", &[Place::Host], links_beside_rust);
}

fn with_library(name: &str, command: &str) -> Recipe {
    let library = ["lib/liboxload.a", "include/oxload.h"].map(|file| embedding_prefix().join(file));
    library
        .into_iter()
        .fold(Recipe::new(name, &format!("{command} {LINK} -o \"$OUT\"")), Recipe::input)
}

fn c_program(name: &str, flags: &str) -> PathBuf {
    let source = format!("{FIXTURES}/{name}.c");
    let recipe = with_library(name, &format!("{STRICT_C} -s {flags} {source}"));
    recipe.input(source).input(format!("{FIXTURES}/common.h")).build()
}

fn c_example() -> PathBuf {
    let source = "examples/saxpy/saxpy.c";
    with_library("saxpy", &format!("{STRICT_C} -pedantic -s {source}")).input(source).build()
}

fn rust_program(name: &str) -> PathBuf {
    embedding_prefix();
    let built = format!("build/embedders/{name}");
    Recipe::new(name, &format!("cp {built} \"$OUT\"")).input(built).build()
}

fn image(name: &str) -> PathBuf {
    let fixtures = ["images", "kernels.c", "region.c"].map(|file| format!("{FIXTURES}/{file}"));
    let examples = ["kernel.c", "kernel.cu"].map(|file| format!("examples/saxpy/{file}"));
    let recipe = Recipe::new("images", &format!("{FIXTURES}/images \"$OUT\""));
    fixtures.into_iter().chain(examples).fold(recipe, Recipe::input).build().with_file_name(name)
}

/// A run of `program` with the device's name and an image, which the fake has a twin of.
fn run_with(setup: Setup, program: &Path, device: &str, image: &Path) -> Run {
    let run = Run::new(setup, program.into()).embedded().args([device.as_ref(), image]);
    run.env("FAKE_CUDA_TWIN", image.with_extension("twin"))
}

fn run_on_kernels(setup: Setup, program: &Path) -> Run {
    let kernels = image(if setup.place == Place::Host { "kernels.so" } else { "kernels.cubin" });
    run_with(setup, program, &setup.place.to_string(), &kernels)
}

fn passes(setup: Setup, program: &Path) {
    run_on_kernels(setup, program).run().assert_ok().assert_quiet();
}

/// As [`passes`], with a setting of the fake, which the program gets as its third argument too.
fn passes_with(setup: Setup, program: &Path, setting: &str, value: &str) {
    run_on_kernels(setup, program).env(setting, value).args([setting]).run().assert_ok();
}

fn run_example(setup: Setup, program: &Path) {
    let (device, images, foreign) = match setup.place {
        Place::Host => ("host", &["saxpy.so"][..], "saxpy.cubin"),
        _ => ("gpu", &["saxpy.cubin", "saxpy.ptx"][..], "saxpy.so"),
    };
    let run = |name| run_with(setup, program, device, &image(name)).run();
    for name in images {
        run(name).assert_ok().assert_quiet();
    }
    let reason =
        if device == "host" { "needs an x86-64 shared object" } else { "not for NVIDIA GPUs" };
    run(foreign).assert_failure().assert_stderr_has(reason);
}

fn nothing_is_allocated(setup: Setup) {
    let program = c_program("no_allocation", "-Wl,--wrap=malloc,--wrap=posix_memalign,--wrap=mmap");
    // The fake logs every call.
    let rounds = if setup.place.is_fake() { "10000" } else { "1000000" };
    run_on_kernels(setup, &program).args([rounds]).run().assert_ok().assert_quiet();
}

fn an_openmp_image_runs(setup: Setup) {
    let (program, section) = (c_program("openmp_image", ""), image("region.section"));
    run_with(setup, &program, &setup.place.to_string(), &section).run().assert_ok();
}

fn each_driver_call_fails_in_turn(setup: Setup) {
    let program = c_program("failing_driver", "");
    let run = run_on_kernels(setup, &program).env("FAKE_CUDA_NOT_READY", "1");
    let whole = run.run();
    assert_eq!(whole.assert_success().stdout, "0 0\n");
    let calls: Vec<_> = whole.driver.calls().collect();

    let mut reported = 0;
    // The first two calls are the program's own.
    for number in 3..=calls.len() {
        let outcome = run.clone().env("FAKE_CUDA_FAIL", number.to_string()).run();
        // Before it gives an object back, the library asks which context is current.
        let is_releasing = match calls[number - 1..] {
            ["cuCtxGetCurrent", call, ..] | [call, ..] => RELEASING.contains(&call),
            [] => false,
        };
        let expected: &[_] = if is_releasing { &["1 1\n"] } else { &["1 0\n", "0 0\n"] };
        let stdout = outcome.assert_success().assert_quiet().stdout.as_str();
        assert!(expected.contains(&stdout), "{}: {outcome}", calls[number - 1]);
        reported += usize::from(stdout.starts_with('1'));
    }
    assert!(reported > calls.len() * 3 / 4, "{reported} of {}", calls.len());
}

fn words_from(tool: &str, flags: &[&str], file: &Path) -> Vec<String> {
    let output = Command::new(tool).args(flags).arg(file).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().split_whitespace().map(Into::into).collect()
}

fn example_is_small(_: Setup) {
    let program = c_example();
    let bytes = fs::metadata(&program).unwrap().len();
    assert!(bytes < 200_000, "{bytes} bytes");
    let headers = words_from("objdump", &["-p"], &program);
    let needed = headers.windows(2).filter(|pair| pair[0] == "NEEDED").map(|pair| &pair[1]);
    assert_eq!(needed.collect::<Vec<_>>(), ["libc.so.6"]);
}

fn symbols_are_as_listed(_: Setup) {
    let library = embedding_prefix().join("lib/liboxload.a");
    let header = fs::read_to_string(root().join("capi/oxload.h")).unwrap();
    let exports = words_from("nm", &["-gj", "--defined-only"], &library);
    assert!(exports.len() > 40, "{exports:?}");
    for name in exports {
        assert!(name.starts_with("oxload_") && header.contains(&format!("{name}(")), "{name}");
    }
    for name in words_from("nm", &["-uj"], &library) {
        assert!(IMPORTS.split(' ').any(|known| known == name), "the library calls {name}");
    }
}

fn links_beside_rust(setup: Setup) {
    let [rust, cpp] = ["rs", "cpp"].map(|extension| format!("{FIXTURES}/neighbour.{extension}"));
    let command = format!(
        "rustc --edition 2024 --crate-type staticlib {rust} -o \"$OUT.a\"; trap 'rm \"$OUT.a\"' EXIT
         c++ -std=c++11 -Wall -Wextra -pedantic -Werror -s {cpp} \"$OUT.a\""
    );
    let program = with_library("neighbour", &command).input(rust).input(cpp).build();
    Run::new(setup, program).embedded().run().assert_ok();
}
