// Once warm, a construct allocates nothing on the host. The program stands in for the C library's
// allocator and counts each call, from any thread, that is not libomp's or the driver's own.
// test: places host fake gpu
#define _GNU_SOURCE
#include "check.h"
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);

static volatile int counting;
static _Atomic long allocations;

static int is_in(void *code, const char *library) {
  Dl_info found;
  return dladdr(code, &found) && strstr(found.dli_fname, library);
}

// The code that called the loader, which allocates a library's thread-local variables when a thread
// first uses them. On busy cores, a thread may not enter the driver until late.
static void *loaders_caller(void) {
  void *frames[16];
  int depth = backtrace(frames, 16);
  for (int i = 1; i < depth; i++)
    if (is_in(frames[i - 1], "/ld-linux") && !is_in(frames[i], "/ld-linux")) return frames[i];
  return NULL;
}

static void count(void *caller) {
  if (!counting) return;
  if (is_in(caller, "/ld-linux")) caller = loaders_caller();
  if (!is_in(caller, "/libomp.so") && !is_in(caller, "/libcuda.so")) allocations++;
}

#define COUNTED(call) (count(__builtin_return_address(0)), call)
void *malloc(size_t size) { return COUNTED(__libc_malloc(size)); }
void *calloc(size_t items, size_t size) { return COUNTED(__libc_calloc(items, size)); }
void *realloc(void *block, size_t size) { return COUNTED(__libc_realloc(block, size)); }
void *memalign(size_t alignment, size_t size) { return COUNTED(__libc_memalign(alignment, size)); }
void *aligned_alloc(size_t alignment, size_t size) { return COUNTED(__libc_memalign(alignment, size)); }
int posix_memalign(void **block, size_t alignment, size_t size) {
  return (*block = COUNTED(__libc_memalign(alignment, size))) ? 0 : ENOMEM;
}

enum { SMALL = 64, LARGE = 1 << 20, ROUNDS = 20 };
typedef struct { int count, *values; } List;
#pragma omp declare mapper(deep : List l) map(l, l.values[0 : l.count])
static int small[SMALL], large[LARGE];

static void every_construct(void) {
  List list = {SMALL, small};
  int private[4] = {1}, sum = 0;
#pragma omp target map(tofrom : large) firstprivate(private)
  large[0] += private[0];
#pragma omp target map(mapper(deep), tofrom : list)
  list.values[0]++;

#pragma omp target enter data map(to : list)
#pragma omp target data map(tofrom : list.values[0 : SMALL])
  {
#pragma omp target update to(small[0 : 8])
#pragma omp target teams distribute parallel for reduction(+ : sum)
    for (int i = 0; i < SMALL; i++) sum += list.values[i];
#pragma omp target update from(list)
  }
#pragma omp target exit data map(release : list)

#pragma omp target map(tofrom : small) nowait
  small[0]++;
#pragma omp taskwait
  CHECK(sum == small[0] - 1);
}

static long allocations_in(int rounds) {
  allocations = 0;
  for (int round = 0; round < rounds; round++) every_construct();
  return allocations;
}

int main(void) {
  // The first backtrace loads the unwinder, which must not happen inside the loader.
  loaders_caller();
  counting = 1;
  CHECK(allocations_in(ROUNDS) > 0);
  long warm = allocations_in(ROUNDS);
  counting = 0;
  if (warm) printf("%ld allocations in %d warm rounds\n", warm, ROUNDS);
  CHECK(warm == 0 && large[0] == 2 * ROUNDS);
  return finish();
}
