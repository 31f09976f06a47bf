//! Turning each test into one case for each setup.

use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;
use std::sync::Arc;

use libtest_mimic::{Arguments, Completion, Trial};

use crate::absent::{NotRun, excuse, excuse_without};
use crate::run::Packed;
use crate::{Compiler, Machine, Place, Setup};

/// The cases of a test binary. Those that need a GPU count as ignored, so `--ignored` runs them.
#[derive(Default)]
pub struct Suite {
    cases: Vec<Case>,
    repeats: Vec<Case>,
    /// Parts of names, each with a tool that those cases need.
    tools: Vec<(&'static str, &'static str)>,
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

    /// Says that the cases whose names hold `part` need `tool` on `PATH`.
    pub fn needs(&mut self, part: &'static str, tool: &'static str) {
        assert!(self.cases.iter().any(|case| case.name.contains(part)), "no case is {part}");
        self.tools.push((part, tool));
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

        let cases = self.cases.into_iter().chain(self.repeats);
        let trials = cases.map(|case| case.into_trial(&self.tools)).collect();
        libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
    }
}

impl Case {
    fn into_trial(self, tools: &[(&str, &'static str)]) -> Trial {
        let Self { name, setup, test } = self;
        let tools: Vec<_> = tools.iter().filter(|it| name.contains(it.0)).map(|it| it.1).collect();
        let Setup { place, compiler, .. } = setup;
        let attempt = move || {
            if !setup.has_compiler() {
                excuse(&format!("clang {compiler} is absent"));
            }
            tools.into_iter().for_each(excuse_without);
            test(setup);
        };
        let trial = Trial::ignorable_test(format!("{name}::{place}-{compiler}"), move || {
            let Err(payload) = panic::catch_unwind(AssertUnwindSafe(attempt)) else {
                return Ok(Completion::Completed);
            };
            match payload.downcast::<NotRun>() {
                Ok(not_run) => Ok(Completion::ignored_with(format!("not run: {}", not_run.0))),
                Err(payload) if payload.is::<Packed>() => Ok(Completion::Completed),
                Err(payload) => panic::resume_unwind(payload),
            }
        });
        trial.with_ignored_flag(place.is_gpu())
    }
}
