// Clang 18's kernels take a launch environment, as 19's do, but its launches claim version 2, which
// has none. This makes clang 19 look the same.
// test: compilers 19
// test: places host fake gpu
// test: flags -Wl,--wrap=__tgt_target_kernel
#include "check.h"

int __real___tgt_target_kernel(void *, long, int, int, void *, int *);

int __wrap___tgt_target_kernel(void *site, long device, int teams, int threads, void *region, int *version) {
  *version = 2;
  return __real___tgt_target_kernel(site, device, teams, threads, region, version);
}

int main(void) {
  int in = 20, out = 0;
#pragma omp target map(from : out)
  {
#ifndef __CUDA_ARCH__
    __asm__(".ident \"clang version 18.1.8\"");
#endif
    out = in + 1;
  }
  CHECK(out == 21);
  return finish();
}
