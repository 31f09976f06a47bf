//! A GPU offload runtime that neither formats nor allocates behind your back.

#![no_std]

pub mod image;
