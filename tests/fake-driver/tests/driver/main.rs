//! Tests of the fake, through the table that the runtime uses.

// Every block is a driver call on values that the test has just made.
#![allow(clippy::undocumented_unsafe_blocks)]

#[macro_use]
mod support;

mod lateness;
mod rules;
mod settings;
mod twin;
mod versions;
