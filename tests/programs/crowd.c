// 64 threads start cold and together, on shared and on separate data, blocking and with nowait.
// test: places host fake gpu
#include "check.h"

enum { THREADS = 64, ROUNDS = 24, TABLE = 50000, OWN = 700 };
static long tally;
static int table[TABLE];

static void work(int id) {
  int own[OWN] = {0}, seen[ROUNDS];
  for (int r = 0; r < ROUNDS; r += 2) {
    int probe = TABLE - 1 - id * r, *first = &seen[r], *second = &seen[r + 1];
#pragma omp target map(tofrom : tally, own) map(to : table) map(from : first[0 : 1]) nowait
    {
      *first = table[probe] - probe, own[OWN - 1]++;
#pragma omp atomic
      tally++;
    }
#pragma omp target enter data map(to : table)
#pragma omp target map(tofrom : tally) map(alloc : table) map(from : second[0 : 1])
    {
      *second = table[probe] - probe;
#pragma omp atomic
      tally++;
    }
#pragma omp target exit data map(release : table)
#pragma omp taskwait
  }
  CHECK(own[OWN - 1] == ROUNDS / 2);
  for (int r = 0; r < ROUNDS; r++) CHECK(seen[r] == 1);
}

int main(void) {
  for (int i = 0; i < TABLE; i++) table[i] = i + 1;
#pragma omp parallel num_threads(THREADS)
  {
#pragma omp barrier
    work(omp_get_thread_num());
  }
  CHECK(tally == THREADS * ROUNDS && !PRESENT(&tally) && !PRESENT(table));
  return finish();
}
