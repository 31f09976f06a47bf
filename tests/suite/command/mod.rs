//! The `oxload` command, as a user runs it.

mod doctor;
mod inspect;
mod profile;
mod ranks;
mod run;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use oxload_tests::{Compiler, Place, Setup, Suite, prefix};

pub fn add(suite: &mut Suite) {
    doctor::add(suite);
    inspect::add(suite);
    profile::add(suite);
    ranks::add(suite);
    run::add(suite);
    add_once(suite, "command::explains_itself", |_| explains_itself());
}

/// Adds a test that no compiler or device makes a difference to.
fn add_once(suite: &mut Suite, name: &str, test: fn(Setup)) {
    suite.add(name, &[Place::Host], &[Compiler::Clang19], test);
}

pub fn executable() -> PathBuf {
    prefix().join("bin/oxload")
}

/// `oxload` and these words, to put in front of a program.
fn launcher(words: &[&str]) -> Vec<OsString> {
    [executable().into()].into_iter().chain(words.iter().map(Into::into)).collect()
}

/// `oxload` with these arguments, in an environment that is empty but for `PATH`.
fn oxload(arguments: &[&str]) -> Command {
    let mut command = Command::new(executable());
    command.args(arguments).env_clear().env("PATH", "/usr/bin:/bin");
    command
}

/// The standard output and error of a command that must end with `status`.
#[track_caller]
fn ends_with(status: i32, command: &mut Command) -> (String, String) {
    let output = command.output().expect("the command starts");
    assert_eq!(output.status.code(), Some(status), "{command:?}\n{output:?}");
    let text = |bytes| String::from_utf8(bytes).expect("the output is text");
    (text(output.stdout), text(output.stderr))
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

fn explains_itself() {
    let version = ends_with(0, &mut oxload(&["--version"])).0;
    assert_eq!(version, concat!("oxload ", env!("CARGO_PKG_VERSION"), "\n"));
    assert_has(&ends_with(2, &mut oxload(&["docter"])).1, "'doctor'");

    let installed =
        |file: &str| std::fs::read_to_string(prefix().join("share").join(file)).unwrap();
    for action in ["run", "inspect", "doctor", "profile", "check"] {
        let help = ends_with(0, &mut oxload(&[action, "--help"])).0;
        assert_has(&help, &format!("Examples:\n  oxload {action}"));
        assert_has(&installed(&format!("man/man1/oxload-{action}.1")), "Exit status");
        assert_has(&installed("zsh/site-functions/_oxload"), &format!("({action})"));
    }

    let complete = r#"source "$0"; COMP_WORDS=(oxload run --g) COMP_CWORD=2
        _oxload oxload --g run; echo "${COMPREPLY[@]}""#;
    let script = prefix().join("share/bash-completion/completions/oxload");
    let offered = ends_with(0, Command::new("bash").args(["-c", complete]).arg(script)).0;
    assert_eq!(offered, "--gpu-per-rank\n");
}
