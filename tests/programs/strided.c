// An update of a strided section moves its elements and no others. LLVM's runtime gets only
// the first of these right.
// test: places host fake gpu
#include "check.h"
#include <string.h>

enum { PLANES = 3, ROWS = 4, COLUMNS = 6, CELLS = PLANES * ROWS * COLUMNS };
static int cube[PLANES][ROWS][COLUMNS], *const cells = &cube[0][0][0];

typedef struct { int start, count, step; } Span;

static int within(Span span, int i) {
  return i >= span.start && (i - span.start) % span.step == 0 && (i - span.start) / span.step < span.count;
}

static void fill(int sign) {
  for (int i = 0; i < CELLS; i++) cells[i] = sign * (i + 1);
}

static int positive_only_in(Span planes, Span rows, Span columns) {
  int right = 1;
  for (int i = 0; i < CELLS; i++) {
    int moved = within(planes, i / COLUMNS / ROWS) && within(rows, i / COLUMNS % ROWS) &&
                within(columns, i % COLUMNS);
    right &= cells[i] == (moved ? i + 1 : -i - 1);
  }
  return right;
}

#define PRAGMA(text) _Pragma(#text)
#define MOVES_BOTH_WAYS(p, planes, dp, r, rows, dr, c, columns, dc)                                \
  fill(1);                                                                                         \
  PRAGMA(omp target enter data map(to : cube))                                                     \
  fill(-1);                                                                                        \
  PRAGMA(omp target update from(cube[p : planes : dp][r : rows : dr][c : columns : dc]))           \
  CHECK(positive_only_in((Span){p, planes, dp}, (Span){r, rows, dr}, (Span){c, columns, dc}));     \
  fill(-1);                                                                                        \
  PRAGMA(omp target update to(cube))                                                               \
  fill(1);                                                                                         \
  PRAGMA(omp target update to(cube[p : planes : dp][r : rows : dr][c : columns : dc]))             \
  PRAGMA(omp target exit data map(from : cube))                                                    \
  CHECK(positive_only_in((Span){p, planes, dp}, (Span){r, rows, dr}, (Span){c, columns, dc}))

// With a length that is not a constant, clang does not say how many dimensions there are.
static void lengths_may_vary(int one, int two, int five) {
  MOVES_BOTH_WAYS(1, two, 1, 1, two, 1, 1, five, 1);
  MOVES_BOTH_WAYS(0, two, two, 0, one, 1, 1, two, two);
  MOVES_BOTH_WAYS(0, 2, 1, 0, 1, 1, 1, one, 1);
  MOVES_BOTH_WAYS(0, 2, 1, 0, 2, 1, 0, one - 1, 1);
}

static int (*global_planes)[ROWS][COLUMNS] = cube;

#define DOWNLOADS(section, ...)                                                                    \
  fill(1);                                                                                         \
  PRAGMA(omp target update to(cube))                                                               \
  fill(-1);                                                                                        \
  PRAGMA(omp target update from(section))                                                          \
  CHECK(positive_only_in(__VA_ARGS__))

static void sections_take_many_forms(int (*planes)[ROWS][COLUMNS]) {
  const Span first = {0, 1, 1}, last_two = {1, 2, 1}, odd = {1, 2, 2}, whole = {0, COLUMNS, 1};
#pragma omp target data map(alloc : cube)
  {
    DOWNLOADS(cube[1 : 2][0][1 : 2 : 2], last_two, first, odd);
    DOWNLOADS(cube[1 : 2][1 : 2][0], last_two, last_two, first);
    DOWNLOADS(cube[1 : 2][1 : 2], last_two, last_two, whole);
    DOWNLOADS(planes[1 : 2][1 : 2][1 : 2 : 2], last_two, last_two, odd);
    DOWNLOADS(global_planes[1 : 2][1 : 2][1 : 2 : 2], last_two, last_two, odd);
#if __clang_major__ >= 22
    // Older compilers lose the step of a single dimension, and the records of a member.
    struct { int before[ROWS][COLUMNS], rows[ROWS][COLUMNS]; } *members = (void *)cube;
    int *flat = cells;
    DOWNLOADS(flat[1 : 2 : 2], first, first, odd);
    DOWNLOADS(members->rows[1 : 2 : 2][1 : 2 : 2], (Span){1, 1, 1}, odd, odd);
#endif
  }
}

// Clang 23 counts offsets in bytes, and with elements of one byte its records look like 22's.
static void elements_may_be_bytes(void) {
  char text[4][4] = {"abc", "def", "ghi", "jkl"};
#pragma omp target data map(tofrom : text)
  {
    memset(text, '.', sizeof text);
#pragma omp target update to(text[1 : 2][0 : 2 : 2])
  }
  CHECK(!memcmp(text, "abc\0.e.\0.h.\0jkl", sizeof text));
}

int main(void) {
  elements_may_be_bytes();
#if __clang_major__ >= 23
  MOVES_BOTH_WAYS(1, 1, 2, 1, 2, 2, 1, 2, 3);
#endif
  MOVES_BOTH_WAYS(0, 2, 2, 0, 2, 3, 0, 3, 2);
  MOVES_BOTH_WAYS(1, 2, 1, 1, 2, 1, 2, 3, 1);
  MOVES_BOTH_WAYS(0, 3, 1, 0, 4, 1, 5, 1, 1);
  MOVES_BOTH_WAYS(1, 2, 1, 0, 2, 2, 0, 6, 1);
  MOVES_BOTH_WAYS(0, 2, 1, 0, 2, 2, 1, 2, 2);
  lengths_may_vary(1, 2, 5);
  sections_take_many_forms(cube);
  return finish();
}
