//! Splitting kernel names.

use oxload_core::image::{KernelName, RegionName};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(1000)
    })]

    #[test]
    fn a_region_name_splits_into_the_parts_it_was_made_of(
        (device, file, line) in any::<(u32, u64, u32)>(),
        parent in "(_l|_|[0-9]|[a-fl]|_Z|_l7|__omp_offloading_1_2_){1,12}",
        count in any::<Option<u32>>(),
        suffix in r"|_debug__|_ctor|_dtor|_debug___omp_outlined|\.[0-9]",
    ) {
        let numbered = count.map(|count| format!("_{count}")).unwrap_or_default();
        let name = format!("__omp_offloading_{device:x}_{file:x}_{parent}_l{line}{numbered}{suffix}");
        let parts = RegionName { parent: parent.as_bytes(), line, count, suffix: suffix.as_bytes() };
        prop_assert_eq!(KernelName::split(name.as_bytes()), KernelName::Region(parts));
    }
}

#[test]
fn near_misses_are_left_whole() {
    for name in [
        "",
        "main_l30",
        ".internalized",
        "__omp_offloading_",
        "__omp_offloading_fd02_main_l30",
        "__omp_offloading_fd02__main_l30",
        "__omp_offloading_fd02_1a2b__l30",
        "__omp_offloading_fd02_1a2b_main_l",
        "__omp_offloading_fd02_1a2b_main_l4294967296",
    ] {
        assert_eq!(KernelName::split(name.as_bytes()), KernelName::Other(name.as_bytes()));
    }
}

#[test]
fn an_internalized_copy_names_its_original() {
    assert_eq!(KernelName::split(b"f.internalized"), KernelName::Internalized(b"f"));
}
