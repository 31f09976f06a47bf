// One `target update` of each size, each way, from ordinary and from pinned memory.
#include "offload.h"
#include <dlfcn.h>

enum { KIB = 1 << 10, MIB = 1 << 20, GIB = 1 << 30 };

// LLVM's allocator of pinned memory, which not every omp.h declares.
void *llvm_omp_target_alloc_host(size_t bytes, int device);
void llvm_omp_target_free_host(void *memory, int device);

// Word i of the source is PATTERN + i. The destination is zeroed first, which also faults it in.
enum { PATTERN = 0x5eed };

static void send_from(size_t *words, size_t bytes) {
  size_t n = bytes / sizeof *words, wrong = 0;
  for (size_t i = 0; i < n; i++) words[i] = PATTERN + i;
#pragma omp target data map(alloc : words[0 : n])
  {
#pragma omp target teams distribute parallel for
    for (size_t i = 0; i < n; i++) words[i] = 0;
    TIMED {
#pragma omp target update to(words[0 : n])
    }
#pragma omp target teams distribute parallel for reduction(+ : wrong)
    for (size_t i = 0; i < n; i++) wrong += words[i] != PATTERN + i;
  }
  check(wrong == 0);
}

static void receive_into(size_t *words, size_t bytes) {
  size_t n = bytes / sizeof *words, wrong = 0;
  memset(words, 0, bytes);
#pragma omp target data map(alloc : words[0 : n])
  {
#pragma omp target teams distribute parallel for
    for (size_t i = 0; i < n; i++) words[i] = PATTERN + i;
    TIMED {
#pragma omp target update from(words[0 : n])
    }
  }
  for (size_t i = 0; i < n; i++) wrong += words[i] != PATTERN + i;
  check(wrong == 0);
}

// Shared by the cases, so that its pages are faulted in once.
static size_t *pageable;

static void up(size_t bytes) { send_from(pageable, bytes); }
static void down(size_t bytes) { receive_into(pageable, bytes); }

// Memory that the runtime pinned at the program's request.
static void with_pinned(void (*transfer)(size_t *, size_t), size_t bytes) {
  int device = omp_get_default_device();
  size_t *words = allocated(llvm_omp_target_alloc_host(bytes, device));
  transfer(words, bytes);
  llvm_omp_target_free_host(words, device);
}

static void pinned_up(size_t bytes) { with_pinned(send_from, bytes); }
static void pinned_down(size_t bytes) { with_pinned(receive_into, bytes); }

#ifdef BENCH_GPU
// Memory that was pinned without the runtime's knowledge, as by cudaMallocHost or an MPI library.
static void with_foreign(void (*transfer)(size_t *, size_t), size_t bytes) {
  void *cuda = dlopen("libcuda.so.1", RTLD_NOW), *context = NULL, *words = NULL;
  check(cuda);
  int (*retain)(void **, int) = dlsym(cuda, "cuDevicePrimaryCtxRetain");
  int (*set_current)(void *) = dlsym(cuda, "cuCtxSetCurrent");
  int (*pin)(void **, size_t) = dlsym(cuda, "cuMemAllocHost_v2");
  int (*release)(void *) = dlsym(cuda, "cuMemFreeHost");
  check(!retain(&context, omp_get_default_device()) && !set_current(context) && !pin(&words, bytes));
  transfer(words, bytes);
  check(!release(words));
}

static void foreign_up(size_t bytes) { with_foreign(send_from, bytes); }
static void foreign_down(size_t bytes) { with_foreign(receive_into, bytes); }
#endif

static const struct bench_case CASES[] = {
    {"up_8", up, 8}, {"down_8", down, 8},
    {"up_64", up, 64}, {"down_64", down, 64},
    {"up_512", up, 512}, {"down_512", down, 512},
    {"up_2k", up, 2 * KIB}, {"down_2k", down, 2 * KIB},
    {"up_4k", up, 4 * KIB}, {"down_4k", down, 4 * KIB},
    {"up_8k", up, 8 * KIB}, {"down_8k", down, 8 * KIB},
    {"up_16k", up, 16 * KIB}, {"down_16k", down, 16 * KIB},
    {"up_32k", up, 32 * KIB}, {"down_32k", down, 32 * KIB},
    {"up_64k", up, 64 * KIB}, {"down_64k", down, 64 * KIB},
    {"up_128k", up, 128 * KIB}, {"down_128k", down, 128 * KIB},
    {"up_256k", up, 256 * KIB}, {"down_256k", down, 256 * KIB},
    {"up_512k", up, 512 * KIB}, {"down_512k", down, 512 * KIB},
    {"up_768k", up, 768 * KIB}, {"down_768k", down, 768 * KIB},
    {"up_1m", up, 1 * MIB}, {"down_1m", down, 1 * MIB},
    {"up_2m", up, 2 * MIB}, {"down_2m", down, 2 * MIB},
    {"up_4m", up, 4 * MIB}, {"down_4m", down, 4 * MIB},
    {"up_8m", up, 8 * MIB}, {"down_8m", down, 8 * MIB},
    {"up_16m", up, 16 * MIB}, {"down_16m", down, 16 * MIB},
    {"up_32m", up, 32 * MIB}, {"down_32m", down, 32 * MIB},
    {"up_64m", up, 64 * MIB}, {"down_64m", down, 64 * MIB},
    {"up_256m", up, 256 * MIB}, {"down_256m", down, 256 * MIB},
    {"up_1g", up, GIB}, {"down_1g", down, GIB},
    {"pinned_up_64k", pinned_up, 64 * KIB}, {"pinned_down_64k", pinned_down, 64 * KIB},
    {"pinned_up_4m", pinned_up, 4 * MIB}, {"pinned_down_4m", pinned_down, 4 * MIB},
    {"pinned_up_64m", pinned_up, 64 * MIB}, {"pinned_down_64m", pinned_down, 64 * MIB},
#ifdef BENCH_GPU
    {"foreign_up_64k", foreign_up, 64 * KIB}, {"foreign_down_64k", foreign_down, 64 * KIB},
    {"foreign_up_4m", foreign_up, 4 * MIB}, {"foreign_down_4m", foreign_down, 4 * MIB},
    {"foreign_up_64m", foreign_up, 64 * MIB}, {"foreign_down_64m", foreign_down, 64 * MIB},
#endif
};

int main(int argc, char **argv) {
  require_device();
  pageable = allocated(malloc(GIB));
  RUN_CASES(CASES, argc, argv);
}
