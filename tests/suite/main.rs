//! Every test that runs a whole program. They share one binary, which travels in the GPU kit.

mod benchmark;
mod command;
mod errors;
mod faults;
mod info;
mod launches;
mod linking;
mod mapping;
mod programs;
mod settings;
mod warm;

use std::process::ExitCode;

use oxload_tests::Suite;

fn main() -> ExitCode {
    let mut suite = Suite::default();
    benchmark::add(&mut suite);
    command::add(&mut suite);
    info::add(&mut suite);
    errors::add(&mut suite);
    faults::add(&mut suite);
    launches::add(&mut suite);
    linking::add(&mut suite);
    mapping::add(&mut suite);
    programs::add(&mut suite);
    settings::add(&mut suite);
    warm::add(&mut suite);
    suite.run()
}
