// Graphs go when a library is closed, on a pause, and before an allocation fails. More kernels come
// and go than there are places for graphs, and none of them is launched through another's.
// test: places fake
// test: stderr
// test: compilers 19
// test: library -DLIB
#include "check.h"

#ifdef LIB
int library_step(int value) {
#pragma omp target map(tofrom : value)
  value += 2;
  return value;
}
#else
#include "driver.h"

enum { LOADS = 300, OFTEN = 10 };

static uint64_t graphs(void) { return DRIVER(uint64_t, fake_cuda_live, const char *)("graphs"); }

static int own_step(int value) {
#pragma omp target map(tofrom : value)
  value += 1;
  return value;
}

static void call_often(int (*step)(int), int increment) {
  for (int value = 0; value < OFTEN; value++) CHECK(step(value) == value + increment);
}

int main(int argc, char **argv) {
  char path[4096];
  snprintf(path, sizeof path, "%s.so", argv[0]);
  call_often(own_step, 1);
  CHECK(graphs() == 1 && !omp_pause_resource(omp_pause_soft, DEVICE) && graphs() == 0);
  call_often(own_step, 1);
  CHECK(graphs() == 1 && !omp_target_alloc(1ul << 40, DEVICE) && graphs() == 0);
  for (int load = 0; load < LOADS; load++) {
    void *library = dlopen(path, RTLD_NOW);
    call_often(own_step, 1);
    call_often((int (*)(int))dlsym(library, "library_step"), 2);
    CHECK(load > 0 || graphs() == 2);
    CHECK(!dlclose(library) && graphs() == 0);
  }
  return finish();
}
#endif
