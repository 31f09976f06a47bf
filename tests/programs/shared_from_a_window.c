// A thread that maps what another's short region has in host memory ends up with device memory.
// Shared where it was, the data would make every later kernel slow.
// test: places fake
// test: compilers 19 22
// test: env FAKE_CUDA_KERNEL_MS=5
#include "check.h"
#include "driver.h"
#include <pthread.h>

enum { ROUNDS = 5, MEMORY_TYPE = 2, ON_DEVICE = 2 };
static int table[64], is_region_over;

static void *keep(void *unused) {
  while (!PRESENT(table) && !__atomic_load_n(&is_region_over, __ATOMIC_ACQUIRE)) {}
#pragma omp target enter data map(to : table)
  return NULL;
}

int main(void) {
  for (int round = 0; round < ROUNDS; round++) {
    pthread_t keeper;
    is_region_over = 0;
    pthread_create(&keeper, NULL, keep, NULL);
#pragma omp target map(tofrom : table)
    table[0] += 1;
    __atomic_store_n(&is_region_over, 1, __ATOMIC_RELEASE);
    pthread_join(keeper, NULL);

    int attribute = MEMORY_TYPE, type = 0;
    CHECK(!DRIVER(int, cuPointerGetAttributes, unsigned, int *, void **, void *)(
        1, &attribute, (void *[]){&type}, omp_get_mapped_ptr(table, DEVICE)));
    CHECK(type == ON_DEVICE);
#pragma omp target exit data map(from : table)
    CHECK(table[0] == round + 1);
  }
  return finish();
}
