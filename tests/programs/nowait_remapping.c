// A pointer is unmapped while a `nowait` region that attached it still runs. More regions than
// libomp has helper threads then map it again, and must not keep that region from ending.
// test: places fake
// test: env FAKE_CUDA_KERNEL_MS=300
#include "check.h"

enum { REGIONS = 16 };
int numbers[4], *pointer = numbers;

int main(void) {
  int results[REGIONS] = {0};
#pragma omp target enter data map(to : pointer)
#pragma omp target map(pointer[0 : 4]) nowait
  pointer[0]++;
  while (!PRESENT(numbers) && !__atomic_load_n(numbers, __ATOMIC_RELAXED)) {}
#pragma omp target exit data map(release : pointer)
  for (int region = 0; region < REGIONS; region++) {
#pragma omp target map(to : pointer) map(from : results[region : 1]) nowait
    results[region] = pointer != NULL;
  }
#pragma omp taskwait
  CHECK(numbers[0] == 1);
  for (int region = 0; region < REGIONS; region++) CHECK(results[region]);
  return finish();
}
