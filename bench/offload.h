// The harness, for programs that offload.
#pragma once
#include "harness.h"
#include <omp.h>

/// Ends the program unless regions run on a device. This also starts the runtime.
static inline void require_device(void) {
  int on_host = 1;
#pragma omp target map(from : on_host)
  on_host = omp_is_initial_device();
  if (!on_host) return;
  fputs("the region ran on the host: no device is in use\n", stderr);
  exit(EXIT_UNUSABLE);
}

/// A new array of `first`, `first + 1` and so on.
static inline double *counting_from(double first, size_t n) {
  double *values = allocated(malloc(n * sizeof *values));
  for (size_t i = 0; i < n; i++) values[i] = first + (double)i;
  return values;
}

#pragma omp begin declare target
/// Takes `steps` dependent steps of a random generator: work that no compiler or device can shorten.
static inline unsigned churn(unsigned state, size_t steps) {
  for (size_t i = 0; i < steps; i++) state = (state ^ state >> 15) * 1664525 + 1013904223;
  return state;
}
#pragma omp end declare target
