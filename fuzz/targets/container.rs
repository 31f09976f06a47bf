//! A `.llvm.offloading` section, and the images in it.

#![no_main]

use libfuzzer_sys::fuzz_target;
use oxload_core::image::{Containers, Image};

fuzz_target!(|section: &[u8]| {
    let mut payload_bytes = 0;
    for container in Containers::new(section).flatten() {
        payload_bytes += container.payload().len();
        for value in [container.triple(), container.arch()].into_iter().flatten() {
            assert!(!value.is_empty() && !value.contains(&0));
        }
        if let Ok(image) = container.image() {
            assert!(std::ptr::eq(image.bytes(), container.payload()));
        }
    }
    assert!(payload_bytes <= section.len(), "payloads overlap, so reading all is not linear");

    if let Ok(image) = Image::parse(section) {
        assert_eq!(Image::parse(image.bytes()).map(|bare| bare.target()), Ok(image.target()));
    }
});
