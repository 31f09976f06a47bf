// What the benchmarks share: a timer with a time budget, result checks, and the choice of cases.
//
// A program takes the names of cases, or none for all, and prints "case microseconds" for each.
#pragma once
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { EXIT_WRONG = 1, EXIT_UNUSABLE = 2, EXIT_CAPPED = 3 };

/// The figure is the median of this many rounds, or of as many as fit the budget.
enum { ROUNDS = 7 };
/// A round repeats the operation until it lasts this long.
static const double ROUND_SECONDS = 0.004;
/// No round but the first starts once a case has run for this long.
static const double BUDGET_SECONDS = 0.25;
/// An operation that lasts longer ends the program, which prints "case >microseconds".
enum { CAP_SECONDS = 2 };

/// One row of a program's table. The kit lists cases by the pattern `{"name",`.
struct bench_case {
  const char *name;
  void (*run)(size_t n);
  size_t n;
};

static const char *current_case = "start-up";

/// Ends the program unless a result is right.
static inline void check(bool holds) {
  if (holds) return;
  fprintf(stderr, "wrong result in %s\n", current_case);
  exit(EXIT_WRONG);
}

/// Passes on the result of an allocation, unless it failed.
static inline void *allocated(void *memory) {
  if (memory) return memory;
  fprintf(stderr, "out of memory in %s\n", current_case);
  exit(EXIT_UNUSABLE);
}

static inline double seconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

struct timer {
  clockid_t clock; ///< What is reported. Rounds and the budget follow the wall clock.
  double units;    ///< How many operations one pass of the loop performs.
  long passes, left;
  int rounds;
  bool warm;
  double case_began, round_began, clock_began, took[ROUNDS];
};

static char capped_line[80];

static void report_cap(int signal) {
  (void)signal;
  _exit(write(STDOUT_FILENO, capped_line, strlen(capped_line)) > 0 ? EXIT_CAPPED : EXIT_UNUSABLE);
}

static inline bool start_round(struct timer *timer) {
  alarm(CAP_SECONDS);
  timer->left = timer->passes - 1;
  timer->round_began = seconds(CLOCK_MONOTONIC);
  timer->clock_began = seconds(timer->clock);
  return true;
}

static inline int ascending(const void *left, const void *right) {
  double l = *(const double *)left, r = *(const double *)right;
  return (l > r) - (l < r);
}

/// Says whether to run another pass. The first warms up, and the last prints the figure.
static inline bool another_pass(struct timer *timer) {
  if (timer->left-- > 0) return true;
  double took = seconds(timer->clock) - timer->clock_began, now = seconds(CLOCK_MONOTONIC);

  if (timer->passes == 0) {
    snprintf(capped_line, sizeof capped_line, "%s >%.0f\n", current_case, CAP_SECONDS * 1e6 / timer->units);
    signal(SIGALRM, report_cap);
    timer->passes = 1;
  } else if (!timer->warm) {
    timer->warm = true;
    timer->case_began = now;
  } else if (now - timer->round_began < ROUND_SECONDS / (timer->rounds ? 2 : 1)) {
    // If a later round is much too short, the first was still warming up.
    timer->passes *= 2;
    timer->rounds = 0;
  } else {
    timer->took[timer->rounds++] = took / (double)timer->passes / timer->units;
  }
  if (timer->rounds == 0 || (timer->rounds < ROUNDS && now - timer->case_began < BUDGET_SECONDS))
    return start_round(timer);

  alarm(0);
  qsort(timer->took, timer->rounds, sizeof *timer->took, ascending);
  double median = (timer->took[(timer->rounds - 1) / 2] + timer->took[timer->rounds / 2]) / 2;
  printf("%s %.3f\n", current_case, median * 1e6);
  fflush(stdout);
  return false;
}

/// Repeats the statement that follows, which performs `count` operations, and reports on `which` clock.
#define TIMED_BY(which, count) \
  for (struct timer timer = {.clock = (which), .units = (double)(count)}; another_pass(&timer);)
/// Repeats the statement that follows, and reports its wall time.
#define TIMED TIMED_BY(CLOCK_MONOTONIC, 1)

static inline void run_cases(const struct bench_case *cases, size_t count, int argc, char **argv) {
  for (const struct bench_case *c = cases; c < cases + count; c++) {
    bool chosen = argc == 1;
    for (int a = 1; a < argc; a++) chosen |= strcmp(argv[a], c->name) == 0;
    if (!chosen) continue;
    current_case = c->name;
    c->run(c->n);
  }
}

/// Runs the rows of the array `cases` that the arguments name.
#define RUN_CASES(cases, argc, argv) run_cases(cases, sizeof(cases) / sizeof *(cases), argc, argv)
