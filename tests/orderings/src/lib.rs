//! Runs the core's lock-free code under loom, which tries the orders of threads and the stale values
//! that the memory model allows. An x86 processor, and so `qemu-user` on one, shows few of those.
//!
//! Each `#[path]` is a file of the core, unchanged. The rest of each module stands in for what that
//! file imports.

#![cfg(test)]
#![allow(dead_code, reason = "the core's files have more than is checked here")]

// This makes `core::sync::atomic` loom's.
extern crate self as core;
use std::ops;
mod sync {
    pub(crate) use crate::atomic;
}

pub mod atomic;
mod base;
mod device;
mod queue;
mod region;

type Result<T> = std::result::Result<T, ()>;

/// Runs `test` in every order that has up to three preemptions.
fn check(test: impl Fn() + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(test);
}

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}
