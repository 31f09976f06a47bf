// Far more regions than libomp has helper threads wait for the GPU at once, each in its own stream.
// test: places fake
// test: env FAKE_CUDA_KERNEL_MS=2000
#include "check.h"
#include "driver.h"

enum { HELPERS = 8, REGIONS = 8 * HELPERS };

int main(void) {
  int results[REGIONS] = {0};
  for (int region = 0; region < REGIONS; region++) {
#pragma omp target map(from : results[region : 1]) nowait
    results[region] = region;
  }
#pragma omp taskwait
  for (int region = 0; region < REGIONS; region++) CHECK(results[region] == region);
  // A region gets a new stream only if all the others are in use.
  CHECK(DRIVER(uint64_t, fake_cuda_live, const char *)("streams") >= REGIONS / 2);
  CHECK(DRIVER(uint64_t, fake_cuda_calls, const char *)("cuStreamWaitEvent") == 0);
  return finish();
}
