// The process exits while other threads are in the middle of constructs: it neither hangs nor
// crashes, and reports nothing.
// test: places host fake gpu
#include "check.h"
#include <pthread.h>
#include <unistd.h>

enum { THREADS = 6, N = 3000 };
static int rounds;

static void *offload_for_ever(void *unused) {
  for (int values[N] = {0};; __atomic_fetch_add(&rounds, 1, __ATOMIC_RELAXED)) {
    int before = values[N - 1];
#pragma omp target map(tofrom : values)
    values[N - 1]++;
    if (values[N - 1] != before + 1) _exit(3);
    omp_target_free(omp_target_alloc(3 << 20, 0), 0);
  }
  return unused;
}

int main(void) {
  pthread_t thread;
  for (int t = 0; t < THREADS; t++) CHECK(!pthread_create(&thread, NULL, offload_for_ever, NULL));
  while (__atomic_load_n(&rounds, __ATOMIC_RELAXED) < 200) usleep(100);
  return finish();
}
