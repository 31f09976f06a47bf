// An attached pointer keeps the host's value on the host and the device's on the device, whatever
// copies its struct. LLVM's runtime overwrites it on `always`, and restores a stale value.
// test: places host fake gpu
#include "check.h"

typedef struct { int before, count, *values, after; } List;

static void whole_copies_leave_each_side_its_own_pointer(void) {
  int values[4] = {5};
  List list = {0, 4, values, 0};
#pragma omp target enter data map(to : list)
#pragma omp target enter data map(to : list.values[0 : 4])
  values[0] = -1, list.before = 2;
#pragma omp target update to(list)
#pragma omp target
  list.after = list.values[0] * list.before;
#pragma omp target update from(list)
  CHECK(list.after == 10 && list.values == values);

  list.before = 3;
#pragma omp target map(always, tofrom : list)
  list.after = list.values[0] * list.before;
  CHECK(list.after == 15 && list.values == values);

#pragma omp target exit data map(from : list.values[0 : 4])
#pragma omp target exit data map(from : list)
  CHECK(list.values == values && values[0] == 5 && !PRESENT(&list) && !PRESENT(values));
}

static void a_pointer_can_be_attached_again(void) {
  int rows[3][2] = {{1}, {2}, {3}};
  List list = {0};
#pragma omp target data map(tofrom : list)
  for (int row = 0; row < 3; row++) {
    list.values = rows[row];
#pragma omp target data map(to : list.values[0 : 2])
#pragma omp target
    list.count = 10 * list.count + list.values[0];
  }
  CHECK(list.count == 123 && list.values == rows[2]);
}

// Clang 19 passes the two as one item.
static void a_pointer_that_is_named_beside_its_section_is_mapped(void) {
  int values[4] = {1, 2, 3}, *pointer = values, **on_device;
#pragma omp target data map(to : pointer[1 : 2]) map(to : pointer)
  {
    on_device = omp_get_mapped_ptr(&pointer, DEVICE);
    CHECK(on_device != NULL && PRESENT(&values[1]));
#if __clang_major__ >= 19
    int *attached = NULL;
    omp_target_memcpy(&attached, on_device, sizeof attached, 0, 0, HOST, DEVICE);
    CHECK(attached + 1 == omp_get_mapped_ptr(&values[1], DEVICE));
#endif
  }
  CHECK(!PRESENT(&pointer) && !PRESENT(&values[1]) && pointer == values);
}

// Before clang 22 the section maps the pointer too, and a region that names it finds it attached.
static void a_global_pointer_lasts_no_longer_than_its_section(void) {
  static int values[4], *pointer = values;
#pragma omp target data map(to : pointer[0 : 4])
  CHECK(PRESENT(values) && PRESENT(&pointer) == (__clang_major__ < 22));
  CHECK(!PRESENT(&pointer));

#pragma omp target enter data map(to : pointer)
#pragma omp target enter data map(to : pointer[0 : 4])
#pragma omp target exit data map(delete : pointer[0 : 4])
  CHECK(PRESENT(&pointer) && !PRESENT(values));
#pragma omp target exit data map(release : pointer)
  CHECK(!PRESENT(&pointer));
}

int main(void) {
  whole_copies_leave_each_side_its_own_pointer();
  a_pointer_can_be_attached_again();
  a_pointer_that_is_named_beside_its_section_is_mapped();
  a_global_pointer_lasts_no_longer_than_its_section();
  return finish();
}
