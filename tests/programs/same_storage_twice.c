// One construct names the same storage twice, through two pointers or through a mapper. The order of the
// items must not matter: `to` copies although `alloc` made the mapping, `from` copies although another
// item removed it, and an attached pointer survives a second copy of its struct. Each part runs in a
// child. Expected: "ok", exit 0.
// Behind the plugin the rules are LLVM's, which fails most parts.
// test: places host fake gpu
#include "rerun.h"

enum { N = 40 };
typedef struct { int len; long *cell; } Row;
typedef struct { Row rows[2]; } Grid;
#pragma omp declare mapper(Row r) map(r, r.cell[0 : r.len])
static long store[2][N];

static int part(const char *name) {
  long *first = store[0], *second = store[0], seen = 0;
  int dev = omp_get_default_device();
  for (int i = 0; i < N; i++)
    store[0][i] = store[1][i] = 1000 + i;
  if (!strcmp(name, "alloc then to")) {
#pragma omp target enter data map(alloc : first[0 : N]) map(to : second[0 : N])
#pragma omp target map(from : seen)
    seen = first[7];
#pragma omp target exit data map(release : first[0 : N], second[0 : N])
    return seen != 1007 || omp_target_is_present(first, dev);
  }
  if (!strcmp(name, "from and to on a region")) {
#pragma omp target map(from : first[0 : N]) map(to : second[0 : N])
    for (int i = 0; i < N; i++)
      first[i] = 2 * second[i];
    return first[7] != 2014 || omp_target_is_present(first, dev);
  }
  if (!strcmp(name, "two rows share cells")) {
    Grid *grid = malloc(sizeof *grid);
    grid->rows[0] = grid->rows[1] = (Row){N, first};
#pragma omp target map(tofrom : grid->rows[0 : 2])
    grid->rows[0].cell[7] += 1, grid->rows[1].cell[7] += 2, grid->rows[1].len = N;
    return first[7] != 1010 || grid->rows[1].cell != first || omp_target_is_present(first, dev);
  }
  if (!strcmp(name, "one row twice")) {
    Row row = {N, first}, *x = &row, *y = &row;
#pragma omp target data map(tofrom : x[0 : 1]) map(tofrom : y[0 : 1])
    {
#pragma omp target
      x->cell[7] += 5;
      seen = first[7]; // unchanged, unless the kernel was given the host's pointer
    }
    return seen != 1007 || first[7] != 1012 || row.cell != first || omp_target_is_present(first, dev);
  }
#pragma omp target enter data map(to : first[0 : N])
#pragma omp target enter data map(to : first[0 : N])
#pragma omp target
  first[7] = -1;
  if (!strcmp(name, "delete then from")) {
#pragma omp target exit data map(delete : first[0 : N]) map(from : second[0 : N])
  } else {
#pragma omp target exit data map(from : first[0 : N]) map(delete : second[0 : N])
  }
  return first[7] != -1 || omp_target_is_present(first, dev);
}

int main(int argc, char **argv) {
  static char text[1 << 16];
  const char *parts[] = {"alloc then to", "from and to on a region", "two rows share cells",
                         "one row twice", "delete then from",        "from then delete"};
  if (argc > 1)
    return part(argv[1]);
  for (int p = 0; p < 6; p++)
    expect(rerun(parts[p], NULL, text, sizeof text) == 0, parts[p]);
  return missing || puts("ok") < 0;
}
