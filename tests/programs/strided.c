// An update of a strided section moves its elements and no others. LLVM's runtime gets only
// the first of these right.
// test: places host fake gpu
#include "check.h"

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

// A macro, because clang keeps a section's shape only where it is written in constants.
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

int main(void) {
  MOVES_BOTH_WAYS(0, 2, 2, 0, 2, 3, 0, 3, 2);
  MOVES_BOTH_WAYS(1, 2, 1, 1, 2, 1, 2, 3, 1);
  MOVES_BOTH_WAYS(0, 3, 1, 0, 4, 1, 5, 1, 1);
  MOVES_BOTH_WAYS(1, 2, 1, 0, 2, 2, 0, 6, 1);
  MOVES_BOTH_WAYS(0, 2, 1, 0, 2, 2, 1, 2, 2);
  return finish();
}
