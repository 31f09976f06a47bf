// Kernels of several threads, blocking and not, call a function on the host.
// test: gpu-libc
#include "check.h"

enum { THREADS = 4, ROUNDS = 50 };
static long total;

#ifdef __NVPTX__
unsigned long long __llvm_omp_host_call(void *function, void *data, size_t bytes);
#else
static unsigned long long __llvm_omp_host_call(void *function, void *data, size_t bytes) { return 0; }
#endif
#pragma omp declare target(__llvm_omp_host_call)

static unsigned long long add(void *amount) {
  __atomic_fetch_add(&total, *(long *)amount, __ATOMIC_RELAXED);
  return 2 * *(long *)amount;
}

int main(void) {
  void *function = add;
#pragma omp parallel num_threads(THREADS)
  for (long round = 0; round < ROUNDS; round++) {
    long doubled[2];
#pragma omp target map(from : doubled[0]) is_device_ptr(function) nowait
    doubled[0] = __llvm_omp_host_call(function, &round, sizeof round);
#pragma omp taskwait
#pragma omp target map(from : doubled[1]) is_device_ptr(function)
    doubled[1] = __llvm_omp_host_call(function, &round, sizeof round);
    CHECK(doubled[0] == 2 * round && doubled[1] == 2 * round);
  }
  CHECK(total == THREADS * ROUNDS * (ROUNDS - 1));
  return finish();
}
