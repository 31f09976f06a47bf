//! What a run did, and the usual things to ask of it.

use std::fmt;
use std::process::ExitStatus;

use expect_test::expect_file;
use regex_lite::Regex;
use tempfile::TempDir;

use crate::folders::root;
use crate::{DriverLog, Place};

/// A finished run. It displays as everything needed to understand and repeat it.
#[derive(Debug)]
pub struct Outcome {
    /// How the program ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    /// What the fake driver saw, which is nothing in other places.
    pub driver: DriverLog,
    /// The path of each shared library that it or its children started.
    pub libraries: Vec<String>,
    /// The folder that it ran in, with whatever it left there.
    pub folder: TempDir,
    pub(crate) place: Place,
    pub(crate) command: String,
}

impl Outcome {
    /// Asserts status 0, and that the work went to the place's device and to no other.
    #[track_caller]
    pub fn assert_success(&self) -> &Self {
        assert!(self.status.success(), "{self}");
        let used_driver = self.libraries.iter().any(|library| library.contains("/libcuda.so"));
        let launched = self.driver.launches().next().is_some();
        match self.place {
            Place::Host => assert!(!launched, "a kernel went to the driver\n{self}"),
            Place::Fake | Place::FakePlugin => assert!(launched, "no kernel was launched\n{self}"),
            Place::Gpu | Place::GpuPlugin => assert!(used_driver, "no driver was opened\n{self}"),
        }
        self
    }

    /// Asserts success, with `ok` as the whole of standard output.
    #[track_caller]
    pub fn assert_ok(&self) -> &Self {
        assert!(self.stdout == "ok\n", "{self}");
        self.assert_success()
    }

    /// Asserts that the program ended by a signal or with a status other than 0.
    #[track_caller]
    pub fn assert_failure(&self) -> &Self {
        assert!(!self.status.success(), "{self}");
        self
    }

    /// Asserts that standard error is empty.
    #[track_caller]
    pub fn assert_quiet(&self) -> &Self {
        assert!(self.stderr.is_empty(), "{self}");
        self
    }

    /// Asserts that standard error holds `text`.
    #[track_caller]
    pub fn assert_stderr_has(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}\n{self}");
        self
    }

    /// Asserts that standard error, [`normalised`], is `tests/expected/NAME.txt`.
    /// `UPDATE_EXPECT=1` writes that file.
    #[track_caller]
    pub fn assert_stderr_is_stored(&self, name: &str) -> &Self {
        let file = root().join(format!("tests/expected/{name}.txt"));
        expect_file![file].assert_eq(&normalised(&self.stderr));
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { command, status, stdout, stderr, .. } = self;
        write!(f, "{command}\n{status}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}

/// `text` without what differs between builds and runs: addresses become `0xADDRESS`, the ids in
/// kernel names become `ID`, and a source file's path starts at the top of its checkout.
pub fn normalised(text: &str) -> String {
    let rules = [
        (r"0x0*[1-9a-f][0-9a-f]{6,}", "0xADDRESS"),
        (r"(__omp_offloading_+)[0-9a-f]+_[0-9a-f]+_", "${1}ID_"),
        (r"/[\w./-]*/((tests|examples|bench)/)", "$1"),
    ];
    rules.into_iter().fold(text.into(), |text, (pattern, stand_in)| {
        Regex::new(pattern).expect("the pattern is valid").replace_all(&text, stand_in).into()
    })
}
