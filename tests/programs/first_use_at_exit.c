// The first construct of all may run in the last of the program's destructors.
// test: places host fake gpu
#include "check.h"

#pragma omp declare target
int answer = 41;
#pragma omp end declare target

__attribute__((destructor(101))) static void very_last(void) {
#pragma omp target map(always, from : answer)
  answer++;
  CHECK(answer == 42);
  finish();
}

int main(void) { return 0; }
