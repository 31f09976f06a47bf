// When a blocking construct returns, its effect is in device memory: a reader that the runtime knows
// nothing of (cuBLAS, GPU-aware MPI) sees it at once, however it learned the device address.
// On a GPU the reader uses a stream of its own; on a CPU device it reads directly. Expected: "ok".
// test: places host fake gpu
#include <dlfcn.h>
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 64, ROUNDS = 2000 };
static int (*copy_down)(void *, uintptr_t, size_t, void *), (*wait_for)(void *);
static void *stream;

static int open_reader(void) {
  void *cuda = dlopen("libcuda.so.1", RTLD_NOW), *context;
  if (!cuda) return 0;
  int (*retain)(void **, int) = dlsym(cuda, "cuDevicePrimaryCtxRetain");
  int (*make_current)(void *) = dlsym(cuda, "cuCtxSetCurrent");
  int (*create)(void **, unsigned) = dlsym(cuda, "cuStreamCreate");
  copy_down = dlsym(cuda, "cuMemcpyDtoHAsync_v2");
  wait_for = dlsym(cuda, "cuStreamSynchronize");
  return !retain(&context, 0) && !make_current(context) && !create(&stream, 1);
}

static int last_on_device(uintptr_t address) {
  int seen[N];
  if (!stream) memcpy(seen, (void *)address, sizeof seen);
  else if (copy_down(seen, address, sizeof seen, stream) || wait_for(stream)) return -1;
  return seen[N - 1];
}

static uintptr_t address_of(int *v, int route) {
  uintptr_t address = 0;
  if (route == 0) {
#pragma omp target data use_device_ptr(v)
    address = (uintptr_t)v;
  } else if (route == 1) {
    address = (uintptr_t)omp_get_mapped_ptr(v, omp_get_default_device());
  } else {
#pragma omp target map(from : address)
    address = (uintptr_t)v;
  }
  return address;
}

int main(void) {
  int gpu = 0;
#pragma omp target map(tofrom : gpu)
  {
#ifdef __NVPTX__
    gpu = 1;
#else
    gpu = 0;
#endif
  }
  if (gpu && !open_reader()) return puts("FAIL: no stream for the reader"), 1;

  for (int route = 0; route < 3; route++) {
    int *v = calloc(N, sizeof *v), stale = 0;
    v[N - 1] = 77;
#pragma omp target enter data map(to : v[0 : N])
    uintptr_t address = address_of(v, route);
    stale += last_on_device(address) != 77;
    for (int r = 1; r <= ROUNDS; r++) {
      v[N - 1] = r;
#pragma omp target update to(v[0 : N])
      stale += last_on_device(address) != r;
#pragma omp target
      v[N - 1] = -r - 1;
      stale += last_on_device(address) != -r - 1;
    }
#pragma omp target exit data map(delete : v[0 : N])
    free(v);
    if (stale) return printf("FAIL: %d stale reads by route %d\n", stale, route), 1;
  }
  puts("ok");
  return 0;
}
