// A kernel that is launched over and over gets each launch's own arguments and shape, from any
// thread, and after another kernel has made the device's stacks grow.
#include "check.h"

enum { ROUNDS = 60, N = 3000, THREADS = 4, DEEP = 2048 };

static void scale(int *cells, int count, int factor) {
#pragma omp target teams distribute parallel for num_teams(1 + count / 100) map(from : cells[0 : count])
  for (int i = 0; i < count; i++) cells[i] = factor * i;
}

static long sum_below(int count) {
  long sum = 0;
#pragma omp target teams distribute parallel for num_teams(1 + count / 100) reduction(+ : sum)
  for (int i = 0; i < count; i++) sum += i;
  return sum;
}

#define THROUGH_STACK(name, size)                          \
  static int name(int value) {                             \
    _Pragma("omp target map(tofrom : value)") {            \
      volatile int stack[size];                            \
      for (int i = 0; i < size; i++) stack[i] = value + i; \
      value = stack[size - 1 - value % 2] + value % 2;     \
    }                                                      \
    return value - (size - 1);                             \
  }
THROUGH_STACK(through_shallow_stack, 16)
THROUGH_STACK(through_deep_stack, DEEP)

static void repeat(int first) {
  int *cells = malloc(2 * N * sizeof *cells);
  for (int round = first; round < first + ROUNDS; round++) {
    int count = 1 + round * 977 % N, *start = cells + round;
    scale(start, count, round);
    CHECK(start[count / 2] == round * (count / 2) && start[count - 1] == round * (count - 1));
    CHECK(sum_below(count) == (long)count * (count - 1) / 2);
    CHECK(through_shallow_stack(round) == round);
    if (round >= ROUNDS / 2) CHECK(through_deep_stack(round) == round);
  }
  free(cells);
}

int main(void) {
  repeat(0);
#pragma omp parallel num_threads(THREADS)
  repeat(omp_get_thread_num() * ROUNDS);
  return finish();
}
