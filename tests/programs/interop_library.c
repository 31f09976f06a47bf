// A library that is given an interop object's stream works on mapped data between two regions.
// test: places fake fake-plugin gpu gpu-plugin
#include "check.h"
#include "driver.h"

enum { N = 1000 };
static int in[N], out[N];

int main(void) {
  int *from = in, *to = out, rc = -1;
  for (int round = 1; round <= 3; round++) {
    omp_interop_t object = omp_interop_none;
#pragma omp interop init(targetsync : object)
    void *stream = omp_get_interop_ptr(object, omp_ipr_targetsync, &rc);
    CHECK(stream && rc == omp_irc_success);
#pragma omp target data map(alloc : from[0 : N]) map(from : to[0 : N])
    {
#pragma omp target teams distribute parallel for
      for (int i = 0; i < N; i++) from[i] = i * round;
#pragma omp target data use_device_ptr(from, to)
      CHECK(!DRIVER(int, cuMemcpyDtoDAsync_v2, void *, void *, size_t, void *)(to, from, sizeof in, stream));
      // LLVM 16's own `interop use` waits for nothing, and tells its plugin nothing.
      CHECK(!DRIVER(int, cuStreamSynchronize, void *)(stream));
#pragma omp target teams distribute parallel for
      for (int i = 0; i < N; i++) to[i] += 1;
    }
    CHECK(out[0] == 1 && out[N - 1] == (N - 1) * round + 1);
#pragma omp interop destroy(object) device(DEVICE)
  }
  return finish();
}
