// User-defined mappers, nested and named, on every construct. They leave nothing mapped, and stay
// right past the 65,536 components that MEMBER_OF can number. LLVM's runtime does neither.
// test: places host fake gpu
#include "check.h"

typedef struct { int count, *values; } List;
typedef struct { int tag; List left, right; } Pair;
#pragma omp declare mapper(List l) map(l, l.values[0 : l.count])
#pragma omp declare mapper(shallow : List l) map(l.count)
#pragma omp declare mapper(Pair p) map(p.tag, p.left, p.right)

static void mappers_nest(void) {
  int left[2] = {1, 2}, right[3] = {3, 4, 5};
  Pair pair = {10, {2, left}, {3, right}};
#pragma omp target map(tofrom : pair)
  pair.left.values[1] = pair.tag++ * pair.right.values[2];
  CHECK(left[1] == 50 && pair.tag == 11 && pair.left.values == left && pair.right.values == right);
  CHECK(!PRESENT(&pair) && !PRESENT(left) && !PRESENT(right));
}

static void a_named_mapper_replaces_the_default(void) {
  int values[2] = {0};
  List list = {2, values};
#pragma omp target data map(mapper(shallow), to : list)
  CHECK(PRESENT(&list.count) && !PRESENT(values));
  CHECK(!PRESENT(&list.count));
}

static void mappers_count_and_update(void) {
  int values[2] = {1, 2};
  List list = {2, values};
#pragma omp target enter data map(to : list)
  values[0] = 5;
#pragma omp target update to(list)
#pragma omp target map(tofrom : list)
  list.values[1] += list.values[0];
  CHECK(values[1] == 2);
#pragma omp target update from(list)
  CHECK(values[1] == 7 && list.values == values);
  values[1] = 0;
#pragma omp target exit data map(from : list)
  CHECK(values[1] == 7 && list.values == values && !PRESENT(&list) && !PRESENT(values));
}

// OpenMP does not promise this copy, but LLVM makes it, so programs leave out the update.
static void a_mapped_struct_is_copied_back_by_each_region(void) {
  int values[2] = {1, 2};
  List list = {2, values};
  Pair pair = {0, list, list};
#pragma omp target data map(to : pair)
  {
    pair.tag = 5;
#pragma omp target
    pair.tag += pair.right.values[1], pair.left.values[0] = 0;
    CHECK(pair.tag == 7 && pair.left.values == values && values[0] == 1);
  }
  CHECK(!PRESENT(&pair) && !PRESENT(values));
}

static void delete_spares_the_buffer_that_a_record_points_into(void) {
  int buffer[4] = {0};
  List list = {2, buffer + 2};
#pragma omp target enter data map(to : buffer)
#pragma omp target enter data map(to : list)
#pragma omp target exit data map(delete : list)
  CHECK(!PRESENT(&list) && PRESENT(buffer));
#pragma omp target exit data map(release : buffer)
  CHECK(!PRESENT(buffer));
}

static void very_many_records(void) {
  enum { RECORDS = 100000 };
  static int values[RECORDS][2];
  List *lists = malloc(RECORDS * sizeof *lists);
  for (int r = 0; r < RECORDS; r++) lists[r] = (List){2, values[r]}, values[r][0] = r;
#pragma omp target teams distribute parallel for map(tofrom : lists[0 : RECORDS])
  for (int r = 0; r < RECORDS; r++) lists[r].values[1] = lists[r].values[0] + lists[r].count;
  for (int r = 0; r < RECORDS; r++)
    CHECK(values[r][1] == r + 2 && lists[r].values == values[r] && !PRESENT(values[r]));
  CHECK(!PRESENT(lists));
  free(lists);
}

int main(void) {
  mappers_nest();
  a_named_mapper_replaces_the_default();
  mappers_count_and_update();
  a_mapped_struct_is_copied_back_by_each_region();
  delete_spares_the_buffer_that_a_record_points_into();
  very_many_records();
  return finish();
}
