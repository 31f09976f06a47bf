//! `oxload run` wins over LLVM's runtime or says why it cannot, and is otherwise not there.
//! The harness fails any run in which another libomptarget was loaded.

use std::fs::{self, Permissions};
use std::iter;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use oxload_tests::{Compiler, Place, Program, Recipe, Run, Setup, Suite, prefix, root, toolchain};

use super::{add_once, assert_has, ends_with, launcher, oxload};

const GREETING: &str = "tests/fixtures/greeting.c";

pub fn add(suite: &mut Suite) {
    suite.add("run::wins_over_the_path", &[Place::Host], Compiler::ALL, |setup| {
        let llvm = toolchain().join(format!("llvm-{}", setup.compiler));
        let run = Program::new(GREETING).build(setup).env("LD_LIBRARY_PATH", llvm);
        let outcome = run.through(launcher(&["run"])).run();
        let is_audited = outcome.assert_ok().libraries.iter().any(|it| it.contains("audit"));
        assert!(!is_audited, "a plain program pays for an auditor\n{outcome}");
    });
    suite.add("run::wins_over_rpath", Place::DROP_IN, Compiler::ALL, |setup| {
        let program = Program::new("tests/programs/interop_stream.c").flags(&rpath(setup.compiler));
        under_oxload(program.build(setup), &[]).run().assert_ok();
    });
    suite.add("run::runs_ahead_on_request", &[Place::Fake], Compiler::ALL, |setup| {
        let waits = |words| {
            let run = Program::new("tests/fixtures/run_ahead.c").build(setup).args(["chain"]);
            under_oxload(run.env("FAKE_CUDA_NOT_READY", "0"), words)
                .run()
                .assert_ok()
                .driver
                .waits()
        };
        assert!(waits(&["--async"]) < 100 && waits(&[]) > 1000);
    });
    add_once(suite, "run::wins_in_a_script", wins_in_a_script);
    add_once(suite, "run::wins_in_a_child", wins_in_a_child);
    add_once(suite, "run::wins_in_python", wins_in_python);
    add_once(suite, "run::leaves_room_for_static_tls", |_| leaves_room_for_static_tls());
    add_once(suite, "run::is_the_program", |_| is_the_program());
    add_once(suite, "run::adds_no_current_directory", |_| adds_no_current_directory());
    add_once(suite, "run::says_why_not", says_why_not);
    add_once(suite, "run::can_be_moved", |_| can_be_moved());
}

