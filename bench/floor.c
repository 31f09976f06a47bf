// What the CUDA driver itself costs, for each way in which a runtime could move data and wait.
// These are the floors under the other benchmarks.
#include "floor_kernels.h"
#include "harness.h"
#include <cuda.h>
#include <omp.h>

#define CU(call) succeed(call, #call)
#define LAUNCH(kernel, blocks, threads, ...) \
  CU(cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, (void *[]){__VA_ARGS__}, NULL))

enum { KIB = 1 << 10, MIB = 1 << 20, LARGEST = 256 * MIB, WORKERS = 8 };
enum direction { UP, DOWN };

static _Alignas(8) const unsigned char CUBIN[] = {
#embed "floor_kernels.cubin"
};

static CUcontext context;
static CUstream stream, lanes[2 * WORKERS];
static CUfunction nothing, raise_flag, bump, add, scatter, gather;
static CUdeviceptr device;
static char *pageable, *pinned;
static volatile unsigned *flag;
static unsigned ticket;

static void succeed(CUresult status, const char *call) {
  if (status == CUDA_SUCCESS) return;
  fprintf(stderr, "%s failed in %s: %d\n", call, current_case, status);
  exit(EXIT_UNUSABLE);
}

static void wait_for_stream(void) { CU(cuStreamSynchronize(stream)); }

static void wait_for_flag(void) {
  while (*flag != ticket) {}
}

static void copy(enum direction direction, char *host, size_t offset, size_t bytes, CUstream on) {
  if (direction == UP) CU(cuMemcpyHtoDAsync(device + offset, host, bytes, on));
  else CU(cuMemcpyDtoHAsync(host, device + offset, bytes, on));
}

// Calls and waits

static void get_attribute(size_t n) {
  (void)n;
  int limit;
  TIMED CU(cuFuncGetAttribute(&limit, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, nothing));
}

static void set_context(size_t n) {
  (void)n;
  TIMED CU(cuCtxSetCurrent(context));
}

static void launch_only(size_t threads) {
  TIMED LAUNCH(nothing, 1, threads, NULL);
  wait_for_stream();
}

static void launch_sync(size_t threads) {
  TIMED {
    LAUNCH(nothing, 1, threads, NULL);
    wait_for_stream();
  }
}

static void launch_query(size_t threads) {
  TIMED {
    LAUNCH(nothing, 1, threads, NULL);
    CUresult status;
    while ((status = cuStreamQuery(stream)) == CUDA_ERROR_NOT_READY) {}
    CU(status);
  }
}

static void launch_flag(size_t threads) {
  TIMED {
    LAUNCH(nothing, 1, threads, NULL);
    CU(cuStreamWriteValue32(stream, (CUdeviceptr)flag, ++ticket, 0));
    wait_for_flag();
  }
}

// The quickest way to launch a kernel again: in a graph, whose second kernel raises a flag with no fence.
static void launch_graph(size_t threads) {
  volatile unsigned *done = flag + 1;
  CUDA_KERNEL_NODE_PARAMS launch = {nothing, 1, 1, 1, threads, 1, 1};
  CUDA_KERNEL_NODE_PARAMS raise = {raise_flag, 1, 1, 1, 1, 1, 1, 0, (void *[]){&done}};
  CUgraph graph;
  CUgraphNode first, second;
  CUgraphExec executable;
  CU(cuGraphCreate(&graph, 0));
  CU(cuGraphAddKernelNode(&first, graph, NULL, 0, &launch));
  CU(cuGraphAddKernelNode(&second, graph, &first, 1, &raise));
  CU(cuGraphInstantiate(&executable, graph, 0));
  TIMED {
    *done = 0;
    CU(cuGraphLaunch(executable, stream));
    while (!*done) {}
  }
}

static void alloc_free(size_t bytes) {
  TIMED {
    CUdeviceptr block;
    CU(cuMemAlloc(&block, bytes));
    CU(cuMemFree(block));
  }
}

// A scalar goes up, is incremented, and comes down

static void scalar_copied(char *via, size_t bytes) {
  int *x = (int *)via, passes = *x = 0;
  TIMED {
    copy(UP, via, 0, bytes, stream);
    LAUNCH(bump, 1, 1, &device);
    copy(DOWN, via, 0, bytes, stream);
    wait_for_stream();
    check(*x == ++passes);
  }
}

static void scalar_pageable(size_t bytes) { scalar_copied(pageable, bytes); }
static void scalar_pinned(size_t bytes) { scalar_copied(pinned, bytes); }

static void scalar_zero_copy(size_t bytes) {
  (void)bytes;
  int *x = (int *)pinned, passes = *x = 0;
  TIMED {
    LAUNCH(bump, 1, 1, &pinned);
    wait_for_stream();
    check(*x == ++passes);
  }
}

// Two arrays go up and their sum comes down. The three lie side by side, each of `bytes`

