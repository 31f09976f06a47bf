// For programs that judge the output of a child, which may abort. Include it first.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

// Runs this program again with one argument and one optional NAME=value; returns its wait status and
// its stdout plus stderr.
static int rerun(const char *arg, const char *setting, char *text, size_t cap) {
  int fd[2], status = 0;
  size_t len = 0;
  fflush(stdout);
  if (pipe(fd))
    exit(2);
  pid_t pid = fork();
  if (pid < 0)
    exit(2);
  if (pid == 0) {
    struct rlimit none = {0, 0};
    setrlimit(RLIMIT_CORE, &none);
    dup2(fd[1], 1);
    dup2(fd[1], 2);
    if (setting)
      putenv(strdup(setting));
    alarm(25);
    execl("/proc/self/exe", "case", arg, (char *)NULL);
    _exit(127);
  }
  close(fd[1]);
  for (ssize_t n; len + 1 < cap && (n = read(fd[0], text + len, cap - 1 - len)) > 0;)
    len += n;
  text[len] = 0;
  close(fd[0]);
  waitpid(pid, &status, 0);
  if (getenv("CASE_SHOW"))
    printf("--- %s %s: status %#x\n%.1500s\n", arg, setting ? setting : "", status, text);
  return status;
}

static int missing;
static inline void expect(int holds, const char *what) {
  if (!holds)
    missing++, printf("FAIL: expected %s\n", what), fflush(stdout);
}
