//! Building a file once, for every checkout on the machine and for a GPU kit.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use crate::absent::excuse;
use crate::folders::{kit, kit_being_packed, output_of, prefix, root, toolchain};

/// The statuses of `scripts/ompcc` and of the shell when something that they need is absent.
const LACKS_A_TOOL: [i32; 2] = [77, 127];

/// A shell command that makes an executable, and the files that it reads.
///
/// It runs at the top of the checkout and writes `$OUT`, and may put more files beside that. It
/// names the installed tree as `$PREFIX` and the compilers' folder as `$OXLOAD_TOOLCHAIN`, since
/// its text is how a kit finds the result.
#[derive(Clone, Debug)]
pub struct Recipe {
    name: String,
    command: String,
    inputs: Vec<PathBuf>,
}

impl Recipe {
    /// A recipe for the executable `name`.
    pub fn new(name: &str, command: &str) -> Self {
        Self { name: name.into(), command: command.into(), inputs: Vec::new() }
    }

    /// Builds again when this file changes. A relative path starts at the top of the checkout.
    #[must_use]
    pub fn input(mut self, file: impl AsRef<Path>) -> Self {
        self.inputs.push(root().join(file));
        self
    }

    /// The executable, built now unless the cache or the kit has it.
    pub fn build(&self) -> PathBuf {
        let in_kit = Path::new("programs").join(self.folder_name(()));
        if let Some(kit) = kit() {
            let executable = kit.join(in_kit).join(&self.name);
            assert!(executable.exists(), "not built before the test's first run: {self:?}");
            return executable;
        }

        let folder = self.cached();
        if let Some(kit) = kit_being_packed() {
            // Several cases may share a program.
            static PACKING: Mutex<()> = Mutex::new(());
            let (_packing, target) = (PACKING.lock(), kit.join(in_kit));
            fs::create_dir_all(&target).expect("the kit is writable");
            output_of(Command::new("cp").arg("-RT").args([&folder, &target]));
        }
        folder.join(&self.name)
    }

    fn cached(&self) -> PathBuf {
        let read = |file| fs::read(file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
        let contents: Vec<_> = self.inputs.iter().map(read).collect();
        let cache = toolchain().join("programs");
        let folder = cache.join(self.folder_name((contents, env::var_os("GPU_ARCH"))));
        if folder.exists() {
            return folder;
        }

        fs::create_dir_all(&cache).expect("the cache is writable");
        let draft = tempfile::tempdir_in(&cache).expect("the cache is writable");
        let output = Command::new("sh")
            .args(["-ec", &self.command])
            .current_dir(root())
            .env("OUT", draft.path().join(&self.name))
            .env("PREFIX", prefix())
            .env("OXLOAD_TOOLCHAIN", toolchain())
            .env("PATH", path_with_compilers())
            .output()
            .expect("there is a shell");
        let complaint = String::from_utf8_lossy(&output.stderr);
        if output.status.code().is_some_and(|code| LACKS_A_TOOL.contains(&code)) {
            excuse(complaint.lines().last().unwrap_or_default());
        }
        assert!(output.status.success(), "{}:\n{complaint}", self.command);
        // Of two builders that race, the second fails to rename and uses the first one's result.
        if let Err(error) = fs::rename(draft.path(), &folder) {
            assert!(folder.exists(), "{folder:?}: {error}");
        }
        folder
    }

    fn folder_name(&self, version: impl Hash) -> String {
        let mut hasher = DefaultHasher::new();
        (&self.command, version).hash(&mut hasher);
        format!("{}-{:016x}", self.name, hasher.finish())
    }
}

/// `PATH`, on which a clang that was found there also has Debian's name, such as `clang-19`.
fn path_with_compilers() -> OsString {
    let mut path = toolchain().join("bin:").into_os_string();
    path.extend(env::var_os("PATH"));
    path
}
