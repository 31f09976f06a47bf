//! Turning each test into one case for each setup.

use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;
use std::sync::Arc;

use libtest_mimic::{Arguments, Trial};

use crate::run::Packed;
use crate::{Compiler, Machine, Place, Setup};

/// The cases of a test binary. Those that need a GPU count as ignored, so `--ignored` runs them.
#[derive(Default)]
pub struct Suite {
    cases: Vec<Case>,
    repeats: Vec<Case>,
}

struct Case {
    name: String,
    setup: Setup,
    test: Arc<dyn Fn(Setup) + Send + Sync>,
}

impl Suite {
    /// Adds the case `NAME::PLACE-COMPILER` for each pair that can exist: only the programs of clang
    /// 16 and older reach the plugin, and clang 23's do not reach a real GPU.
    pub fn add(
        &mut self,
        name: &str,
        places: &[Place],
        compilers: &[Compiler],
        test: impl Fn(Setup) + Send + Sync + 'static,
    ) {
        let test = Arc::new(test);
        for &place in places {
            for &compiler in compilers.iter().filter(|compiler| compiler.reaches(place)) {
                let setup = Setup { compiler, place, machine: Machine::default() };
                self.cases.push(Case { name: name.into(), setup, test: test.clone() });
            }
        }
    }

    /// Repeats cases that were added earlier, as `LABEL::NAME::PLACE-COMPILER`. Given a case's name
    /// and setup, `choose` returns the setup to repeat it in, if any.
    pub fn repeat(&mut self, label: &str, choose: impl Fn(&str, Setup) -> Option<Setup>) {
        let before = self.repeats.len();
        self.repeats.extend(self.cases.iter().filter_map(|Case { name, setup, test }| {
            let setup = choose(name, *setup)?;
            Some(Case { name: format!("{label}::{name}"), setup, test: test.clone() })
        }));
        assert!(self.repeats.len() > before, "{label} repeats no case");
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

        let trials = self.cases.into_iter().chain(self.repeats).map(Case::into_trial).collect();
        libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
    }
}

impl Case {
    fn into_trial(self) -> Trial {
        let Self { name, setup, test } = self;
        let Setup { place, compiler, .. } = setup;
        let trial = Trial::test(format!("{name}::{place}-{compiler}"), move || {
            match panic::catch_unwind(AssertUnwindSafe(|| test(setup))) {
                Err(payload) if !payload.is::<Packed>() => panic::resume_unwind(payload),
                _ => Ok(()),
            }
        });
        trial.with_ignored_flag(place.is_gpu())
    }
}
