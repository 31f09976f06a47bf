//! Every test that runs a whole program. They share one binary, which travels in the GPU kit.

mod benchmark;
mod command;
mod launches;
mod linking;
mod programs;
mod warm;

use std::process::ExitCode;

use oxload_tests::Suite;

fn main() -> ExitCode {
    let mut suite = Suite::default();
    benchmark::add(&mut suite);
    command::add(&mut suite);
    launches::add(&mut suite);
    linking::add(&mut suite);
    programs::add(&mut suite);
    warm::add(&mut suite);
    suite.run()
}
