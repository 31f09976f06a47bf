// Declared globals live on the device for ever, and move only when told to. Link variables exist
// only while they are mapped.
#include "check.h"

#pragma omp begin declare target
int counter = 5, zeroed[64];
static const int primes[] = {2, 3, 5, 7};
int *pointer;
#pragma omp end declare target

int linked[16];
#pragma omp declare target link(linked)

#pragma omp begin declare target
__attribute__((noinline)) static int bump_linked(int i) { return ++linked[i]; }
#pragma omp end declare target

static void start_with_their_initial_values(void) {
  int sum = 0;
  counter = -1;
#pragma omp target map(tofrom : sum)
  sum = counter + zeroed[63] + primes[sum + 3];
  CHECK(sum == 12 && PRESENT(&counter) && PRESENT(&zeroed[63]));
}

static void move_only_when_told_to(void) {
#pragma omp target map(tofrom : counter)
  counter += 1;
  CHECK(counter == -1 && on_device(&counter) == 6);
#pragma omp target update from(counter)
  CHECK(counter == 6);

  counter = 20;
#pragma omp target map(always, tofrom : counter)
  counter += 1;
  CHECK(counter == 21);

  zeroed[9] = zeroed[10] = 1;
#pragma omp target update to(zeroed[10 : 4])
  CHECK(on_device(&zeroed[9]) == 0 && on_device(&zeroed[10]) == 1);

#pragma omp target exit data map(delete : counter)
  CHECK(on_device(&counter) == 21);
}

static void a_global_pointer_is_attached(void) {
  int values[8] = {0, 1, 2, 3};
  pointer = values;
#pragma omp target map(tofrom : pointer[2 : 3])
  pointer[4] = pointer[2] + pointer[3];
  CHECK(values[4] == 5 && pointer == values && !PRESENT(&values[2]));
}

static void a_link_variable_follows_its_mapping(void) {
  for (int round = 1; round <= 3; round++) {
    CHECK(!PRESENT(linked));
    linked[round] = 10 * round;
#pragma omp target map(tofrom : linked)
    bump_linked(round);
    CHECK(linked[round] == 10 * round + 1);
  }
}

int main(void) {
  start_with_their_initial_values();
  move_only_when_told_to();
  a_global_pointer_is_attached();
  a_link_variable_follows_its_mapping();
  return finish();
}
