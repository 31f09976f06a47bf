//! Each file in `tests/programs` prints `ok`, wherever its `test:` lines say that it runs.

use std::fmt::Display;
use std::fs;

use oxload_tests::{Compiler, Place, Program, Setup, Suite, root};

const FOLDER: &str = "tests/programs";
/// What the old compilers build too. Between them these make every kind of call.
const FOR_OLD_COMPILERS: &[(&str, &[Place], &[Compiler])] = &[
    ("constructors", &[Place::Host], Compiler::OLD),
    // The fake cannot find the twins of clang 14's constructors.
    ("constructors", &[Place::Fake], &[Compiler::Clang15]),
    ("deep_copy", &[Place::Host, Place::Fake], Compiler::OLD),
    ("host_pointers", WITHOUT_A_GPU, Compiler::OLD),
    ("kernels", WITHOUT_A_GPU, Compiler::OLD),
    // Clang 14's fails under LLVM 14's own runtime too.
    ("nowait", WITHOUT_A_GPU, &[Compiler::Clang15]),
    ("several_devices", WITHOUT_A_GPU, Compiler::OLD),
];
const FLANG: &[Compiler] = &[Compiler::Clang22];
const WITHOUT_A_GPU: &[Place] = &[Place::Host, Place::Fake, Place::FakePlugin];

pub fn add(suite: &mut Suite) {
    let files = fs::read_dir(root().join(FOLDER)).expect("the programs are there").flatten();
    let mut files: Vec<_> = files.map(|file| file.file_name().display().to_string()).collect();
    files.sort();
    for file in files {
        if let Some((name, "c" | "cpp" | "f90")) = file.split_once('.') {
            let case = Case::read(&format!("{FOLDER}/{file}"));
            let (places, compilers) = (case.places.clone(), case.compilers.clone());
            for (_, places, compilers) in FOR_OLD_COMPILERS.iter().filter(|old| old.0 == name) {
                let case = case.clone();
                suite.add(&format!("programs::{name}"), places, compilers, move |on| case.run(on));
            }
            let ahead = Case {
                variables: [&case.variables[..], &[("OXLOAD_ASYNC".into(), "1".into())]].concat(),
                quiet: false,
                ..case.clone()
            };
            let on_gpus: Vec<_> = places
                .iter()
                .copied()
                .filter(|it| matches!(it, Place::Fake | Place::Gpu))
                .collect();
            let newest = compilers.iter().copied().rfind(|&it| it != Compiler::Clang23);
            suite.add(
                &format!("run_ahead::programs::{name}"),
                &on_gpus,
                newest.as_slice(),
                move |on| ahead.run(on),
            );
            for compiler in compilers {
                // Clang 23 cannot link every program's cubin.
                let links = |&place: &Place| compiler != Compiler::Clang23 || place == Place::Host;
                let places: Vec<_> = places.iter().copied().filter(links).collect();
                let case = case.clone();
                suite.add(&format!("programs::{name}"), &places, &[compiler], move |on| {
                    case.run(on);
                });
            }
        }
    }
}

#[derive(Clone)]
struct Case {
    program: Program,
    places: Vec<Place>,
    compilers: Vec<Compiler>,
    variables: Vec<(String, String)>,
    quiet: bool,
}

impl Case {
    fn read(source: &str) -> Self {
        let mut case = Self {
            program: Program::new(source),
            places: Place::ALL.into(),
            compilers: if source.ends_with(".f90") { FLANG } else { Compiler::WITH_23 }.into(),
            variables: Vec::new(),
            quiet: true,
        };
        let text = fs::read_to_string(root().join(source)).expect("the source is text");
        for line in text.lines() {
            let Some(directive) = line.strip_prefix("// test: ").or(line.strip_prefix("! test: "))
            else {
                continue;
            };
            match directive.split_once(' ').unwrap_or((directive, "")) {
                ("places", names) => case.places = pick(Place::ALL, names),
                ("compilers", names) => case.compilers = pick(Compiler::WITH_23, names),
                ("flags", flags) => case.program = case.program.flags(flags),
                ("library", flags) => case.program = case.program.library(flags),
                ("env", setting) => {
                    let (name, value) = setting.split_once('=').expect("env takes NAME=VALUE");
                    case.variables.push((name.into(), value.into()));
                }
                ("gpu-libc", "") => {
                    case.program = case.program.gpu_libc();
                    (case.places, case.compilers) = (vec![Place::Gpu], vec![Compiler::Clang22]);
                }
                ("stderr", "") => case.quiet = false,
                _ => panic!("{source}: cannot read {line:?}"),
            }
        }
        case
    }

    fn run(&self, setup: Setup) {
        let run = self.program.build(setup);
        let outcome = self.variables.iter().fold(run, |run, (name, to)| run.env(name, to)).run();
        outcome.assert_ok();
        if self.quiet {
            outcome.assert_quiet();
        }
    }
}

/// The `choices` that `names` lists.
fn pick<T: Copy + Display>(choices: &[T], names: &str) -> Vec<T> {
    let named = |name| choices.iter().find(|choice| choice.to_string() == name);
    names.split(' ').map(|name| *named(name).unwrap_or_else(|| panic!("unknown: {name}"))).collect()
}
