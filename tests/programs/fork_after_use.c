// A child that was forked after the device was used exits cleanly if it leaves the device alone,
// and is told why if it does not. The parent goes on as before.
// LLVM 16's libomp hangs in any child of a process that has used it, so clang 16 is left out.
// test: compilers 19 22 23
// test: places host fake gpu
#include "check.h"
#include <sys/wait.h>
#include <unistd.h>

static int counter;
static char said[4096];

static void count(void) {
#pragma omp target
  counter++;
}

static void idle(void) {}

static void allocate(void) {
  if (omp_target_alloc(8, 0)) _exit(3);
}

// Returns the child's wait status, and leaves what it printed in `said`.
static int in_child(void (*work)(void)) {
  int ends[2], status = -1;
  CHECK(!pipe(ends));
  pid_t child = fork();
  if (!child) dup2(ends[1], 2), work(), exit(0);
  close(ends[1]);
  FILE *from_child = fdopen(ends[0], "r");
  said[fread(said, 1, sizeof said - 1, from_child)] = 0;
  fclose(from_child);
  waitpid(child, &status, 0);
  return status;
}

int main(void) {
  int *p = &counter;
#pragma omp target enter data map(to : counter)
#pragma omp target
  ++*p;
  CHECK(in_child(idle) == 0 && !*said);
  CHECK(in_child(count) != 0 && strstr(said, "forked"));
  CHECK(in_child(allocate) == 0 && strstr(said, "forked"));
#pragma omp target
  ++*p;
  CHECK(on_device(&counter) == 2);
  return finish();
}
