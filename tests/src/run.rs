//! Running an executable in a place, and proving that oxload served it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;
use std::{env, panic};

use wait_timeout::ChildExt;

use crate::folders::kit_being_packed;
use crate::{DriverLog, Machine, Outcome, Recipe, Setup};

/// The only variables of the caller's that a program sees, beside its library path.
const INHERITED: [&str; 3] = ["PATH", "HOME", "CUDA_VISIBLE_DEVICES"];

const EMULATOR: [&str; 3] = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"];
/// What the emulator adds to the standard error of a program that a signal ends.
const EMULATORS_NOTE: &str = "qemu: uncaught target signal";

/// Ends a test at its first run while a kit is packed.
pub(crate) struct Packed;

/// An executable, with its arguments and environment.
///
/// It runs in an empty folder, which is also its `TMPDIR`, with `OMP_TARGET_OFFLOAD=mandatory`.
#[derive(Clone, Debug)]
pub struct Run {
    setup: Setup,
    executable: PathBuf,
    launcher: Vec<OsString>,
    arguments: Vec<OsString>,
    variables: BTreeMap<OsString, OsString>,
    timeout: Duration,
    loads_oxload: bool,
}

impl Run {
    /// Prepares to run `executable` in the place of `setup`.
    pub fn new(setup: Setup, executable: PathBuf) -> Self {
        let mut folders = setup.library_path();
        folders.extend(env::var_os("LD_LIBRARY_PATH").iter().flat_map(env::split_paths));
        let inherited = INHERITED.iter().filter_map(|name| Some((name.into(), env::var_os(name)?)));
        let run = Self {
            setup,
            executable,
            launcher: Vec::new(),
            arguments: Vec::new(),
            variables: inherited.collect(),
            timeout: Duration::from_secs(120),
            loads_oxload: true,
        };
        let run = simulation(setup.machine).fold(run, |run, (name, value)| run.env(name, value));
        run.env("LD_LIBRARY_PATH", env::join_paths(folders).expect("no folder has a colon"))
            .env("OMP_TARGET_OFFLOAD", "mandatory")
            .env("KMP_WARNINGS", "off")
            .env("FAKE_CUDA_SM", setup.fake_sm().to_string())
    }

    /// The file that is run.
    pub fn executable(&self) -> &Path {
        &self.executable
    }

