// Device globals are constructed once and in order before the first kernel, and those of a library
// are destroyed, in reverse, when it is closed.
// test: places host fake gpu
// test: library -DLIB
#include "check.h"
#include <dlfcn.h>

#pragma omp begin declare target
static int built, *epitaph;

struct Numbered {
  int number;
  __attribute__((noinline)) Numbered() : number(++built) {}
  ~Numbered() {
    if (epitaph) *epitaph = 10 * *epitaph + number;
  }
};
static Numbered first, second;
#pragma omp end declare target

static int construction_order(int *device_word) {
  int order = 0;
#pragma omp target map(from : order) is_device_ptr(device_word)
  {
    order = 100 * built + 10 * first.number + second.number;
    epitaph = device_word;
  }
  return order;
}

#ifdef LIB
extern "C" int library_order(int *device_word) { return construction_order(device_word); }
#else
int main(int, char **argv) {
  built = first.number = second.number = -1;
  CHECK(construction_order(nullptr) == 212);
  CHECK(construction_order(nullptr) == 212);

  char path[4096];
  snprintf(path, sizeof path, "%s.so", argv[0]);
  void *library = dlopen(path, RTLD_NOW);
  if (!library) return puts(dlerror()), 1;
  int word = 0, *device_word = static_cast<int *>(omp_target_alloc(sizeof word, DEVICE));
  omp_target_memcpy(device_word, &word, sizeof word, 0, 0, DEVICE, HOST);
  CHECK(reinterpret_cast<int (*)(int *)>(dlsym(library, "library_order"))(device_word) == 212);
  dlclose(library);
  omp_target_memcpy(&word, device_word, sizeof word, 0, 0, HOST, DEVICE);
  CHECK(word == 21);
  return finish();
}
#endif
