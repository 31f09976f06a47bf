// Whether a device can reach memory that is not its own.
#pragma once
#include "check.h"
#include "driver.h"

static int accessible(void *start, size_t bytes, int device) {
  return RUNTIME(int, omp_target_is_accessible, void *, size_t, int)(start, bytes, device);
}

static void kernels_reach(omp_allocator_handle_t allocator) {
  enum { COUNT = 1 << 16 };
  int *numbers = omp_alloc(COUNT * sizeof *numbers, allocator);
  CHECK(accessible(numbers, COUNT * sizeof *numbers, DEVICE));
  numbers[COUNT - 1] = 1;
#pragma omp target is_device_ptr(numbers)
  numbers[COUNT - 1] += 1;
  CHECK(numbers[COUNT - 1] == 2);
  omp_free(numbers, allocator);
}
