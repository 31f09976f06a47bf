//! Loom's atomics.

pub use loom::sync::atomic::*;

/// Loom may order a store before a swap that did not read it, which the memory model forbids. A lock
/// would then stay taken for ever, so this stores by swapping.
#[derive(Default)]
pub struct AtomicBool(loom::sync::atomic::AtomicBool);

impl AtomicBool {
    pub fn store(&self, value: bool, order: Ordering) {
        self.0.swap(value, order);
    }
}

impl std::ops::Deref for AtomicBool {
    type Target = loom::sync::atomic::AtomicBool;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
