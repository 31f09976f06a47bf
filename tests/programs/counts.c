// When data is created, copied and dropped: reference counts, and the modifiers that bend them.
// test: flags -fopenmp-version=51
#include "check.h"

static void only_the_outermost_construct_copies(void) {
  int x = 1;
#pragma omp target data map(tofrom : x)
  {
    x = 2;
#pragma omp target map(tofrom : x)
    x += 10;
    CHECK(x == 2 && on_device(&x) == 11);
  }
  CHECK(x == 11 && !PRESENT(&x));
}

static void each_direction_copies_one_way(void) {
  int in = 1, out = 2, scratch = 3;
#pragma omp target map(to : in) map(from : out) map(alloc : scratch)
  scratch = in++, out = scratch + 4;
  CHECK(in == 1 && out == 5 && scratch == 3);
}

static void enter_and_exit_are_counted(void) {
  int x = 1;
  for (int i = 0; i < 3; i++, x++) {
#pragma omp target enter data map(to : x)
  }
#pragma omp target exit data map(from : x)
#pragma omp target exit data map(release : x)
  CHECK(x == 4 && on_device(&x) == 1);
#pragma omp target exit data map(from : x)
  CHECK(x == 1 && !PRESENT(&x));
}

static void always_copies_and_delete_drops(void) {
  int x = 1;
#pragma omp target enter data map(alloc : x)
#pragma omp target enter data map(always, to : x)
#pragma omp target enter data map(present, alloc : x)
  x = 2;
#pragma omp target exit data map(always, from : x)
  CHECK(x == 1 && PRESENT(&x));
  x = 3;
#pragma omp target update to(present : x)
#pragma omp target map(present, always, from : x)
  x *= 2;
  CHECK(x == 6);
#pragma omp target exit data map(delete : x)
  CHECK(!PRESENT(&x));
}

static void a_hold_outlasts_delete(void) {
  int x = 1;
#pragma omp target data map(ompx_hold, tofrom : x)
  {
#pragma omp target enter data map(to : x)
#pragma omp target exit data map(delete : x)
#pragma omp target exit data map(release : x)
    CHECK(PRESENT(&x));
#pragma omp target map(tofrom : x)
    x = 7;
    CHECK(x == 1);
  }
  CHECK(x == 7 && !PRESENT(&x));
}

static void absent_data_is_left_alone(void) {
  int x = 1;
#pragma omp target update to(x)
#pragma omp target update from(x)
#pragma omp target exit data map(from : x)
  CHECK(x == 1 && !PRESENT(&x));
}

static void sections_share_their_array(void) {
  int a[16] = {0};
#pragma omp target data map(tofrom : a[4 : 8])
  {
    CHECK(!PRESENT(&a[3]) && PRESENT(&a[4]) && PRESENT(&a[11]) && !PRESENT(&a[12]));
#pragma omp target map(tofrom : a[6 : 2])
    a[6] = 6;
    // The implicit map of all of `a` settles for the part that is there.
#pragma omp target
    a[11] = 11;
#pragma omp target update from(a[11 : 1])
    CHECK(a[6] == 0 && a[11] == 11);
    a[3] = a[12] = -1;
  }
  CHECK(a[6] == 6 && a[3] == -1 && a[12] == -1 && !PRESENT(&a[4]));
}

static void neighbours_stay_apart(void) {
  int a[8] = {0, 1, 2, 3, 4, 5, 6, 7};
#pragma omp target enter data map(to : a[4 : 4])
#pragma omp target enter data map(to : a[0 : 4])
#pragma omp target exit data map(release : a[4 : 4])
  CHECK(on_device(&a[3]) == 3 && !PRESENT(&a[4]));
#pragma omp target exit data map(release : a[0 : 4])
}

static uintptr_t seen_by_a_kernel(int *pointer) {
  uintptr_t seen;
#pragma omp target map(from : seen)
  seen = (uintptr_t)pointer;
  return seen;
}

static void a_bare_pointer_finds_its_data(void) {
  int a[8] = {0}, *p = a;
  CHECK(seen_by_a_kernel(p) == (uintptr_t)p && seen_by_a_kernel(NULL) == 0);
#pragma omp target data map(to : p[0 : 0])
  CHECK(!PRESENT(p));
#pragma omp target data map(to : p[2 : 4])
  {
    int *device = omp_get_mapped_ptr(&a[2], DEVICE);
    CHECK(seen_by_a_kernel(&a[5]) == (uintptr_t)(device + 3));
    CHECK(seen_by_a_kernel(p) == (uintptr_t)(device - 2));
  }
  CHECK(!PRESENT(&a[2]));
}

// Uploads may be put off, but must carry what the host held when they were asked for.
static void uploads_capture_their_moment(void) {
  int x = 1, y = 1, seen = 0;
#pragma omp target enter data map(to : x, y)
  x = y = 2;
#pragma omp target update to(y)
  x = y = 3;
#pragma omp target map(alloc : x, y) map(from : seen)
  seen = 10 * x + y;
#pragma omp target exit data map(delete : x, y)
  CHECK(seen == 12);

#pragma omp target enter data map(to : x)
#pragma omp target exit data map(delete : x)
  y = 4;
#pragma omp target enter data map(to : y)
  y = 5;
#pragma omp target exit data map(from : y)
  CHECK(y == 4);
}

int main(void) {
  only_the_outermost_construct_copies();
  each_direction_copies_one_way();
  enter_and_exit_are_counted();
  always_copies_and_delete_drops();
  a_hold_outlasts_delete();
  absent_data_is_left_alone();
  sections_share_their_array();
  neighbours_stay_apart();
  a_bare_pointer_finds_its_data();
  uploads_capture_their_moment();
  return finish();
}
