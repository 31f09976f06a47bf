// What a region receives without a mapping: private copies, device addresses, and long lists.
// LLVM 16's libomptarget packs a private double at offset 6, which a real GPU cannot load.
// test: places host fake fake-plugin gpu
// test: flags -fopenmp-version=51
#include "check.h"

static void scalars_go_by_value(void) {
  signed char tiny = -3;
  float single = 0.5f;
  double wide = 0.25, sum = 0;
  long big = 1L << 40;
#pragma omp target map(from : sum)
  sum = tiny++ + single++ + wide++ + big++;
  CHECK(sum == (1L << 40) - 2.25 && tiny == -3 && wide == 0.25);
}

static void firstprivate_copies_are_private(void) {
  char odd[3] = {1, 2, 3};
  _Alignas(16) double aligned[2] = {0, 20};
  static int large[3000];
  int sum, scratch[4] = {0};
#pragma omp target data map(to : large)
  for (int round = 1; round <= 2; round++) {
    large[2999] = 100 * round;
#pragma omp target firstprivate(odd, aligned, large) private(scratch) map(from : sum)
    {
      scratch[3] = odd[2]++;
      sum = scratch[3] + aligned[1]++ + large[2999]++;
    }
    CHECK(sum == 23 + 100 * round && odd[2] == 3 && aligned[1] == 20 && scratch[3] == 0);
    CHECK(large[2999] == 100 * round && on_device(&large[2999]) == 0 && !PRESENT(odd));
  }
}

static void device_addresses_come_out_and_go_back_in(void) {
  int values[8] = {0}, scalar = 1, *pointer = values;
#pragma omp target data map(tofrom : values[2 : 6], scalar)
  {
    int *device_values = omp_get_mapped_ptr(&values[2], DEVICE);
    int *device_scalar = omp_get_mapped_ptr(&scalar, DEVICE);
    pointer += 3;
#pragma omp target data use_device_ptr(pointer) use_device_addr(scalar)
    {
      CHECK(pointer == device_values + 1 && &scalar == device_scalar);
#pragma omp target is_device_ptr(pointer, device_scalar)
      pointer[1] = ++*device_scalar;
    }
    CHECK(pointer == values + 3);
  }
  CHECK(values[4] == 2 && scalar == 2 && !PRESENT(&scalar) && !PRESENT(&values[2]));

  pointer = values;
#pragma omp target data map(tofrom : pointer[0 : 8]) use_device_ptr(pointer)
#pragma omp target is_device_ptr(pointer)
  pointer[7] = 7;
  CHECK(values[7] == 7);
}

#define FOUR(X, n) X(n##0) X(n##1) X(n##2) X(n##3)
#define SIXTEEN(X, n) FOUR(X, n##0) FOUR(X, n##1) FOUR(X, n##2) FOUR(X, n##3)
#define EACH(X) SIXTEEN(X, 10) SIXTEEN(X, 11) SIXTEEN(X, 12) SIXTEEN(X, 13) SIXTEEN(X, 14)
#define DECLARE(n) short item##n[1 + n % 5] = {n}; int by##n = n % 7;
#define STEP(n) item##n[0] += by##n;
#define VERIFY(n) CHECK(item##n[0] == n + round * (n % 7));

static void eighty_small_arrays_and_eighty_scalars(void) {
  EACH(DECLARE)
  for (int round = 1; round <= 3; round++) {
#pragma omp target
    {EACH(STEP)}
    EACH(VERIFY)
  }
}

int main(void) {
  scalars_go_by_value();
  firstprivate_copies_are_private();
  device_addresses_come_out_and_go_back_in();
  eighty_small_arrays_and_eighty_scalars();
  return finish();
}
