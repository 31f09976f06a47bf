// Each device has its own places for graphs, however its launches interleave with the others'.
// test: places fake
// test: compilers 19
// test: env FAKE_CUDA_DEVICES=64
#include "check.h"
#include "driver.h"

enum { DEVICES = 64, KERNELS = 5, OFTEN = 10 };

#define ON_EACH_DEVICE                          \
  for (int each = 0; each < DEVICES; each++) { \
    _Pragma("omp target device(each)") {}       \
  }

int main(void) {
  for (int round = 0; round < OFTEN; round++) {
    ON_EACH_DEVICE
    ON_EACH_DEVICE
    ON_EACH_DEVICE
    ON_EACH_DEVICE
    ON_EACH_DEVICE
  }
  CHECK(DRIVER(uint64_t, fake_cuda_live, const char *)("graphs") == DEVICES * KERNELS);
  return finish();
}
