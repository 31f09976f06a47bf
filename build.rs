//! Build-time work for the root package. A default build needs no CUDA toolkit and no libclang.

#[path = "src/bundle/pack.rs"]
mod bundle;
#[cfg(feature = "bindgen")]
#[path = "cuda-sys/generator/mod.rs"]
mod generator;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    bundle::pack();
    #[cfg(feature = "bindgen")]
    generator::write_bindings();
}
