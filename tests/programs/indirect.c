// A kernel calls through the host's addresses of functions that are declared `indirect`.
// Built for size, they lie closer together than the 8 bytes that their entries claim.
// For a GPU clang does not translate the pointer: `indirect_table.c` does that by hand.
// test: compilers 19 22 23
// test: places host fake
// test: flags -Os
#include "check.h"

int twice(int x) { return 2 * x; }
int square(int x) { return x * x; }
int negate(int x) { return -x; }
#pragma omp declare target to(negate, twice, square) indirect

int main(void) {
  int (*steps[])(int) = {square, negate, twice, square}, value = 3;
#pragma omp target map(to : steps) map(tofrom : value)
  for (int i = 0; i < 4; i++) value = steps[i](value);
  CHECK(value == 324);
  return finish();
}
