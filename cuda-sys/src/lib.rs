//! The CUDA driver API, opened at run time.

#![no_std]
