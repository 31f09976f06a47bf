// A region that can do without its team memory runs even if the GPU cannot give that much.
// test: compilers 22
// test: places fake gpu
// test: flags -fopenmp-version=61 -w
#include "check.h"

int main(void) {
  int runs = 0;
#pragma omp target dyn_groupprivate(fallback(null) : 1 << 20) map(tofrom : runs)
  runs += 1;
#pragma omp target dyn_groupprivate(fallback(abort) : 60 << 10) map(tofrom : runs)
  runs += 1;
  CHECK(runs == 2);
  return finish();
}
