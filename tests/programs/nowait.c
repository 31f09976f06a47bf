// Deferred constructs keep the order that their dependences give, among themselves and host tasks.
#include "check.h"

enum { N = 1000, CHAINS = 8, STEPS = 20 };

static void data_constructs_chain(void) {
  static int a[N];
  int seen = 0;
#pragma omp target enter data map(to : a) nowait depend(out : a)
#pragma omp target teams distribute parallel for nowait depend(inout : a)
  for (int i = 0; i < N; i++) a[i] += i;
#pragma omp target update from(a) nowait depend(inout : a)
#pragma omp task shared(seen) depend(inout : a)
  seen = a[N - 1], a[0] = 50;
#pragma omp target update to(a[0 : 1]) nowait depend(inout : a)
#pragma omp target teams distribute parallel for nowait depend(inout : a)
  for (int i = 0; i < N; i++) a[i] *= 2;
#pragma omp target exit data map(from : a) nowait depend(inout : a)
#pragma omp taskwait
  CHECK(seen == N - 1 && a[0] == 100 && a[N - 1] == 2 * (N - 1) && !PRESENT(a));
}

static void independent_chains(void) {
  unsigned values[CHAINS] = {0}, expected = 0;
  for (int step = 0; step < STEPS; step++) {
    expected = 3 * expected + step;
    for (int chain = 0; chain < CHAINS; chain++) {
      unsigned *value = &values[chain];
#pragma omp target map(tofrom : value[0 : 1]) nowait depend(inout : value[0])
      *value = 3 * *value + step;
    }
  }
#pragma omp taskwait
  for (int chain = 0; chain < CHAINS; chain++) CHECK(values[chain] == expected);
}

static void a_blocking_region_waits_for_its_dependences(void) {
  int left = 0, right = 0, sum = 0;
#pragma omp target map(from : left) nowait depend(out : left)
  left = 1;
#pragma omp target map(from : right) nowait depend(out : right)
  right = 2;
#pragma omp target map(to : left, right) map(from : sum) depend(in : left, right)
  sum = left + right;
  CHECK(sum == 3);
}

int main(void) {
  data_constructs_chain();
  a_blocking_region_waits_for_its_dependences();
  independent_chains();
#pragma omp parallel num_threads(3)
  independent_chains();
  return finish();
}
