// A CUDA library is opened after the first region, as `import torch` does, and is given a bad pointer.
// Its own call or the next wait must fail. It needs cuBLAS 13 on the library path.
// test: places gpu
// test: compilers 19 22
#include <dlfcn.h>
#include <omp.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
  double *x = omp_target_alloc(4096, 0), result = -1;
#pragma omp target is_device_ptr(x)
  for (int i = 0; i < 32; i++) x[i] = 1;

  void *cublas = dlopen("libcublas.so.13", RTLD_NOW), *driver = dlopen("libcuda.so.1", RTLD_NOW), *handle;
  if (!cublas) return puts(dlerror()), 2;
  int (*create)(void **) = dlsym(cublas, "cublasCreate_v2"), (*wait)(void) = dlsym(driver, "cuCtxSynchronize");
  int (*dot)(void *, int, double *, int, double *, int, double *) = dlsym(cublas, "cublasDdot_v2");
  if (create(&handle) || dot(handle, 32, x, 1, x, 1, &result) || result != 32) return puts("FAIL: a right call"), 1;

  int noticed = dot(handle, 32, x, 1, (double *)0x123456789000, 1, &result) || wait();
  puts(noticed ? "ok" : "FAIL: the fault was reported as success");
  fflush(stdout);
  _exit(!noticed);
}
