// A kernel writes through a pointer that was never mapped. Even without -g, the program must end with
// a non-zero status and a message naming the function that holds that kernel (scatter_unmapped), and
// output printed earlier by host and device must not be lost when stdout is a pipe. The failing half
// runs in a child process; the parent checks its message. Expected: "ok", exit 0.
// test: places host fake gpu
#define _GNU_SOURCE
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

// Runs this program again with one argument; returns its wait status and its stdout plus stderr.
static int rerun(const char *arg, char *text, size_t cap) {
  int fd[2], status = 0;
  size_t len = 0;
  if (pipe(fd))
    exit(2);
  pid_t pid = fork();
  if (pid < 0)
    exit(2);
  if (pid == 0) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    dup2(fd[1], 1);
    dup2(fd[1], 2);
    alarm(20);
    execl("/proc/self/exe", "case", arg, (char *)NULL);
    _exit(127);
  }
  close(fd[1]);
  for (ssize_t n; len + 1 < cap && (n = read(fd[0], text + len, cap - 1 - len)) > 0;)
    len += n;
  text[len] = 0;
  close(fd[0]);
  waitpid(pid, &status, 0);
  return status;
}

static int missing;
static void expect(int holds, const char *what) {
  if (!holds)
    missing++, printf("FAIL: expected %s\n", what);
}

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
  int status = rerun("fault", text, sizeof text);
  expect(status != 0 && !strstr(text, "survived"), "the program to stop at the fault");
  expect(strstr(text, "scatter_unmapped") != NULL, "the faulting function's name");
  expect(strstr(text, "device line 1") != NULL, "the earlier device output");
  expect(strstr(text, "host line 2") != NULL, "the earlier host output");
  if (missing)
    return printf("child status %#x, output:\n%s", status, text), 1;
  puts("ok");
  return 0;
}