/// The flags that tie a program to LLVM's folder, as Spack's builds are.
fn rpath(compiler: Compiler) -> String {
    format!(r#"-Wl,--disable-new-dtags,-rpath,"$OXLOAD_TOOLCHAIN/llvm-{compiler}""#)
}

/// Puts `oxload run WORDS` in front.
fn under_oxload(run: Run, words: &[&str]) -> Run {
    let words: Vec<_> = iter::once("run").chain(words.iter().copied()).collect();
    run.through(launcher(&words))
}

fn wins_in_a_script(setup: Setup) {
    let run = Program::new(GREETING).build(setup).env("LLVM", toolchain().join("llvm-19"));
    under_oxload(run, &["sh", "-c", r#"LD_LIBRARY_PATH=$LLVM "$0""#]).run().assert_ok();
}

fn wins_in_a_child(setup: Setup) {
    let child = Program::new(GREETING).flags(&rpath(setup.compiler)).build(setup);
    let parent = Program::new(GREETING).flags(r#"-DTHEN='"CHILD"'"#).build(setup);
    let outcome = under_oxload(parent.env("CHILD", child.executable()), &[]).run();
    assert_eq!(outcome.assert_success().stdout, "ok\nok\n");
}

/// The two libraries ask for the runtime under different names.
fn wins_in_python(setup: Setup) {
    let [new, old] = [Compiler::Clang19, Compiler::Clang16].map(|compiler| {
        let flags = format!("-DLIBRARY -fPIC -shared {}", rpath(compiler));
        Program::new(GREETING).flags(&flags).build(Setup { compiler, ..setup })
    });
    let script = "import ctypes, sys; [ctypes.CDLL(name).greet() for name in sys.argv[1:]]";
    let run = under_oxload(new.args([old.executable()]), &["/usr/bin/python3", "-c", script]);
    assert_eq!(run.run().assert_success().stdout, "ok\nok\n");
}

fn leaves_room_for_static_tls() {
    let build = r#"echo '__thread char a[4000]; char *f(void) { return a; }' |
        cc -xc - -shared -fPIC -ftls-model=initial-exec -o "$OUT""#;
    let library = Recipe::new("static-tls.so", build).build();
    let mut command = oxload(&["run", "env"]);
    command.arg(format!("LD_PRELOAD={}", library.display())).arg("true");
    assert_eq!(ends_with(0, &mut command).1, "");
}

fn is_the_program() {
    let arguments = ["run", "printf", "[%s]", "--help", "--", "", "a b", "--gpu-per-rank"];
    assert_eq!(ends_with(0, &mut oxload(&arguments)).0, "[--help][--][][a b][--gpu-per-rank]");
    assert_eq!(ends_with(42, &mut oxload(&["run", "sh", "-c", "echo $0; exit 42"])).0, "sh\n");

    let mut child = oxload(&["run", "sleep", "60"]).spawn().unwrap();
    ends_with(0, Command::new("sh").args(["-c", &format!("kill -USR1 {}", child.id())]));
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGUSR1));
}

fn adds_no_current_directory() {
    let ours = prefix().join("lib/oxload").canonicalize().unwrap().display().to_string();
    for (given, others) in [("", ""), (":", ""), ("/a::/b:", ":/a:/b"), (&ours, "")] {
        let mut command = oxload(&["run", "printenv", "LD_LIBRARY_PATH"]);
        let path = ends_with(0, command.env("LD_LIBRARY_PATH", given)).0;
        assert_eq!(path, format!("{ours}{others}\n"));
    }
}

fn says_why_not(setup: Setup) {
    let folder = tempfile::tempdir().unwrap();
    let refusal = |status, name| ends_with(status, oxload(&["run", name]).current_dir(&folder)).1;
    fs::write(folder.path().join("plain"), "").unwrap();
    assert_has(&refusal(127, "./absent"), "No such file");
    assert_has(&refusal(127, "plain"), "write ./plain");
    assert_has(&refusal(126, "./plain"), "Permission denied");
    assert_has(&refusal(127, "a\x1b[2J"), r"a\u{1b}[2J");

    let stubs = "-Wl,--defsym=__tgt_register_lib=main,--defsym=__tgt_unregister_lib=main";
    let built_in = Program::new(GREETING).flags(stubs).build(setup);
    assert_has(&refusal(125, built_in.executable().to_str().unwrap()), "runtime linked in");

    // Only root can give a file away, and to anyone else `su` belongs to another user.
    let setuid = folder.path().join("setuid");
    fs::copy("/bin/true", &setuid).unwrap();
    let is_root = std::os::unix::fs::chown(&setuid, Some(1), None).is_ok();
    fs::set_permissions(&setuid, Permissions::from_mode(0o4755)).unwrap();
    assert_has(&refusal(125, if is_root { "./setuid" } else { "su" }), "set-user-ID");
}

fn can_be_moved() {
    let folder = tempfile::tempdir_in(root().join("build")).unwrap();
    let in_copy = |name: &str, status| {
        let copy = folder.path().join(name);
        ends_with(0, Command::new("cp").arg("-RPl").args([prefix(), &copy]));
        if name == "damaged" {
            fs::remove_file(copy.join("lib/oxload/libomptarget.oxload.so")).unwrap();
        }
        ends_with(
            status,
            Command::new(copy.join("bin/oxload")).args(["run", "cat", "/proc/self/maps"]),
        )
    };
    assert_has(&in_copy("a b", 0).0, "/a b/lib/oxload/liboxload_audit.so");
    assert_has(&in_copy("a:b", 125).1, "move oxload elsewhere");
    assert_has(&in_copy("damaged", 125).1, "not fully installed");
}
