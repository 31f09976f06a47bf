// What the test programs share: CHECK notes a failure and goes on, and `return finish()` ends main.
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check((condition), __LINE__, #condition)
#define DEVICE omp_get_default_device()
#define HOST omp_get_initial_device()
#define PRESENT(address) (omp_target_is_present((address), DEVICE) != 0)

static int failures;

static inline void check(int holds, int line, const char *condition) {
  if (!holds && __atomic_fetch_add(&failures, 1, __ATOMIC_RELAXED) < 20)
    printf("FAIL: line %d: %s\n", line, condition), fflush(stdout);
}

// The device's copy of a mapped int, read without touching the mapping.
static inline int on_device(const int *host) {
  int value = -1;
  void *address = omp_get_mapped_ptr(host, DEVICE);
  CHECK(address && !omp_target_memcpy(&value, address, sizeof value, 0, 0, HOST, DEVICE));
  return value;
}

static inline int finish(void) {
  int on_host = 1;
#pragma omp target map(from : on_host)
  on_host = omp_is_initial_device();
  CHECK(!on_host);
  if (!failures) puts("ok");
  return failures != 0;
}
