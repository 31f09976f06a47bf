// Another thread makes the process's first use of a device, and a library's constructor waits for it
// while dlopen holds the loader's lock. The driver cannot start without that lock.
// The fake driver is left out: unlike the real one, it needs the lock to load a module too.
// test: library -DLIB
// test: places host gpu
#ifdef LIB
int answer;

__attribute__((constructor)) static void fill(void) {
#pragma omp target map(from : answer) nowait
  answer = 42;
#pragma omp taskwait
}
#else
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
  char path[4096];
  snprintf(path, sizeof path, "%s.so", argv[0]);
  alarm(30);
  puts(*(int *)dlsym(dlopen(path, RTLD_NOW), "answer") == 42 ? "ok" : "FAIL");
}
#endif
