// A kernel writes through a pointer that was never mapped. Even without -g, the program must end with
// a non-zero status and a message naming the function that holds that kernel (scatter_unmapped), and
// output printed earlier by host and device must not be lost when stdout is a pipe. The failing half
// runs in a child process; the parent checks its message. Expected: "ok", exit 0.
// test: places host fake gpu
#include "rerun.h"

__attribute__((noinline)) static void healthy_step(void) {
#pragma omp target
  printf("device line %d\n", 1);
}

__attribute__((noinline)) static void scatter_unmapped(void) {
  int result = 0;
  volatile int *never_mapped = NULL;
#pragma omp target map(tofrom : result)
  {
    never_mapped[4] = 7;
    result = 1;
  }
  printf("survived with %d\n", result);
}

int main(int argc, char **argv) {
  static char text[1 << 16];
  if (argc > 1) {
    healthy_step();
    printf("host line %d\n", 2);
    scatter_unmapped();
    return 0;
  }
  int status = rerun("fault", NULL, text, sizeof text);
  expect(status != 0 && !strstr(text, "survived"), "the program to stop at the fault");
  expect(strstr(text, "scatter_unmapped") != NULL, "the faulting function's name");
  expect(strstr(text, "device line 1") != NULL, "the earlier device output");
  expect(strstr(text, "host line 2") != NULL, "the earlier host output");
  if (missing)
    return printf("child status %#x, output:\n%s", status, text), 1;
  puts("ok");
  return 0;
}
