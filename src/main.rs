//! The `oxload` command.

fn main() {}
