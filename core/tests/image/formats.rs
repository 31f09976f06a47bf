//! Containers, and the images that are recognised but not read.

use oxload_core::image::{Containers, Image, ImageError, Target};

use crate::builder::{container, put};
use crate::sample;

const PTX: &[u8] = b".version 8.0\n";

fn target(bytes: &[u8]) -> Result<Target, ImageError> {
    Image::parse(bytes).map(|image| image.target())
}

#[test]
fn ptx_starts_with_its_version_after_any_comments() {
    assert_eq!(target(&sample("kernels.ptx")), Ok(Target::Ptx));
    assert_eq!(target(b" \r\n/* a\n*/ // b\n\t.version 8.0\0"), Ok(Target::Ptx));
    for text in ["", "// C\nint main() {}", "/*/ .version 8.0", "// .version 8.0", "kernel.cubin"] {
        assert_eq!(target(text.as_bytes()), Err(ImageError::UnknownFormat), "{text}");
    }
}

#[test]
fn a_fatbin_must_be_whole() {
    let fatbin = sample("kernels.fatbin");
    assert_eq!(target(&fatbin), Ok(Target::Fatbin));
    assert!(Image::parse(&fatbin).unwrap().elf().is_none());
    for length in [4, 16, fatbin.len() - 1] {
        assert_eq!(target(&fatbin[..length]), Err(ImageError::TruncatedFatbin));
    }
}

#[test]
fn bitcode_is_recognised() {
    assert_eq!(target(&container(b"BC\xc0\xde\x35\x14")), Ok(Target::Bitcode));
}

#[test]
fn containers_do_not_nest() {
    assert_eq!(target(&container(&container(PTX))), Err(ImageError::UnknownFormat));
}

#[test]
fn a_container_of_another_version_is_named_as_such() {
    let mut file = container(PTX);
    put(&mut file, 4, [3]);
    assert_eq!(target(&file), Err(ImageError::ContainerVersion(3)));
}

#[test]
fn a_container_of_version_2_holds_several_images_that_do_not_overlap() {
    let of = |images: [(usize, usize); 2], payloads: &[u8]| {
        let mut header = [0; 112];
        put(&mut header, 0, b"\x10\xff\x10\xad\x02");
        let [(first, first_size), (second, second_size)] = images;
        let fields = [(8, 112 + payloads.len()), (16, 32), (24, 2)];
        let entries = [(56, 112 + first), (64, first_size), (96, 112 + second), (104, second_size)];
        for (offset, value) in fields.into_iter().chain(entries) {
            put(&mut header, offset, value.to_le_bytes());
        }
        [&header, payloads].concat()
    };
    let file = of([(0, PTX.len()), (PTX.len(), 4)], &[PTX, b"BC\xc0\xde"].concat());
    let targets: Vec<_> = Image::parse_all(&file).map(|image| image.unwrap().target()).collect();
    assert_eq!(targets, [Target::Ptx, Target::Bitcode]);
    assert_eq!(Containers::new(&[&file[..], &container(PTX)].concat()).flatten().count(), 3);
    assert_eq!(target(&of([(0, 1000); 2], &[0; 1000])), Err(ImageError::BrokenContainer));
}

#[test]
fn a_container_cannot_point_outside_itself() {
    let (size, entry, strings, string_count, image, image_size) = (8, 16, 40, 48, 56, 64);
    for field in [size, entry, strings, string_count, image, image_size] {
        for value in [4096, 1 << 60, u64::MAX] {
            let mut file = [container(PTX), vec![0; 4000]].concat();
            put(&mut file, field, value.to_le_bytes());
            assert_eq!(target(&file), Err(ImageError::BrokenContainer), "{field}: {value}");
        }
    }
}

#[test]
fn a_section_is_walked_over_its_padding_up_to_the_first_damage() {
    let mut sizeless = container(PTX);
    put(&mut sizeless, 8, [0; 8]);
    let padding = vec![0; 3];
    let start = [container(PTX), padding.clone(), container(b"second"), padding].concat();
    let payloads = |section: &[u8]| -> Vec<_> {
        Containers::new(section).map(|item| item.map(|c| c.payload().len())).collect()
    };
    assert_eq!(payloads(&start), [Ok(PTX.len()), Ok(6)]);
    for damage in [&sizeless[..], b"junk"] {
        let section = [&start, damage, &container(PTX)].concat();
        assert_eq!(payloads(&section), [Ok(PTX.len()), Ok(6), Err(ImageError::BrokenContainer)]);
    }
}
