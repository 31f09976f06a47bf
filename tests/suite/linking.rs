//! How the libraries bind, when others in the process export the same names.

use std::process::Command;

use oxload_tests::{Compiler, Place, Suite, prefix};

pub fn add(suite: &mut Suite) {
    suite.add("linking::own_calls_stay_inside", &[Place::Host], &[Compiler::Clang19], |_| {
        for library in ["libomptarget.oxload.so", "plugin/libomptarget.rtl.cuda.so"] {
            let path = prefix().join("lib/oxload").join(library);
            let listing = Command::new("readelf").args(["--relocs", "--wide"]).arg(path).output();
            let listing = String::from_utf8(listing.unwrap().stdout).unwrap();
            assert!(listing.contains(" malloc@"), "{listing}");
            let is_ours = |line: &&str| line.contains(" __tgt_") || line.contains(" omp_");
            assert_eq!(listing.lines().find(is_ours), None, "{library}");
        }
    });
}
