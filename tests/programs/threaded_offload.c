// Eight host threads offload at once from a cold start. Maps of one shared variable are atomic (no
// update is lost while its mapping comes and goes), a shared input is complete before any kernel
// reads it, and concurrent reductions do not share scratch space. Expected: "ok", exit 0.
// test: places host fake gpu
#include <omp.h>
#include <pthread.h>
#include <stdio.h>

enum { THREADS = 8, ROUNDS = 400, N = 1 << 15 };
static long tally;
static int table[N];
static pthread_barrier_t start;
static int torn[THREADS], bad_sums[THREADS];

static void *worker(void *arg) {
  long id = (long)arg;
  pthread_barrier_wait(&start);
  for (int r = 0; r < ROUNDS; r++) {
    int probe = N - 1 - (int)((id * ROUNDS + r) % N), got = -1;
#pragma omp target map(tofrom : tally) map(to : table) map(from : got)
    {
      got = table[probe];
#pragma omp atomic
      tally += 1;
    }
    torn[id] += got != probe + 1;
    if (r % 16 == 0) {
      long sum = 0, weight = id * ROUNDS + r + 1;
#pragma omp target teams distribute parallel for reduction(+ : sum) map(to : table)
      for (int i = 0; i < N; i++)
        sum += weight * table[i];
      bad_sums[id] += sum != weight * ((long)N * (N + 1) / 2);
    }
  }
  return NULL;
}

int main(void) {
  pthread_t t[THREADS];
  int reads = 0, sums = 0;
  for (int i = 0; i < N; i++)
    table[i] = i + 1;
  pthread_barrier_init(&start, NULL, THREADS);
  for (long i = 0; i < THREADS; i++)
    if (pthread_create(&t[i], NULL, worker, (void *)i))
      return puts("FAIL: pthread_create"), 1;
  for (int i = 0; i < THREADS; i++) {
    pthread_join(t[i], NULL);
    reads += torn[i];
    sums += bad_sums[i];
  }
  int left = omp_target_is_present(&tally, 0) + omp_target_is_present(table, 0);
  if (tally != THREADS * ROUNDS || reads || sums || left) {
    printf("FAIL: tally %ld of %d, %d bad reads, %d bad sums, %d mappings left\n", tally,
           THREADS * ROUNDS, reads, sums, left);
    return 1;
  }
  puts("ok");
  return 0;
}
