// The process exits with `nowait` regions still to run, which libomp's destructor waits for.
// test: places fake
// test: env FAKE_CUDA_KERNEL_MS=20
#include "check.h"

static int count;

int main(void) {
  int status = finish();
  for (int region = 0; region < 30; region++) {
#pragma omp target map(tofrom : count) nowait depend(inout : count)
    count++;
  }
  exit(status);
}
