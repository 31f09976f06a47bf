// Under unified shared memory a kernel works on the host's data, unless a map says `close`.
// test: places host fake
// test: env FAKE_CUDA_PAGEABLE_ACCESS=1
#pragma omp requires unified_shared_memory

#include "check.h"

int global = 1;
#pragma omp declare target link(global)

static void data_stays_where_it_is(void) {
  int values[4] = {1}, *pointer = values;
  uintptr_t seen;
#pragma omp target map(to : pointer[0 : 4], global) map(from : seen)
  seen = (uintptr_t)pointer, pointer[1] = global++;
  CHECK(seen == (uintptr_t)values && values[1] == 1 && global == 2);
}

static void close_makes_a_copy_that_later_maps_find(void) {
  int values[4] = {1};
#pragma omp target data map(close, tofrom : values)
  {
    values[0] = 2;
#pragma omp target map(tofrom : values)
    values[1] = values[0];
    CHECK(PRESENT(values) && values[1] == 0 && on_device(&values[1]) == 1);
  }
  CHECK(values[0] == 1 && values[1] == 1);
}

static void a_close_struct_points_to_shared_data(void) {
  int values[2] = {3};
  struct { int sum, *values; } list = {4, values};
#pragma omp target data map(close, tofrom : list)
#pragma omp target map(to : list.values[0 : 2])
  list.values[1] = list.sum += list.values[0];
  CHECK(list.sum == 7 && values[1] == 7 && list.values == values);
}

int main(void) {
  data_stays_where_it_is();
  close_makes_a_copy_that_later_maps_find();
  a_close_struct_points_to_shared_data();
  return finish();
}
