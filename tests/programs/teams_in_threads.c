// Threads that served one region's teams can start regions with teams of their own, and the next
// parallel region still gets the threads that it asks for.
// test: places host gpu
// test: env OMP_NUM_THREADS=2
#include "check.h"

static long sum_to(long count) {
  long sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (long i = 1; i <= count; i++) sum += i;
  return sum;
}

int main(void) {
  CHECK(sum_to(1000) == 500500);
#pragma omp parallel
  CHECK(omp_get_num_threads() == 2 && sum_to(100) == 5050);
  return finish();
}
