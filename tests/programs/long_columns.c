// Sections of many rows, up to several staging buffers of them, move whole and move nothing else.
// test: places host fake gpu
#include "check.h"

enum { ROWS = 6000, COLUMNS = 211, WIDE = 190 };
static unsigned char grid[ROWS][COLUMNS], other[ROWS][COLUMNS];

static unsigned char pattern(int y, int x) { return 1 + (y * 31 + x * 7) % 255; }

static void paint(unsigned char cells[][COLUMNS]) {
  for (int y = 0; y < ROWS; y++)
    for (int x = 0; x < COLUMNS; x++) cells[y][x] = pattern(y, x);
}

static int painted_only_in(unsigned char cells[][COLUMNS], int rows, int first, int columns) {
  int right = 1;
  for (int y = 0; y < ROWS; y++)
    for (int x = 0; x < COLUMNS; x++)
      right &= cells[y][x] == (y < rows && x >= first && x < first + columns ? pattern(y, x) : 0);
  return right;
}

#define PRAGMA(text) _Pragma(#text)
#define UPDATES_BOTH_WAYS(rows, first, columns)                                                    \
  memset(grid, 0, sizeof grid);                                                                    \
  PRAGMA(omp target enter data map(to : grid))                                                     \
  paint(grid);                                                                                     \
  PRAGMA(omp target update to(grid[0 : rows : 1][first : columns : 1]))                            \
  PRAGMA(omp target update from(grid))                                                             \
  CHECK(painted_only_in(grid, rows, first, columns));                                              \
  paint(grid);                                                                                     \
  PRAGMA(omp target update to(grid))                                                               \
  memset(grid, 0, sizeof grid);                                                                    \
  PRAGMA(omp target update from(grid[0 : rows : 1][first : columns : 1]))                          \
  CHECK(painted_only_in(grid, rows, first, columns));                                              \
  PRAGMA(omp target exit data map(delete : grid))

// The grid is taken as planes, and the block passes through a device array of its own shape.
static void block_makes_a_round_trip(size_t planes, size_t spare_rows, size_t first, size_t columns) {
  const size_t block[] = {planes, ROWS / planes, columns}, whole[] = {planes, ROWS / planes, COLUMNS};
  const size_t padded[] = {planes, ROWS / planes + spare_rows, columns + 3}, inside[] = {0, spare_rows, 2}, at[] = {0, 0, first};
  void *remote = omp_target_alloc(padded[0] * padded[1] * padded[2], DEVICE);
  paint(grid);
  memset(other, 0, sizeof other);
  CHECK(!omp_target_memcpy_rect(remote, grid, 1, 3, block, inside, at, padded, whole, DEVICE, HOST));
  CHECK(!omp_target_memcpy_rect(other, remote, 1, 3, block, at, inside, whole, padded, HOST, DEVICE));
  CHECK(painted_only_in(other, ROWS, first, columns));
  omp_target_free(remote, DEVICE);
}

int main(void) {
  UPDATES_BOTH_WAYS(31, 3, 5)
  UPDATES_BOTH_WAYS(32, 3, 5)
  UPDATES_BOTH_WAYS(ROWS, 0, 1)
  UPDATES_BOTH_WAYS(ROWS, 7, WIDE)
  block_makes_a_round_trip(1, 1, 5, 1);
  block_makes_a_round_trip(1, 0, 7, WIDE);
  block_makes_a_round_trip(20, 1, 7, WIDE);
  block_makes_a_round_trip(2000, 0, 7, 3);
  return finish();
}
