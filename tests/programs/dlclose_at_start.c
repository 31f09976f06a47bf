// One thread opens and closes an offloading library while another runs the first region.
// The fake driver is left out: unlike the real one, it needs the loader's lock to load a module.
// test: library -DLIB
// test: places host gpu
static int one(void) {
  int x = 0;
#pragma omp target map(x)
  x = 1;
  return x;
}

#ifdef LIB
int entry(void) { return one(); }
#else
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static atomic_int done;

static void *reopen(void *path) {
  while (!done) {
    void *library = dlopen(path, RTLD_NOW);
    usleep(1000);
    dlclose(library);
    usleep(1000);
  }
  return NULL;
}

int main(int argc, char **argv) {
  char path[4096];
  pthread_t thread;
  snprintf(path, sizeof path, "%s.so", argv[0]);
  alarm(10);
  pthread_create(&thread, NULL, reopen, path);
  usleep(5000);
  int x = one();
  done = 1;
  pthread_join(thread, NULL);
  return x != 1 ? puts("FAIL"), 1 : puts("ok") < 0;
}
#endif
