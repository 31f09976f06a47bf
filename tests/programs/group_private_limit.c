// Clang 23's `dyn_groupprivate`, and the routine that gives its limit.
// test: compilers 23
// test: places host
// test: flags -fopenmp-version=61 -w
#include "check.h"

int main(void) {
  size_t limit = omp_get_gprivate_limit(DEVICE, 0);
  int runs = 0;
#pragma omp target dyn_groupprivate(fallback(default_mem) : limit + 1) map(runs)
  runs++;
#pragma omp target dyn_groupprivate(fallback(null) : limit + 1) map(runs)
  runs++;
  CHECK(runs == 2 && omp_get_gprivate_limit(omp_get_initial_device(), 0) == 0);
  return finish();
}
