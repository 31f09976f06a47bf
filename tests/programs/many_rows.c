// A deep copy by hand: 30,000 rows of uneven length are mapped and attached one by one, changed by
// one kernel, and brought back in another order. LLVM 16's own tables take minutes over this.
// test: places host fake gpu
#include "check.h"

enum { ROWS = 30000 };
typedef struct { int width, *cells; } Row;

int main(void) {
  Row *rows = malloc(ROWS * sizeof *rows);
  int **cells = malloc(ROWS * sizeof *cells);
  for (int r = 0; r < ROWS; r++) {
    rows[r].width = 1 + r % 37;
    cells[r] = rows[r].cells = malloc(rows[r].width * sizeof(int));
    for (int c = 0; c < rows[r].width; c++) cells[r][c] = r + c;
  }

#pragma omp target enter data map(to : rows[0 : ROWS])
  for (int r = 0; r < ROWS; r++) {
#pragma omp target enter data map(to : rows[r].cells[0 : rows[r].width])
    cells[r][0] = -1;
  }
#pragma omp target teams distribute parallel for
  for (int r = 0; r < ROWS; r++)
    for (int c = 0; c < rows[r].width; c++) rows[r].cells[c] *= 3;
#pragma omp target update from(rows[0 : ROWS])

  for (long turn = 0; turn < ROWS; turn++) {
    int r = turn * 7919 % ROWS;
#pragma omp target exit data map(from : rows[r].cells[0 : rows[r].width])
    CHECK(rows[r].cells == cells[r] && !PRESENT(cells[r]));
    for (int c = 0; c < rows[r].width; c++) CHECK(cells[r][c] == 3 * (r + c));
  }
#pragma omp target exit data map(release : rows[0 : ROWS])
  CHECK(!PRESENT(rows));
  return finish();
}
