// What floor_kernels.c and its callers agree on.
#pragma once

/// Threads to a block.
enum { BLOCK = 128 };

/// Two arrays of one block each, small enough to travel as a kernel's parameter.
struct payload { double words[2 * BLOCK]; };
