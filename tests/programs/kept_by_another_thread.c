// While a region runs, another thread maps its variable too, and waits for the upload but not for the
// kernel. The mapping outlives the region, and later regions do not disturb it.
// test: places host fake gpu
#include "check.h"
#include <pthread.h>

enum { ROUNDS = 3, STARTED = 1, KEPT = 2 };
static int kept[ROUNDS];
// Both sides reach pinned memory.
static volatile int *stage;

static void *keep(void *variable) {
  int *x = variable;
  while (*stage != STARTED) {}
#pragma omp target enter data map(to : x[0 : 1])
  *stage = KEPT;
  return NULL;
}

void *llvm_omp_target_alloc_host(size_t bytes, int device);

int main(void) {
  volatile int *signal = stage = llvm_omp_target_alloc_host(sizeof *stage, DEVICE);
  for (int round = 0; round < ROUNDS; round++) {
    int *x = &kept[round];
    pthread_t keeper;
    *x = -1, *signal = 0;
    pthread_create(&keeper, NULL, keep, x);
#pragma omp target map(tofrom : x[0 : 1]) is_device_ptr(signal)
    {
      *x = round + 10;
      *signal = STARTED;
      while (*signal != KEPT) {}
    }
    pthread_join(keeper, NULL);
    CHECK(*x == -1);

    int other = -1;
#pragma omp target map(tofrom : other)
    other -= 1;
    CHECK(other == -2);
  }
  for (int round = 0; round < ROUNDS; round++) {
#pragma omp target exit data map(from : kept[round : 1])
    CHECK(kept[round] == round + 10);
  }
  return finish();
}
