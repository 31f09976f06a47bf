// On an NVIDIA GPU an interop targetsync object must give a stream in the primary context, and both
// "interop use" and "interop destroy" must wait for foreign work queued on that stream. On any other
// device, creating and destroying the object must simply be harmless. Expected: "ok", exit 0.
// test: places host fake gpu
#include <dlfcn.h>
#include <omp.h>
#include <stdio.h>
#include <unistd.h>

#define CHECK(c) do { if (!(c)) { printf("FAIL: line %d: %s\n", __LINE__, #c); return 1; } } while (0)
enum { N = 1024 };
static int (*queue_host_call)(void *, void (*)(void *), void *);
static int (*queue_fill)(unsigned long long, unsigned, size_t, void *);

static void stall(void *unused) {
  (void)unused;
  usleep(300 * 1000);
}

static int slow_fill(void *stream, int *d, unsigned value) {
  return queue_host_call(stream, stall, NULL) || queue_fill((unsigned long long)d, value, N, stream);
}

// Counts the elements equal to value, then clears the buffer.
static int take(int *d, int value) {
  int hits = 0;
#pragma omp target is_device_ptr(d) map(tofrom : hits)
  for (int i = 0; i < N; i++) {
    hits += d[i] == value;
    d[i] = 0;
  }
  return hits;
}

int main(void) {
  int gpu = 0, dev = omp_get_default_device(), rc = 0;
#pragma omp target map(tofrom : gpu)
  {
#ifdef __NVPTX__
    gpu = 1;
#else
    gpu = 0;
#endif
  }
  int *d = omp_target_alloc(N * sizeof(int), dev);
  CHECK(d);
  take(d, 0);
  omp_interop_t obj = omp_interop_none;
#pragma omp interop init(targetsync : obj) device(dev)
  if (!gpu) {
#pragma omp interop destroy(obj)
    CHECK(obj == omp_interop_none);
    puts("ok");
    return 0;
  }

  void *cuda = dlopen("libcuda.so.1", RTLD_NOW);
  CHECK(cuda && obj != omp_interop_none);
  int (*get_device)(int *, int) = dlsym(cuda, "cuDeviceGet");
  int (*retain_primary)(void **, int) = dlsym(cuda, "cuDevicePrimaryCtxRetain");
  int (*set_context)(void *) = dlsym(cuda, "cuCtxSetCurrent");
  int (*stream_context)(void *, void **) = dlsym(cuda, "cuStreamGetCtx");
  queue_host_call = dlsym(cuda, "cuLaunchHostFunc");
  queue_fill = dlsym(cuda, "cuMemsetD32Async");
  CHECK(get_device && retain_primary && set_context && stream_context && queue_host_call && queue_fill);

  void *stream = omp_get_interop_ptr(obj, omp_ipr_targetsync, &rc), *primary = NULL, *owner = NULL;
  int handle;
  CHECK(stream && rc == omp_irc_success);
  CHECK(!get_device(&handle, dev) && !retain_primary(&primary, handle) && !set_context(primary));
  CHECK(!stream_context(stream, &owner) && owner == primary);

  CHECK(!slow_fill(stream, d, 5));
#pragma omp interop use(obj)
  int after_use = take(d, 5);
  CHECK(!slow_fill(stream, d, 9));
#pragma omp interop destroy(obj)
  int after_destroy = take(d, 9);
  if (after_use != N || after_destroy != N) {
    printf("FAIL: of %d elements, %d were ready after use and %d after destroy\n", N, after_use, after_destroy);
    return 1;
  }
  omp_target_free(d, dev);
  puts("ok");
  return 0;
}
