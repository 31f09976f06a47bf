// A mapper deep-copies 6000 records, each owning a small heap array: far more entries than a small
// fixed table holds. Data must be right, host pointers intact, and nothing may stay mapped, also for
// a mapper that lists only some members of a record. Expected: "ok", exit 0, well within 5 seconds.
// test: places host fake gpu
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { RECORDS = 6000, SMALL = 12 };
typedef struct { int count; double *samples; } Track;
typedef struct { long input, unused, output; } Cell;
#pragma omp declare mapper(Track t) map(t, t.samples[0 : t.count])
#pragma omp declare mapper(Cell c) map(to : c.input) map(from : c.output)

static int report(const char *part, long wrong, long left) {
  if (wrong || left)
    printf("FAIL: %s: %ld wrong values, %ld mappings left\n", part, wrong, left);
  return wrong || left;
}

static int owning_records(int dev) {
  Track *tracks = malloc(RECORDS * sizeof *tracks);
  double **original = malloc(RECORDS * sizeof *original);
  long wrong = 0, left = 0;
  for (int r = 0; r < RECORDS; r++) {
    tracks[r].count = 1 + r % 7;
    original[r] = tracks[r].samples = malloc(tracks[r].count * sizeof(double));
    for (int k = 0; k < tracks[r].count; k++)
      tracks[r].samples[k] = r + k;
  }
#pragma omp target teams distribute parallel for map(tofrom : tracks[0 : RECORDS])
  for (int r = 0; r < RECORDS; r++)
    for (int k = 0; k < tracks[r].count; k++)
      tracks[r].samples[k] *= 2;
  for (int r = 0; r < RECORDS; r++) {
    wrong += tracks[r].samples != original[r];
    for (int k = 0; k < 1 + r % 7; k++)
      wrong += original[r][k] != 2.0 * (r + k);
    left += omp_target_is_present(original[r], dev) != 0;
  }
  return report("owning records", wrong, left + (omp_target_is_present(tracks, dev) != 0));
}

static int partial_records(int dev) {
  Cell cells[SMALL];
  long wrong = 0;
  for (int i = 0; i < SMALL; i++)
    cells[i] = (Cell){i, -1, -1};
#pragma omp target map(tofrom : cells)
  for (int i = 0; i < SMALL; i++)
    cells[i].output = cells[i].input * cells[i].input;
  for (int i = 0; i < SMALL; i++)
    wrong += cells[i].output != i * i || cells[i].unused != -1;
  return report("partial records", wrong, omp_target_is_present(cells, dev) != 0);
}

int main(void) {
  int dev = omp_get_default_device();
  if (owning_records(dev) | partial_records(dev))
    return 1;
  puts("ok");
  return 0;
}
