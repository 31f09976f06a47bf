// Device printf through LLVM's C library for GPUs, in which the runtime's RPC server writes each line.
//
// The lines go to a file in memory, and each must be there exactly once. An operation is all of
// them, which lasts longer than harness.h's timer allows, so the figure is the median of 3 runs.
//
// It needs -foffload-lto: a kernel that calls that library's vprintf faults, under LLVM's runtime too.
#define _GNU_SOURCE
#include "offload.h"
#include <sys/mman.h>

enum { RUNS = 3, WARM_UP_LINES = 1000 };
#define FORMAT "line %d of %s: %.1f\n"

static void check_lines(FILE *file, int lines) {
  bool *seen = allocated(calloc(lines, sizeof *seen));
  char line[80], expected[80];
  int count = 0;
  for (; fgets(line, sizeof line, file); count++) {
    int i = atoi(line + strcspn(line, " "));
    snprintf(expected, sizeof expected, FORMAT, i, "many", i / 2.0);
    check(i >= 0 && i < lines && !seen[i] && strcmp(line, expected) == 0);
    seen[i] = true;
  }
  check(count == lines);
  free(seen);
}

/// The seconds until all the lines are written.
static double print_lines(int lines) {
  FILE *file = allocated(fdopen(memfd_create("lines", 0), "r"));
  int figures = dup(STDOUT_FILENO);
  dup2(fileno(file), STDOUT_FILENO);

  double began = seconds(CLOCK_MONOTONIC);
#pragma omp target teams distribute parallel for
  for (int i = 0; i < lines; i++) printf(FORMAT, i, "many", i / 2.0);
  fflush(stdout);
  double took = seconds(CLOCK_MONOTONIC) - began;

  dup2(figures, STDOUT_FILENO);
  close(figures);
  rewind(file);
  check_lines(file, lines);
  fclose(file);
  return took;
}

static void print(size_t lines) {
  double took[RUNS];
  print_lines(WARM_UP_LINES);
  for (int run = 0; run < RUNS; run++) took[run] = print_lines((int)lines);
  qsort(took, RUNS, sizeof *took, ascending);
  printf("%s %.0f\n", current_case, took[RUNS / 2] * 1e6);
  fflush(stdout);
}

static const struct bench_case CASES[] = {
    {"printf_10k", print, 10000},
    {"printf_1m", print, 1000000},
};

int main(int argc, char **argv) {
  require_device();
  RUN_CASES(CASES, argc, argv);
}
