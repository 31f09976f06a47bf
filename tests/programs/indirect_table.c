// OpenMP's device runtime finds the device's address of each function that is declared `indirect`.
// test: compilers 19
// test: places gpu
#include "check.h"

typedef int (*step)(int);
int twice(int x) { return 2 * x; }
int square(int x) { return x * x; }
#pragma omp declare target to(twice, square) indirect

#ifdef __NVPTX__
void *__llvm_omp_indirect_call_lookup(void *);
#else
static void *__llvm_omp_indirect_call_lookup(void *function) { return function; }
#endif

int main(void) {
  step steps[] = {square, twice, square};
  int value = 3;
#pragma omp target map(to : steps) map(tofrom : value)
  for (int i = 0; i < 3; i++) value = ((step)__llvm_omp_indirect_call_lookup(steps[i]))(value);
  CHECK(value == 324);
  return finish();
}
