// How the cost of a mapping grows with the number of them.
#include "offload.h"

enum { WIDTH = 16 };
struct record { double *cells; };
#pragma omp declare mapper(whole : struct record r) map(r, r.cells[0 : WIDTH])

static struct record *new_records(size_t n) {
  struct record *records = allocated(malloc(n * sizeof *records));
  for (size_t i = 0; i < n; i++) records[i].cells = counting_from((double)i, WIDTH);
  return records;
}

static void free_records(struct record *records, size_t n) {
  for (size_t i = 0; i < n; i++) free(records[i].cells);
  free(records);
}

// A deep copy by hand: n records are mapped and attached one by one, read once, and unmapped.
static void deep_copy(size_t n) {
  struct record *records = new_records(n);
  TIMED {
    double sum = 0;
#pragma omp target enter data map(to : records[0 : n])
    for (size_t i = 0; i < n; i++) {
#pragma omp target enter data map(to : records[i].cells[0 : WIDTH])
    }
#pragma omp target teams distribute parallel for reduction(+ : sum)
    for (size_t i = 0; i < n; i++) sum += records[i].cells[1];
    for (size_t i = 0; i < n; i++) {
#pragma omp target exit data map(release : records[i].cells[0 : WIDTH])
    }
#pragma omp target exit data map(release : records[0 : n])
    check(sum == (double)n * (double)(n + 1) / 2);
  }
  free_records(records, n);
}

// A deep copy there and back by a user-defined mapper.
static void mapper(size_t n) {
  struct record *records = new_records(n);
  double passes = 0;
  TIMED {
#pragma omp target teams distribute parallel for map(mapper(whole), tofrom : records[0 : n])
    for (size_t i = 0; i < n; i++) records[i].cells[0] += 1;
    passes++;
  }
  for (size_t i = 0; i < n; i++) check(records[i].cells[0] == (double)i + passes);
  // LLVM leaves the array mapped, which would spoil whatever is allocated there next.
#pragma omp target exit data map(delete : records[0 : n])
  free_records(records, n);
}

// n mappings are made, all live at once, and removed. An operation is one mapping's life.
static void enter_and_exit(size_t n) {
  int device = omp_get_default_device();
  double *cells = counting_from(0, n);
  TIMED_BY(CLOCK_MONOTONIC, n) {
    for (size_t i = 0; i < n; i++) {
#pragma omp target enter data map(alloc : cells[i : 1])
    }
    check(omp_target_is_present(&cells[n / 2], device));
    for (size_t i = 0; i < n; i++) {
#pragma omp target exit data map(release : cells[i : 1])
    }
    check(!omp_target_is_present(&cells[n / 2], device));
  }
  free(cells);
}

// A region on one of n live mappings, picked at random. Association makes them quickly in any runtime.
static void region_among(size_t n) {
  int device = omp_get_default_device();
  double *cells = counting_from(0, n), *remote = allocated(omp_target_alloc(n * sizeof *cells, device));
  for (size_t i = 0; i < n; i++)
    check(!omp_target_associate_ptr(&cells[i], remote, sizeof *cells, i * sizeof *cells, device));
  unsigned seed = 1;
  double *cell = cells;
  TIMED {
    seed = churn(seed, 1);
    cell = &cells[seed % n];
#pragma omp target map(cell[0 : 1])
    *cell = seed;
  }
#pragma omp target update from(cell[0 : 1])
  check(*cell == seed);
  for (size_t i = 0; i < n; i++) check(!omp_target_disassociate_ptr(&cells[i], device));
  omp_target_free(remote, device);
  free(cells);
}

static const struct bench_case CASES[] = {
    {"deep_2k", deep_copy, 2000},
    {"deep_20k", deep_copy, 20000},
    {"deep_200k", deep_copy, 200000},
    {"mapper_2k", mapper, 2000},
    {"mapper_20k", mapper, 20000},
    {"mapper_200k", mapper, 200000},
    {"million_region", region_among, 1000000},
    {"million_enter", enter_and_exit, 1000000},
};

int main(int argc, char **argv) {
  require_device();
  RUN_CASES(CASES, argc, argv);
}