    /// Adds arguments.
    #[must_use]
    pub fn args(mut self, arguments: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Sets a variable.
    #[must_use]
    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// Unsets a variable.
    #[must_use]
    pub fn env_remove(mut self, name: &str) -> Self {
        self.variables.remove(OsStr::new(name));
        self
    }

    /// Puts a command in front of the executable, such as `valgrind -q`.
    #[must_use]
    pub fn through(mut self, launcher: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.launcher = launcher.into_iter().map(Into::into).collect();
        self
    }

    /// Sets how long the run may take before it counts as hung.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Says that oxload is linked into the executable, so that none of its libraries is loaded.
    #[must_use]
    pub fn embedded(mut self) -> Self {
        self.loads_oxload = false;
        self
    }

    /// Runs to the end. Panics on a hang, and unless oxload was the runtime.
    #[track_caller]
    pub fn run(&self) -> Outcome {
        if kit_being_packed().is_some() {
            panic::resume_unwind(Box::new(Packed));
        }
        let [folder, records] = [(); 2].map(|()| tempfile::tempdir().expect("a temporary folder"));
        let record = |name| records.path().join(name);
        let stream = |name| File::create(record(name)).expect("a temporary file");

        let mut words = self.words();
        let child = Command::new(words.next().expect("there is an executable"))
            .args(words)
            .env_clear()
            .env("TMPDIR", folder.path())
            .env("FAKE_CUDA_LOG", record("driver"))
            .env("LD_DEBUG", "libs")
            .env("LD_DEBUG_OUTPUT", record("loader"))
            .envs(&self.variables)
            .current_dir(&folder)
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(stream("stdout"))
            .stderr(stream("stderr"))
            .spawn();
        let (status, hung) = wait(child.expect("the program starts"), self.timeout);

        let outcome = Outcome {
            status,
            stdout: text_of(&record("stdout")),
            stderr: text_of(&record("stderr")).split(EMULATORS_NOTE).take(1).collect(),
            driver: DriverLog::new(text_of(&record("driver"))),
            libraries: libraries_started(records.path()),
            folder,
            place: self.setup.place,
            command: self.to_shell(),
        };
        assert!(!hung, "still running after {:?}\n{outcome}", self.timeout);
        self.assert_served_by_oxload(&outcome);
        outcome
    }

    #[track_caller]
    fn assert_served_by_oxload(&self, outcome: &Outcome) {
        let family =
            if self.setup.place.is_plugin() { "/libomptarget.rtl." } else { "/libomptarget." };
        let runtimes: Vec<_> = outcome.libraries.iter().filter(|it| it.contains(family)).collect();
        let all_ours = runtimes.iter().all(|it| Path::new(it).starts_with(self.setup.front_end()));
        assert!(
            all_ours && runtimes.is_empty() != self.loads_oxload,
            "the runtimes loaded were {runtimes:?}\n{outcome}"
        );
    }

    /// The command line.
    fn words(&self) -> impl Iterator<Item = OsString> {
        let emulator = self
            .setup
            .machine
            .is_emulated
            .then_some(EMULATOR)
            .into_iter()
            .flatten()
            .map(Into::into);
        let program = [self.executable.clone().into()].into_iter().chain(self.arguments.clone());
        self.launcher.clone().into_iter().chain(emulator).chain(program)
    }

    /// The run as a line to paste into a shell.
    fn to_shell(&self) -> String {
        let variables = (self.variables.iter())
            .filter(|(name, _)| !INHERITED.iter().any(|inherited| name == inherited))
            .map(|(name, value)| format!("{}={value:?}", name.display()));
        variables.chain(self.words().map(|word| format!("{word:?}"))).collect::<Vec<_>>().join(" ")
    }
}

/// The variables that make this machine seem to be `machine`.
fn simulation(machine: Machine) -> impl Iterator<Item = (&'static str, OsString)> {
    const SHIM: &str = "tests/fixtures/large_pages.c";
    let shim = || {
        let command = format!(r#"cc -O2 -Wall -shared -fPIC {SHIM} -o "$OUT""#);
        Recipe::new("large_pages.so", &command).input(SHIM).build()
    };
    let variables = [
        machine.cuda_version.map(|version| ("FAKE_CUDA_VERSION", version.to_string().into())),
        machine.shares_page_tables.then(|| ("FAKE_CUDA_HOST_PAGE_TABLES", "1".into())),
        machine.has_large_pages.then(|| ("LD_PRELOAD", shim().into())),
    ];
    variables.into_iter().flatten()
}

/// The status of `child`, and whether it hung and was killed with all that it started.
fn wait(mut child: Child, timeout: Duration) -> (ExitStatus, bool) {
    if let Some(status) = child.wait_timeout(timeout).expect("the child is ours") {
        return (status, false);
    }
    // SAFETY: the child leads a group of its own and is not reaped, so its id names no one else.
    unsafe { libc::killpg(child.id().cast_signed(), libc::SIGKILL) };
    (child.wait().expect("the child is ours"), true)
}

/// The text of a file, which is empty if nothing wrote it.
fn text_of(file: &Path) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into()
}

/// Every library that the loader reported starting. It writes one file for each process.
fn libraries_started(records: &Path) -> Vec<String> {
    let files = fs::read_dir(records).expect("the folder is ours").flatten();
    let reports: String = files
        .filter(|file| file.file_name().to_string_lossy().starts_with("loader."))
        .map(|file| text_of(&file.path()))
        .collect();
    reports.lines().filter_map(|line| Some(line.split_once("calling init: ")?.1.into())).collect()
}
