// A library's constructor waits for a `nowait` region, so one of libomp's threads enters the runtime
// while dlopen holds the loader's lock.
// test: library -DLIB
// test: places host fake gpu
#ifdef LIB
int table[64];

__attribute__((constructor)) static void fill(void) {
#pragma omp target
  ;
#pragma omp target map(from : table) nowait
  for (int i = 0; i < 64; i++) table[i] = i;
#pragma omp taskwait
}
#else
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
  char path[4096];
  snprintf(path, sizeof path, "%s.so", argv[0]);
  alarm(10);
  void *library = dlopen(path, RTLD_NOW);
  if (!library) return puts(dlerror()), 2;
  int *table = dlsym(library, "table");
  return table[63] != 63 ? puts("FAIL"), 1 : puts("ok") < 0;
}
#endif