static void launch_add(CUdeviceptr a, size_t bytes) {
  CUdeviceptr b = a + bytes, c = b + bytes;
  size_t n = bytes / sizeof(double);
  LAUNCH(add, n / BLOCK, BLOCK, &a, &b, &c, &n);
}

static void time_add(void (*route)(size_t), size_t bytes) {
  size_t n = bytes / sizeof(double);
  double *a = (double *)pageable, *b = a + n, *c = b + n;
  for (size_t i = 0; i < 3 * n; i++) a[i] = (double)i;
  TIMED {
    a[n - 1] += 1;
    route(bytes);
    check(c[n - 1] == a[n - 1] + b[n - 1]);
  }
}

static void by_pageable_copies(size_t bytes) {
  copy(UP, pageable, 0, bytes, stream);
  copy(UP, pageable + bytes, bytes, bytes, stream);
  launch_add(device, bytes);
  copy(DOWN, pageable + 2 * bytes, 2 * bytes, bytes, stream);
  wait_for_stream();
}

static void by_packed_copies(size_t bytes) {
  memcpy(pinned, pageable, 2 * bytes);
  copy(UP, pinned, 0, 2 * bytes, stream);
  launch_add(device, bytes);
  copy(DOWN, pinned + 2 * bytes, 2 * bytes, bytes, stream);
  wait_for_stream();
  memcpy(pageable + 2 * bytes, pinned + 2 * bytes, bytes);
}

static void by_zero_copy(size_t bytes) {
  memcpy(pinned, pageable, 2 * bytes);
  launch_add((CUdeviceptr)pinned, bytes);
  wait_for_stream();
  memcpy(pageable + 2 * bytes, pinned + 2 * bytes, bytes);
}

static void by_copy_kernels(size_t bytes) {
  CUdeviceptr sum = device + 2 * bytes;
  ticket++;
  LAUNCH(scatter, 1, 2 * BLOCK, pageable, &device);
  launch_add(device, bytes);
  LAUNCH(gather, 1, BLOCK, &sum, &pinned, &flag, &ticket);
  wait_for_flag();
  memcpy(pageable + 2 * bytes, pinned, bytes);
}

static void add_pageable(size_t bytes) { time_add(by_pageable_copies, bytes); }
static void add_packed(size_t bytes) { time_add(by_packed_copies, bytes); }
static void add_zero_copy(size_t bytes) { time_add(by_zero_copy, bytes); }
static void add_copy_kernels(size_t bytes) { time_add(by_copy_kernels, bytes); }

// Large copies

static void direct(enum direction direction, char *host, size_t bytes) {
  copy(direction, host, 0, bytes, stream);
  wait_for_stream();
}

static void registered(enum direction direction, size_t bytes) {
  CU(cuMemHostRegister(pageable, bytes, 0));
  direct(direction, pageable, bytes);
  CU(cuMemHostUnregister(pageable));
}

// Each worker moves its share through two pinned chunks of its own.
static void staged(enum direction direction, size_t bytes, int workers) {
  size_t chunk = bytes == LARGEST ? MIB : 256 * KIB, share = bytes / workers, steps = share / chunk;
#pragma omp parallel for num_threads(workers)
  for (int worker = 0; worker < workers; worker++) {
    CU(cuCtxSetCurrent(context));
    for (size_t step = 0; step < steps + 2; step++) {
      size_t lane = 2 * worker + step % 2, offset = worker * share + step * chunk;
      char *slot = pinned + lane * chunk;
      CU(cuStreamSynchronize(lanes[lane]));
      if (direction == DOWN && step >= 2) memcpy(pageable + offset - 2 * chunk, slot, chunk);
      if (step >= steps) continue;
      if (direction == UP) memcpy(slot, pageable + offset, chunk);
      copy(direction, slot, offset, chunk, lanes[lane]);
    }
  }
}

static void up_pageable(size_t bytes) { TIMED direct(UP, pageable, bytes); }
static void up_pinned(size_t bytes) { TIMED direct(UP, pinned, bytes); }
static void up_registered(size_t bytes) { TIMED registered(UP, bytes); }
static void up_staged_1(size_t bytes) { TIMED staged(UP, bytes, 1); }
static void up_staged_4(size_t bytes) { TIMED staged(UP, bytes, 4); }
static void up_staged_8(size_t bytes) { TIMED staged(UP, bytes, WORKERS); }
static void down_pageable(size_t bytes) { TIMED direct(DOWN, pageable, bytes); }
static void down_pinned(size_t bytes) { TIMED direct(DOWN, pinned, bytes); }
static void down_registered(size_t bytes) { TIMED registered(DOWN, bytes); }
static void down_staged_1(size_t bytes) { TIMED staged(DOWN, bytes, 1); }
static void down_staged_4(size_t bytes) { TIMED staged(DOWN, bytes, 4); }
static void down_staged_8(size_t bytes) { TIMED staged(DOWN, bytes, WORKERS); }

