// Compile twice: with -DLIB -fPIC -shared to <exe>.so, and plainly to <exe> (or pass the library path).
// A library with kernels is opened after offload has begun, used, closed and reopened 20 times. Each
// load must see its device global at the initial value, each close must drop that global's mapping,
// and the main program's kernels and mapped data must be unaffected. Expected: "ok", exit 0.
// test: places host fake gpu
// test: library -DLIB
#include <omp.h>
enum { N = 256 };

#ifdef LIB
#pragma omp declare target
int plugin_calls = 100;
#pragma omp end declare target

void *plugin_global(void) { return &plugin_calls; }

int plugin_step(int *v) {
  int seen = -1;
#pragma omp target map(tofrom : v[0 : N]) map(from : seen)
  {
    for (int i = 0; i < N; i++)
      v[i] += 2;
    seen = ++plugin_calls;
  }
  return seen;
}
#else
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define CHECK(c) do { if (!(c)) { printf("FAIL: round %d: %s\n", round, #c); return 1; } } while (0)

static void own_step(int *v) {
#pragma omp target map(tofrom : v[0 : N])
  for (int i = 0; i < N; i++)
    v[i] += 1;
}

int main(int argc, char **argv) {
  static int v[N];
  char path[4096] = "";
  int round = -1, dev = omp_get_default_device(), stale = 0;
  setvbuf(stdout, NULL, _IONBF, 0);
  if (argc > 1) {
    snprintf(path, sizeof path, "%s", argv[1]);
  } else {
    CHECK(readlink("/proc/self/exe", path, sizeof path - 4) > 0);
    strcat(path, ".so");
  }
#pragma omp target enter data map(to : v)
  own_step(v);
  for (round = 0; round < 20; round++) {
    void *lib = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!lib) {
      printf("FAIL: %s\n", dlerror());
      return 1;
    }
    int (*step)(int *) = (int (*)(int *))dlsym(lib, "plugin_step");
    void *(*global)(void) = (void *(*)(void))dlsym(lib, "plugin_global");
    CHECK(step && global);
    CHECK(step(v) == 101);
    CHECK(step(v) == 102);
    void *address = global();
    CHECK(omp_target_is_present(address, dev));
    CHECK(dlclose(lib) == 0);
    CHECK(dlopen(path, RTLD_NOW | RTLD_NOLOAD) == NULL);
    stale += omp_target_is_present(address, dev) != 0;
    own_step(v);
  }
#pragma omp target exit data map(from : v)
  for (int i = 0; i < N; i++)
    CHECK(v[i] == 1 + 20 * 5);
  CHECK(stale == 0);
  puts("ok");
  return 0;
}
#endif
