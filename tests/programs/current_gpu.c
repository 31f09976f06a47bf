// CUDA's libraries run in the thread's current context, so inside `use_device_ptr` that must be the
// construct's GPU.
// test: places fake fake-plugin gpu
// test: env FAKE_CUDA_DEVICES=3
#include <dlfcn.h>
#include <omp.h>
#include <stdio.h>

int main(void) {
  double cells[100] = {0}, *p = cells;
#pragma omp target
  ;
  int (*current_gpu)(int *) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxGetDevice"), gpu = -1;
  for (int device = 0; device < omp_get_num_devices(); device++) {
#pragma omp target data device(device) map(p[0 : 100]) use_device_ptr(p)
    current_gpu(&gpu);
    if (gpu != device) return printf("FAIL: GPU %d is current on device %d\n", gpu, device), 1;
  }
  puts("ok");
}
