//! Splitting, demangling and showing a name.

#![no_main]

use libfuzzer_sys::fuzz_target;
use oxload_core::image::KernelName;
use oxload_text::{Demangled, Readable};

fuzz_target!(|name: &[u8]| {
    match KernelName::split(name) {
        KernelName::Region(region) => {
            assert!(!region.parent.is_empty() && name.ends_with(region.suffix));
        }
        KernelName::Internalized(function) => {
            assert_eq!([function, b".internalized"].concat(), name)
        }
        KernelName::Other(whole) => assert_eq!(whole, name),
    }
    let shown = format!("{} {}", Readable(name), Demangled(name));
    assert!(!shown.contains(char::is_control));
});
