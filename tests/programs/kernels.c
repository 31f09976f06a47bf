// Each shape of kernel covers its loop exactly once, keeps to its clauses, and reduces correctly.
#include "check.h"

enum { N = 100003 };
static int visits[N];

static int each_visited(int count, int times) {
  int right = 1;
  for (int i = 0; i < N; i++) right &= visits[i] == (i < count ? times : 0);
  memset(visits, 0, sizeof visits);
  return right;
}

static void loops_of_any_length(void) {
  const int counts[] = {0, 1, 31, 129, 5000, N};
  for (int c = 0; c < 6; c++) {
    int count = counts[c];
#pragma omp target teams distribute parallel for
    for (int i = 0; i < count; i++) visits[i]++;
#pragma omp target teams distribute
    for (int i = 0; i < count; i++) visits[i]++;
#pragma omp target parallel for
    for (int i = 0; i < count; i++) visits[i]++;
    CHECK(each_visited(count, 3));
  }
}

// Serial code between the parallel regions makes this a generic-mode kernel.
static void teams_with_serial_parts(void) {
#pragma omp target teams distribute num_teams(3) thread_limit(64)
  for (int row = 0; row < 10; row++) {
    int *cells = &visits[100 * row];
    for (int i = 0; i < 100; i++) cells[i] = 1;
#pragma omp parallel for
    for (int i = 0; i < 100; i++) cells[i] += 1;
  }
  CHECK(each_visited(1000, 2));
}

static void clauses_bound_the_launch(void) {
  int teams = 0, threads = 0, runs = 0;
#pragma omp target teams num_teams(2) thread_limit(32) map(tofrom : teams, threads)
#pragma omp parallel
  if (omp_get_team_num() == 0 && omp_get_thread_num() == 0)
    teams = omp_get_num_teams(), threads = omp_get_num_threads();
  CHECK(teams >= 1 && teams <= 2 && threads >= 1 && threads <= 32);

#pragma omp target map(tofrom : runs)
#pragma omp atomic
  runs++;
  CHECK(runs == 1);
}

// Repeated, as each launch must find the reduction's scratch space clean.
static void reductions(void) {
  for (int round = 0; round < 5; round++) {
    long sum = round;
    double top = -1;
    int bits = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum) reduction(max : top) reduction(| : bits)
    for (int i = 0; i < N; i++) {
      sum += i;
      top = i > top ? i : top;
      bits |= 1 << i % 20;
    }
    CHECK(sum == round + (long)N * (N - 1) / 2 && top == N - 1 && bits == 0xfffff);

    int parts[4] = {round};
#pragma omp target teams distribute parallel for reduction(+ : parts)
    for (int i = 0; i < 4000; i++) parts[i % 4] += 1;
    CHECK(parts[0] == 1000 + round && parts[3] == 1000);
  }
}

static void a_false_condition_stays_on_the_host(void) {
  int on_host = 0;
#pragma omp target if (0) map(to : on_host)
  on_host = omp_is_initial_device();
  CHECK(on_host);
}

int main(void) {
  loops_of_any_length();
  teams_with_serial_parts();
  clauses_bound_the_launch();
  reductions();
  a_false_condition_stays_on_the_host();
  return finish();
}
