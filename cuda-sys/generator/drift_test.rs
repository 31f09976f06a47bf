//! Holds the committed bindings to the ones that the build script generates.

#[test]
fn committed_bindings_match_the_header() {
    let generated = include_str!(concat!(env!("OUT_DIR"), "/bindings.rs"));
    expect_test::expect_file![concat!(env!("CARGO_MANIFEST_DIR"), "/cuda-sys/src/bindings.rs")]
        .assert_eq(generated);
}
