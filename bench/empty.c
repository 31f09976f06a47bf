// An empty region, and a bare launch and wait, in turns in one process. From one process to the
// next they vary by more than they differ.
#include "offload.h"
#include <dlfcn.h>

enum { TURNS = 201, REPEATS = 100 };

static _Alignas(8) const unsigned char CUBIN[] = {
#embed "floor_kernels.cubin"
};

// The program is built without CUDA's headers or library, as an OpenMP program is.
static int (*launch)(void *kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                     unsigned shared_bytes, void *stream, void **arguments, void **extra);
static int (*synchronize)(void *stream);
static void *nothing, *stream;

static void open_driver(void) {
  void *cuda = dlopen("libcuda.so.1", RTLD_NOW), *context, *module;
  check(cuda);
  int (*retain)(void **, int) = dlsym(cuda, "cuDevicePrimaryCtxRetain");
  int (*set_current)(void *) = dlsym(cuda, "cuCtxSetCurrent");
  int (*load)(void **, const void *) = dlsym(cuda, "cuModuleLoadData");
  int (*find)(void **, void *, const char *) = dlsym(cuda, "cuModuleGetFunction");
  int (*create_stream)(void **, unsigned is_non_blocking) = dlsym(cuda, "cuStreamCreate");
  launch = dlsym(cuda, "cuLaunchKernel");
  synchronize = dlsym(cuda, "cuStreamSynchronize");
  check(!retain(&context, omp_get_default_device()) && !set_current(context));
  check(!load(&module, CUBIN) && !find(&nothing, module, "nothing") && !create_stream(&stream, 1));
}

static void bare(void) { check(!launch(nothing, 1, 1, 1, 128, 1, 1, 0, stream, NULL, NULL) && !synchronize(stream)); }

static void region(void) {
#pragma omp target
  {
  }
}

static double microseconds_of(void (*operation)(void)) {
  double began = seconds(CLOCK_MONOTONIC);
  for (int i = 0; i < REPEATS; i++) operation();
  return (seconds(CLOCK_MONOTONIC) - began) * 1e6 / REPEATS;
}

static double median(double times[TURNS]) {
  qsort(times, TURNS, sizeof *times, ascending);
  return times[TURNS / 2];
}

int main(void) {
  double regions[TURNS], launches[TURNS];
  require_device();
  open_driver();
  for (int turn = 0; turn < TURNS; turn++) {
    regions[turn] = microseconds_of(region);
    launches[turn] = microseconds_of(bare);
  }
  printf("empty %.3f\nempty %.3f driver\n", median(regions), median(launches));
}