static const struct bench_case CASES[] = {
    {"get_attribute", get_attribute, 0},
    {"set_context", set_context, 0},
    {"launch_only", launch_only, BLOCK},
    {"launch_sync", launch_sync, BLOCK},
    {"launch_query", launch_query, BLOCK},
    {"launch_flag", launch_flag, BLOCK},
    {"launch_graph", launch_graph, BLOCK},
    {"alloc_64k", alloc_free, 64 * KIB},
    {"alloc_16m", alloc_free, 16 * MIB},
    {"scalar_pageable", scalar_pageable, sizeof(int)},
    {"scalar_pinned", scalar_pinned, sizeof(int)},
    {"scalar_zero_copy", scalar_zero_copy, sizeof(int)},
    {"add_1k_pageable", add_pageable, KIB},
    {"add_1k_packed", add_packed, KIB},
    {"add_1k_zero_copy", add_zero_copy, KIB},
    {"add_1k_copy_kernels", add_copy_kernels, sizeof(struct payload) / 2},
    {"add_64k_pageable", add_pageable, 64 * KIB},
    {"add_64k_packed", add_packed, 64 * KIB},
    {"add_64k_zero_copy", add_zero_copy, 64 * KIB},
    {"up_4m_pageable", up_pageable, 4 * MIB}, {"down_4m_pageable", down_pageable, 4 * MIB},
    {"up_4m_pinned", up_pinned, 4 * MIB}, {"down_4m_pinned", down_pinned, 4 * MIB},
    {"up_4m_registered", up_registered, 4 * MIB}, {"down_4m_registered", down_registered, 4 * MIB},
    {"up_4m_staged_1", up_staged_1, 4 * MIB}, {"down_4m_staged_1", down_staged_1, 4 * MIB},
    {"up_4m_staged_4", up_staged_4, 4 * MIB}, {"down_4m_staged_4", down_staged_4, 4 * MIB},
    {"up_4m_staged_8", up_staged_8, 4 * MIB}, {"down_4m_staged_8", down_staged_8, 4 * MIB},
    {"up_256m_pageable", up_pageable, LARGEST}, {"down_256m_pageable", down_pageable, LARGEST},
    {"up_256m_pinned", up_pinned, LARGEST}, {"down_256m_pinned", down_pinned, LARGEST},
    {"up_256m_registered", up_registered, LARGEST}, {"down_256m_registered", down_registered, LARGEST},
    {"up_256m_staged_1", up_staged_1, LARGEST}, {"down_256m_staged_1", down_staged_1, LARGEST},
    {"up_256m_staged_4", up_staged_4, LARGEST}, {"down_256m_staged_4", down_staged_4, LARGEST},
    {"up_256m_staged_8", up_staged_8, LARGEST}, {"down_256m_staged_8", down_staged_8, LARGEST},
};

// Reports a step that happens once in a process, and starts the next.
static void lap(const char *name, double *began) {
  printf("%s %.0f\n", name, (seconds(CLOCK_MONOTONIC) - *began) * 1e6);
  *began = seconds(CLOCK_MONOTONIC);
}

static void start_driver(void) {
  double began = seconds(CLOCK_MONOTONIC);
  CU(cuInit(0));
  lap("once_init", &began);
  CU(cuDevicePrimaryCtxRetain(&context, 0));
  CU(cuCtxSetCurrent(context));
  lap("once_context", &began);
  for (int lane = 0; lane < 2 * WORKERS; lane++) CU(cuStreamCreate(&lanes[lane], CU_STREAM_NON_BLOCKING));
  lap("once_16_streams", &began);
  CU(cuMemHostAlloc((void **)&pinned, LARGEST, CU_MEMHOSTALLOC_DEVICEMAP));
  lap("once_pin_256m", &began);
  fflush(stdout);
}

int main(int argc, char **argv) {
  start_driver();
  stream = lanes[0];
  pageable = memset(allocated(malloc(LARGEST)), 1, LARGEST);
  CU(cuMemAlloc(&device, LARGEST));
  CU(cuMemHostAlloc((void **)&flag, 2 * sizeof *flag, CU_MEMHOSTALLOC_DEVICEMAP));
  *flag = ticket;

  CUmodule module;
  CU(cuModuleLoadData(&module, CUBIN));
  CU(cuModuleGetFunction(&nothing, module, "nothing"));
  CU(cuModuleGetFunction(&raise_flag, module, "raise_flag"));
  CU(cuModuleGetFunction(&bump, module, "bump"));
  CU(cuModuleGetFunction(&add, module, "add"));
  CU(cuModuleGetFunction(&scatter, module, "scatter"));
  CU(cuModuleGetFunction(&gather, module, "gather"));
  RUN_CASES(CASES, argc, argv);
}
