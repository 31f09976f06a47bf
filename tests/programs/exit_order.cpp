// Offload must keep working after main returns: in an atexit handler and in the destructor of a
// global that was constructed before the first device use. Releasing device memory even later,
// from an ELF destructor function, must be harmless. Expected: "ok", exit 0, nothing on stderr.
// test: places host fake gpu
#include <cstdio>
#include <cstdlib>
#include <omp.h>
#include <unistd.h>

enum { N = 4096 };
static int stages;
static void *late_block;
static int late_array[N];

static void fail(const char *what) {
  printf("FAIL: %s\n", what);
  fflush(stdout);
  _exit(1);
}

static void add_one(int *v) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < N; i++)
    v[i] += 1;
}

struct Field {
  int *v;
  // No device use here: this destructor is queued before any exit hook of a lazily started driver.
  Field() : v(static_cast<int *>(calloc(N, sizeof(int)))) {}
  ~Field() {
    int *p = v;
    add_one(p);
#pragma omp target exit data map(from : p[0 : N])
    for (int i = 0; i < N; i++)
      if (p[i] != 3)
        fail("wrong data in the global's destructor");
    free(p);
    stages++;
  }
};
static Field field;

static void on_exit_handler() {
  add_one(field.v);
  stages++;
}

__attribute__((destructor)) static void very_last() {
  if (stages != 2)
    fail("an exit stage did not run");
#pragma omp target exit data map(delete : late_array)
  omp_target_free(late_block, 0);
  puts("ok");
  fflush(stdout);
}

int main() {
  atexit(on_exit_handler);
  int *p = field.v;
#pragma omp target enter data map(to : p[0 : N], late_array)
  add_one(p);
  late_block = omp_target_alloc(1 << 20, 0);
  if (!late_block)
    fail("omp_target_alloc");
  return 0;
}
