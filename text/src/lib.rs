//! Words for oxload's journal records and kernel names.

#![no_std]
