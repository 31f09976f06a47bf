//! Each module of a crate imports only from those above it in the table on the crate's page.

use std::fs;
use std::path::{Path, PathBuf};

use oxload_tests::{Compiler, Place, Suite, root};

pub fn add(suite: &mut Suite) {
    for name in ["core", "process", "diagnostics", "plugin"] {
        let test = move |_| has_no_upward_import(&root().join(name).join("src"));
        suite.add(&format!("layers::{name}"), &[Place::Host], &[Compiler::Clang19], test);
    }
}

fn has_no_upward_import(folder: &Path) {
    let page = fs::read_to_string(folder.join("lib.rs")).unwrap();
    let layers: Vec<_> =
        page.lines().filter_map(|row| row.strip_prefix("//! | `")?.split('`').next()).collect();
    for file in files_in(folder).into_iter().filter(|file| *file != folder.join("lib.rs")) {
        let top = file.strip_prefix(folder).unwrap().iter().next().unwrap();
        let module = Path::new(top).file_stem().unwrap().to_str().unwrap();
        if page.contains(&format!("#[cfg(test)]\nmod {module};")) {
            continue;
        }
        let level = layers.iter().position(|&layer| layer == module);
        let higher = &layers[level.unwrap_or_else(|| panic!("the table lacks `{module}`")) + 1..];
        let upward = imports_of(&file).into_iter().find(|name| higher.contains(&name.as_str()));
        assert_eq!(upward, None, "in {}", file.display());
    }
}

fn files_in(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_in(&entry.unwrap().path())).collect(),
        Err(_) => {
            path.extension().filter(|&it| it == "rs").map(|_| path.into()).into_iter().collect()
        }
    }
}

/// The first name of each path from the crate's root, outside comments.
fn imports_of(file: &Path) -> Vec<String> {
    let text = fs::read_to_string(file).unwrap();
    let code: String = text.lines().filter_map(|line| line.split("//").next()).collect();
    let first_name = |path: &str| {
        path.trim_start().chars().take_while(|&it| it == '_' || it.is_alphanumeric()).collect()
    };
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(group) => group.split(';').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.map(first_name).collect()
}
