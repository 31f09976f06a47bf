//! Repeats the programs with what other machines have: drivers, GPUs, pages, compilers and processors.

use std::env;

use oxload_tests::{Compiler, Machine, Place, Program, Run, Setup, Suite};

/// Each driver, with its CUDA version.
const DRIVERS: [(u32, u32); 4] = [(470, 11040), (525, 12000), (535, 12020), (550, 12040)];
const FIRST_CUDA_WITH_GRAPHS: u32 = 12000;
const FIRST_CUDA_WITH_KERNEL_LANGUAGE: u32 = 12040;

/// Each GPU but sm_90, with the oldest driver that knows it.
const GPUS: [(u32, u32); 7] =
    [(70, 11040), (75, 11040), (80, 11040), (86, 11040), (89, 12000), (100, 12080), (120, 12080)];
/// Every GPU needs its own build, so it gets only what depends on its cubins or its limits.
const FOR_EACH_GPU: [&str; 8] = [
    "programs::arguments",
    "programs::constructors",
    "programs::fortran_reductions",
    "programs::globals",
    "programs::kernels",
    "programs::many_rows",
    "programs::shared_memory_fallback",
    "programs::transfers",
];

/// These call `exec`, which leaves `qemu-user`.
const START_THEMSELVES: [&str; 3] =
    ["programs::kernel_fault", "programs::no_device", "programs::same_storage_twice"];

/// Beside the programs, these reach what is particular to a processor.
const FOR_EACH_PROCESSOR: [&str; 6] = [
    "errors::host_ranges",
    "faults::host_store",
    "gpu_libc::formats",
    "machines::a_trap_is_named",
    "run_ahead::a_chain_gives_the_same_results_with_few_waits",
    "run_ahead::timers_stay_true",
];

/// These make each system call that takes a page's address.
const FOR_EACH_PAGE_SIZE: [&str; 6] = [
    "errors::host_ranges",
    "programs::first_use_at_exit",
    "programs::large_maps",
    "programs::transfers",
    "routes::large_copies_keep_their_threads",
    "run_ahead::timers_stay_true",
];

pub fn repeat(suite: &mut Suite) {
    let clang_19 = &[Compiler::Clang19];
    suite.add("machines::a_trap_is_named", &[Place::Host], clang_19, a_trap_is_named);
    let name = "machines::only_shared_page_tables_spare_staging";
    suite.add(name, &[Place::Fake], clang_19, only_shared_page_tables_spare_staging);
    with_shared_page_tables(suite);
    with_large_pages(suite);
    on_old_drivers(suite);
    on_other_gpus(suite);
    with_compilers_from_path(suite);
    // They need another build of oxload, which `make test-aarch64` makes.
    if env::var_os("OXLOAD_TEST_AARCH64").is_some() {
        on_aarch64(suite);
    }
}

/// Each processor has its own signal for it.
fn a_trap_is_named(setup: Setup) {
    let run = Program::new("tests/fixtures/faults.c").flags("-g").build(setup);
    let outcome = run.args(["trap"]).run();
    outcome.assert_failure().assert_stderr_has("interrupted by hardware trap instruction");
    outcome.assert_stderr_has("#0 omp target in trap");
}

fn only_shared_page_tables_spare_staging(setup: Setup) {
    let run = Program::new("tests/fixtures/large_copy.c").build(setup).args(["plain"]);
    let calls = |run: Run| {
        let outcome = run.run();
        let driver = &outcome.assert_ok().assert_quiet().driver;
        ["cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2", "cuMemHostRegister_v2"]
            .map(|call| driver.count(call))
    };
    let usual = calls(run.clone());
    assert_eq!(calls(run.clone().env("FAKE_CUDA_PAGEABLE_ACCESS", "1")), usual, "with HMM");
    // Beside the array, the program makes one small copy each way.
    assert_eq!(calls(run.env("FAKE_CUDA_HOST_PAGE_TABLES", "1")), [2, 2, 0], "not {usual:?}");
}

