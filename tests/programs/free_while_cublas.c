// A mapping ends while cuBLAS still reads it, and the next mapping is filled at once. The program should
// wait, but many do not, since LLVM's cuMemFree waits for them. It needs cuBLAS 13 on the library path.
// test: places gpu gpu-plugin
#include <dlfcn.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  const int n = 8192;
  const size_t cells = (size_t)n * n;
  void *cublas = dlopen("libcublas.so.13", RTLD_NOW), *driver = dlopen("libcuda.so.1", RTLD_NOW), *handle;
  if (!cublas) return puts(dlerror()), 2;
  int (*create)(void **) = dlsym(cublas, "cublasCreate_v2"), (*wait)(void) = dlsym(driver, "cuCtxSynchronize");
  int (*gemm)(void *, int, int, int, int, int, double *, double *, int, double *, int, double *, double *, int) =
      dlsym(cublas, "cublasDgemm_v2");

  double *a = malloc(cells * 8), *c = malloc(cells * 8), *next = malloc(cells * 8), one = 1, zero = 0;
  for (size_t i = 0; i < cells; i++) a[i] = 1, next[i] = 0;
#pragma omp target enter data map(alloc : c[0 : cells])
  create(&handle);
  long wrong = 0;
  for (int round = 0; round < 2; round++) {
#pragma omp target data map(to : a[0 : cells]) use_device_ptr(a, c)
    gemm(handle, 0, 0, n, n, n, &one, a, n, a, n, &zero, c, n);
#pragma omp target data map(to : next[0 : cells])
    ;
    wait();
#pragma omp target update from(c[0 : cells])
    for (size_t i = 0; i < cells; i++) wrong += c[i] != n;
  }
  return wrong ? printf("FAIL: %ld wrong elements\n", wrong), 1 : puts("ok") < 0;
}
