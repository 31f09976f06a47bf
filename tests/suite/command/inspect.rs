//! `oxload inspect` on each kind of file.

use std::fs;
use std::path::Path;
use std::process::Command;

use oxload_tests::{Compiler, Place, Program, Setup, Suite, root};
use serde_json::{Value, json};

use super::{add_once, assert_has, ends_with, oxload};

const SOURCE: &str = "tests/fixtures/inspected.cpp";

pub fn add(suite: &mut Suite) {
    suite.add("inspect::a_stripped_program", &[Place::Fake], Compiler::ALL, a_stripped_program);
    let with_requires = [Compiler::Clang19, Compiler::Clang22];
    suite.add(
        "inspect::objects_and_libraries",
        &[Place::Fake],
        &with_requires,
        objects_and_libraries,
    );
    add_once(suite, "inspect::a_cubin", |_| a_cubin());
    add_once(suite, "inspect::resources", |_| resources());
    add_once(suite, "inspect::other_files", other_files);
}

fn images(file: &Path) -> Vec<Value> {
    let text = ends_with(0, oxload(&["inspect", "--json"]).arg(file)).0;
    serde_json::from_str::<Value>(&text).unwrap()["images"].as_array().unwrap().clone()
}

fn a_stripped_program(setup: Setup) {
    let program = Program::new(SOURCE).flags("-s").build(setup);
    let mut images = images(program.executable());
    images.sort_by_key(|image| image["format"].to_string());
    let architectures: Vec<_> = images.iter().map(|image| &image["architecture"]).collect();
    assert_eq!(architectures, ["sm_90", "x86_64"]);
    for image in &images {
        assert_eq!(image["kernels"][0]["function"], "heat::sum(int)");
        assert_eq!(image["kernels"][0]["line"], 13);
        assert_eq!(
            image["globals"],
            json!([{"name": "weights", "symbol": "weights", "bytes": 800}])
        );
        assert_eq!(image["requires"], json!([]));
    }

    let row = match setup.compiler {
        Compiler::Clang16 => "  SPMD                   -          - ",
        _ => "  SPMD                  64    8.0 KiB ",
    };
    let table = ends_with(0, oxload(&["inspect"]).arg(program.executable())).0;
    assert_has(&table, row);
    assert_has(&table, "%  heat::sum(int) @ 13\n");
}

fn objects_and_libraries(setup: Setup) {
    let [object, shared] = ["-c", "-shared -fPIC"]
        .map(|flags| Program::new(SOURCE).flags("-DSHARED").flags(flags).build(setup));
    let folder = tempfile::tempdir().unwrap();
    let archive = folder.path().join("libheat.a");
    ends_with(0, Command::new("ar").arg("rc").args([&archive, object.executable()]));

    for file in [object.executable(), shared.executable(), &archive] {
        let images = images(file);
        let image = images.iter().find(|image| image["architecture"] == "sm_90").unwrap();
        assert_eq!(image["kernels"][0]["function"], "heat::sum(int)");
        assert_eq!(image["requires"], json!(["unified_shared_memory"]));
        assert_eq!(image["member"].as_str(), (file == archive).then_some("inspected"));
    }
}

fn a_cubin() {
    let images = images(&root().join("core/tests/image/samples/cubins/cuda13-sm_120.cubin"));
    assert_eq!(images[0]["architecture"], "sm_120");
    assert_eq!(images[0]["kernels"][0]["function"], "report(int)");
    assert_eq!(images[0]["globals"][0]["name"], "factor");
}

/// `ptxas -v` gave the same figures, with 176 bytes of spill stores and as many of loads.
fn resources() {
    let cubin = root().join("core/tests/image/samples/hungry.cubin");
    let table = ends_with(0, oxload(&["inspect"]).arg(cubin)).0;
    assert_has(&table, "REGS    STACK  SPILLS    SHARED  OCCUPANCY  KERNEL\n");
    assert_has(&table, "  32    128 B      44       0 B       100%  spilling\n");
    assert_has(&table, "  12    200 B       0  39.1 KiB        31%  tiled\n");
}

fn other_files(setup: Setup) {
    assert_has(&ends_with(1, &mut oxload(&["inspect", "/bin/sh"])).0, "no OpenMP device code");

    let folder = tempfile::tempdir().unwrap();
    let whole = fs::read(Program::new(SOURCE).build(setup).executable()).unwrap();
    fs::write(folder.path().join("half"), &whole[..whole.len() / 2]).unwrap();
    fs::write(folder.path().join("empty"), "").unwrap();
    for (name, cause) in [
        ("half", "shorter than its headers say"),
        ("empty", "it is not a cubin"),
        ("absent", "No such file"),
        (".", "not a regular file"),
    ] {
        assert_has(&ends_with(2, oxload(&["inspect", name]).current_dir(&folder)).1, cause);
    }
}
