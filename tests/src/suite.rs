//! Turning each test into one case for each setup.

use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

use crate::run::Packed;
use crate::{Compiler, Place, Setup};

/// The cases of a test binary. Those that need a GPU count as ignored, so `--ignored` runs them.
#[derive(Default)]
pub struct Suite {
    trials: Vec<Trial>,
}

impl Suite {
    /// Adds the case `NAME::PLACE-COMPILER` for each pair that can exist: only the programs of clang
    /// 16 and older reach the plugin, and clang 23's do not reach a real GPU.
    pub fn add(
        &mut self,
        name: &str,
        places: &[Place],
        compilers: &[Compiler],
        test: impl Fn(Setup) + Clone + Send + 'static,
    ) {
        for &place in places {
            for &compiler in compilers.iter().filter(|compiler| compiler.reaches(place)) {
                let test = test.clone();
                let trial = Trial::test(format!("{name}::{place}-{compiler}"), move || {
                    match panic::catch_unwind(AssertUnwindSafe(|| test(Setup { compiler, place })))
                    {
                        Err(payload) if !payload.is::<Packed>() => panic::resume_unwind(payload),
                        _ => Ok(()),
                    }
                });
                self.trials.push(trial.with_ignored_flag(place.is_gpu()));
            }
        }
    }

    /// Runs the cases that the command line picks, as `cargo test` does.
    pub fn run(self) -> ExitCode {
        // Many programs here are meant to crash, and should leave no core files.
        // SAFETY: the limit is a valid `rlimit`.
        unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
        // The runner prints each failure's message under its case, and needs only the place.
        panic::set_hook(Box::new(|panic| {
            panic.location().inspect(|location| eprintln!("failed at {location}"));
        }));

        libtest_mimic::run(&Arguments::from_args(), self.trials).exit_code()
    }
}
