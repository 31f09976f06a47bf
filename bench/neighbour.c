// What a runtime does to those that share its cores. `run` also runs this bound to one core.
#include "offload.h"

// A kernel of n serial steps, tens of milliseconds on a GPU, timed by `clock`.
static void long_kernel(clockid_t clock, size_t n) {
  unsigned expected = churn(1, n);
  TIMED_BY(clock, 1) {
    unsigned state = 1;
#pragma omp target map(tofrom : state)
    state = churn(state, n);
    check(state == expected);
  }
}

static void long_kernel_wall(size_t n) { long_kernel(CLOCK_MONOTONIC, n); }
static void long_kernel_cpu(size_t n) { long_kernel(CLOCK_PROCESS_CPUTIME_ID, n); }

static void increment(double *values, size_t n) {
  double before = values[n - 1];
#pragma omp target teams distribute parallel for map(tofrom : values[0 : n])
  for (size_t i = 0; i < n; i++) values[i] += 1;
  check(values[n - 1] == before + 1);
}

// One thread maps n doubles there and back.
static void alone(size_t n) {
  double *values = counting_from(0, n);
  TIMED increment(values, n);
  for (size_t i = 0; i < n; i++) check(values[i] == values[0] + (double)i);
  free(values);
}

// Four threads to a core do the same at once. An operation is one region of any thread.
static void crowd(size_t n) {
  enum { REGIONS = 16 };
  int threads = 4 * omp_get_num_procs();
  double *values = counting_from(0, threads * n);
  TIMED_BY(CLOCK_MONOTONIC, threads * REGIONS) {
#pragma omp parallel num_threads(threads)
    for (int r = 0; r < REGIONS; r++) increment(values + omp_get_thread_num() * n, n);
  }
  for (size_t i = 0; i < threads * n; i++) check(values[i] == values[0] + (double)i);
  free(values);
}

static const struct bench_case CASES[] = {
    {"long_kernel_wall", long_kernel_wall, 2000000},
    {"long_kernel_cpu", long_kernel_cpu, 2000000},
    {"alone_1k", alone, 1 << 7},
    {"alone_32m", alone, 1 << 22},
    {"crowd_1k", crowd, 1 << 7},
    {"crowd_512k", crowd, 1 << 16},
};

int main(int argc, char **argv) {
  require_device();
  RUN_CASES(CASES, argc, argv);
}
