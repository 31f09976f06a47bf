// What `oxload profile` adds to loops of small regions. Prints the microseconds per region of each:
// run it under `oxload run`, `oxload profile` and `oxload profile --trace`, and compare.
#include <omp.h>
#include <stdio.h>

enum { CALLS = 30000, N = 1024 };
static double cells[N];

static void empty(void) {
#pragma omp target
  {}
}

static void mapping(void) {
#pragma omp target teams distribute parallel for map(tofrom : cells)
  for (int i = 0; i < N; i++) cells[i]++;
}

static double microseconds(void (*region)(void)) {
  region();
  double start = omp_get_wtime();
  for (int i = 0; i < CALLS; i++) region();
  return (omp_get_wtime() - start) * 1e6 / CALLS;
}

int main(void) {
  printf("empty %.3f\n", microseconds(empty));
  printf("mapping %.3f\n", microseconds(mapping));
  return cells[N - 1] != CALLS + 1;
}