/// Whether `setup` is the one that stands for its front end and its device.
fn is_typical(setup: Setup) -> bool {
    matches!(
        (setup.place, setup.compiler),
        (Place::Host | Place::Fake, Compiler::Clang19) | (Place::FakePlugin, Compiler::Clang16)
    )
}

fn with_shared_page_tables(suite: &mut Suite) {
    let machine = Machine { shares_page_tables: true, ..Machine::default() };
    suite.repeat("machines::shared_page_tables", |name, setup| {
        let is_chosen =
            name.starts_with("programs::") || name == "embedding::c_library_does_it_all";
        (is_chosen && is_typical(setup) && setup.place.is_fake())
            .then_some(Setup { machine, ..setup })
    });
}

fn with_large_pages(suite: &mut Suite) {
    let machine = Machine { has_large_pages: true, ..Machine::default() };
    suite.repeat("machines::large_pages", |name, setup| {
        (is_typical(setup) && FOR_EACH_PAGE_SIZE.contains(&name))
            .then_some(Setup { machine, ..setup })
    });
}

fn on_old_drivers(suite: &mut Suite) {
    for (driver, version) in DRIVERS {
        let machine = Machine { cuda_version: Some(version), ..Machine::default() };
        suite.repeat(&format!("machines::driver_{driver}"), |name, setup| {
            let is_chosen = match (setup.place, setup.compiler) {
                (Place::Fake, Compiler::Clang19) | (Place::FakePlugin, Compiler::Clang16) => true,
                (Place::Fake, Compiler::Clang22) => name.starts_with("programs::fortran"),
                _ => false,
            };
            (is_chosen && suits(name, version)).then_some(Setup { machine, ..setup })
        });
    }
}

fn on_other_gpus(suite: &mut Suite) {
    for (sm, version) in GPUS {
        let machine = Machine { cuda_version: Some(version), sm: Some(sm), ..Machine::default() };
        suite.repeat(&format!("machines::sm_{sm}"), |name, setup| {
            let is_chosen = (setup.place, setup.compiler) == (Place::Fake, Compiler::Clang22);
            (is_chosen && FOR_EACH_GPU.contains(&name)).then_some(Setup { machine, ..setup })
        });
    }
}

/// Each gets the programs of the newest fetched compiler before it, which has no feature that it lacks.
fn with_compilers_from_path(suite: &mut Suite) {
    for &compiler in Compiler::UNFETCHED {
        let model =
            if compiler < Compiler::Clang19 { Compiler::Clang16 } else { Compiler::Clang19 };
        let is_present =
            Setup { compiler, place: Place::Host, machine: Machine::default() }.has_compiler();
        if is_present {
            suite.repeat("machines::path", |name, setup| {
                let is_chosen = setup.compiler == model && !setup.place.is_plugin();
                (is_chosen && name.starts_with("programs::")).then_some(Setup { compiler, ..setup })
            });
        }
    }
}

fn on_aarch64(suite: &mut Suite) {
    let machine = Machine { is_emulated: true, ..Machine::default() };
    suite.repeat("machines::aarch64", |name, setup| {
        let is_chosen = name.starts_with("programs::") || FOR_EACH_PROCESSOR.contains(&name);
        (is_chosen && is_typical(setup) && !START_THEMSELVES.contains(&name))
            .then_some(Setup { machine, ..setup })
    });
}

/// Whether the test `name` is one to repeat on a driver for this CUDA version.
fn suits(name: &str, version: u32) -> bool {
    match name {
        "programs::graph_lifetime" | "programs::graphs_on_many_devices" => {
            version >= FIRST_CUDA_WITH_GRAPHS
        }
        "shapes::language" => version >= FIRST_CUDA_WITH_KERNEL_LANGUAGE,
        "embedding::c_library_does_it_all" | "embedding::memory_outlives_queued_work" => true,
        _ => name.starts_with("programs::") || name.starts_with("shapes::"),
    }
}
