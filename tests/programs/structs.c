// Structs mapped member by member, their alignment, and the pointers attached inside them.
#include "check.h"

typedef struct { int before, count, *values, after; } List;

static void members_keep_their_own_directions(void) {
  struct { int outside, in, between, out, both; } s = {1, 2, 3, 4, 5};
#pragma omp target map(to : s.in) map(from : s.out) map(tofrom : s.both)
  s.out = s.in++ + s.both++;
  CHECK(s.outside == 1 && s.in == 2 && s.between == 3 && s.out == 7 && s.both == 6);
  CHECK(!PRESENT(&s.in) && !PRESENT(&s.both));

#pragma omp target data map(tofrom : s)
  {
    s.both = 0;
#pragma omp target map(tofrom : s.in, s.both)
    s.in = s.both;
    CHECK(s.in == 2);
  }
  CHECK(s.in == 6 && !PRESENT(&s));
}

static void deleting_members_drops_every_reference(void) {
  struct { int first, second, outside; } s = {0};
  for (int i = 0; i < 2; i++) {
#pragma omp target enter data map(to : s.first, s.second)
  }
#pragma omp target exit data map(delete : s.first, s.second)
  CHECK(!PRESENT(&s.first) && !PRESENT(&s.second));
}

// The mapped range starts at an int, and must still leave the double aligned.
static void a_partly_mapped_struct_stays_aligned(void) {
  struct { int skipped, first; double wide; } s = {0, 1, 2};
  char odd[3] = {0};
  uintptr_t wide;
#pragma omp target map(tofrom : odd, s.first, s.wide) map(from : wide)
  wide = (uintptr_t)&s.wide, s.wide += s.first + odd[2];
  CHECK(wide % 8 == 0 && s.wide == 3);

  _Alignas(16) float vector[4] = {0};
#pragma omp target map(to : odd, vector) map(from : wide)
  wide = (uintptr_t)vector + odd[0];
  CHECK(wide % 16 == 0);
}

static void a_member_pointer_is_attached(void) {
  int values[8] = {0, 1, 2, 3, 4};
  List list = {0, 3, values, 0};
#pragma omp target map(tofrom : list.count, list.values[2 : 3])
  list.values[4] += list.values[2] * list.count--;
  CHECK(values[4] == 10 && list.count == 2 && list.values == values);
  CHECK(!PRESENT(&list.count) && !PRESENT(&values[2]));
}

static void pointers_chain(void) {
  int values[4] = {1, 2, 3, 4};
  List list = {0, 4, values, 0};
  struct { int tag; List *list; } owner = {7, &list};
#pragma omp target data map(tofrom : owner)
#pragma omp target data map(tofrom : owner.list[0 : 1])
#pragma omp target data map(tofrom : list.values[0 : 4])
#pragma omp target
  owner.list->values[3] = owner.tag * owner.list->count;
  CHECK(values[3] == 28 && owner.list == &list && list.values == values);
  CHECK(!PRESENT(&owner) && !PRESENT(&list) && !PRESENT(values));
}

int main(void) {
  members_keep_their_own_directions();
  deleting_members_drops_every_reference();
  a_partly_mapped_struct_stays_aligned();
  a_member_pointer_is_attached();
  pointers_chain();
  return finish();
}
