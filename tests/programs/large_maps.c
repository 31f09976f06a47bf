// Several large arrays on one region are more than staging holds, so it is reused before the
// region's wait. Threads that do the same at once take turns in it, or go round it.
#include "check.h"
#include <pthread.h>

enum { THREADS = 3, ARRAYS = 5, WORDS_PER_MIB = 1 << 18, STEP = 1021 };

static void sum_arrays(size_t n, int seed) {
  int *v[ARRAYS], *sum = malloc(n * sizeof *sum), right = 1;
  for (int k = 0; k < ARRAYS; k++) {
    v[k] = malloc(n * sizeof *sum);
    for (size_t i = 0; i < n; i++) v[k][i] = (int)(i + seed) << k;
  }
  int *a = v[0], *b = v[1], *c = v[2], *d = v[3], *e = v[4];
#pragma omp target map(to : a[0 : n], b[0 : n], c[0 : n], d[0 : n]) map(tofrom : e[0 : n]) map(from : sum[0 : n])
  for (size_t i = 0; i < n; i += STEP) sum[i] = a[i] + b[i] + c[i] + d[i] + e[i];
  for (size_t i = 0; i < n; i++)
    right &= e[i] == (int)(i + seed) << 4 && (i % STEP || sum[i] == 31 * (int)(i + seed));
  CHECK(right);
  for (int k = 0; k < ARRAYS; k++) free(v[k]);
  free(sum);
}

static void *sum_several(void *thread) {
  for (int mebibytes = 1; mebibytes <= 7; mebibytes += 2)
    sum_arrays(mebibytes * WORDS_PER_MIB + 5, mebibytes + 100 * (int)(intptr_t)thread);
  return NULL;
}

int main(void) {
  sum_arrays(7 * WORDS_PER_MIB, 1);
  sum_arrays(49 * WORDS_PER_MIB + 3, 2);
  pthread_t threads[THREADS];
  for (intptr_t t = 0; t < THREADS; t++) pthread_create(&threads[t], NULL, sum_several, (void *)t);
  for (int t = 0; t < THREADS; t++) pthread_join(threads[t], NULL);
  return finish();
}
