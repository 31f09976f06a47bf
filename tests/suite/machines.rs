//! Repeats the programs on the fake's older drivers and other GPUs.

use oxload_tests::{Compiler, Machine, Place, Setup, Suite};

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

pub fn repeat(suite: &mut Suite) {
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
    for (sm, version) in GPUS {
        let machine = Machine { cuda_version: Some(version), sm: Some(sm) };
        suite.repeat(&format!("machines::sm_{sm}"), |name, setup| {
            let is_chosen = (setup.place, setup.compiler) == (Place::Fake, Compiler::Clang22);
            (is_chosen && FOR_EACH_GPU.contains(&name)).then_some(Setup { machine, ..setup })
        });
    }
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
