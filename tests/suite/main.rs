//! Every test that runs a whole program. They share one binary, which travels in the GPU kit.

mod benchmark;
mod check;
mod command;
mod compilers;
mod debuggers;
mod differential;
mod embedding;
mod errors;
mod exports;
mod faults;
mod gpu_libc;
mod info;
mod jit;
mod launches;
mod layers;
mod linking;
mod machines;
mod mapping;
mod old_drivers;
mod ompt;
mod peers;
mod programs;
mod routes;
mod run_ahead;
mod settings;
mod shapes;
mod start;
mod survival;
mod warm;

use std::process::ExitCode;

use oxload_tests::Suite;

fn main() -> ExitCode {
    let mut suite = Suite::default();
    benchmark::add(&mut suite);
    check::add(&mut suite);
    command::add(&mut suite);
    compilers::add(&mut suite);
    debuggers::add(&mut suite);
    differential::add(&mut suite);
    embedding::add(&mut suite);
    errors::add(&mut suite);
    exports::add(&mut suite);
    faults::add(&mut suite);
    gpu_libc::add(&mut suite);
    info::add(&mut suite);
    jit::add(&mut suite);
    launches::add(&mut suite);
    layers::add(&mut suite);
    linking::add(&mut suite);
    mapping::add(&mut suite);
    old_drivers::add(&mut suite);
    ompt::add(&mut suite);
    peers::add(&mut suite);
    programs::add(&mut suite);
    routes::add(&mut suite);
    run_ahead::add(&mut suite);
    settings::add(&mut suite);
    shapes::add(&mut suite);
    start::add(&mut suite);
    survival::add(&mut suite);
    warm::add(&mut suite);
    machines::repeat(&mut suite);
    suite.needs("ranks::e", "mpiexec.mpich");
    suite.needs("embedding::", "pkg-config");
    suite.needs("debuggers::gdb", "gdb");
    suite.needs("debuggers::valgrind", "valgrind");
    suite.run()
}
