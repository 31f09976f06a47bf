// The GPU driver must not be started before the first device use. So workers forked at the top of
// main can each offload, the parent can offload afterwards, and on a GPU a CUDA_VISIBLE_DEVICES set
// inside the program (as MPI ranks do) is honoured. Expected: "ok", exit 0.
// The fake driver's programs hold a host image too, and rightly use it when the GPUs are hidden.
// test: places host gpu
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ON_CPU_DEVICE = 10, ON_GPU = 11, WRONG = 12 };

static int offload_once(int seed) {
  int where = WRONG, out = 0;
#pragma omp target map(tofrom : where, out)
  {
    out = seed * 7;
#ifdef __NVPTX__
    where = ON_GPU;
#else
    where = omp_is_initial_device() ? WRONG : ON_CPU_DEVICE;
#endif
  }
  return out == seed * 7 ? where : WRONG;
}

static int count_with_gpus_hidden(int unused) {
  (void)unused;
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  return omp_get_num_devices();
}

static pid_t spawn(int (*work)(int), int arg) {
  pid_t pid = fork();
  if (pid == 0) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    alarm(20);
    _exit(work(arg));
  }
  return pid;
}

static int join(pid_t pid) {
  int status;
  if (pid < 0 || waitpid(pid, &status, 0) != pid || !WIFEXITED(status))
    return -1;
  return WEXITSTATUS(status);
}

int main(void) {
  pid_t a = spawn(offload_once, 3), b = spawn(offload_once, 4), c = spawn(count_with_gpus_hidden, 0);
  int ra = join(a), rb = join(b), visible = join(c), mine = offload_once(5), bad = 0;
  if (mine == WRONG || ra != mine || rb != mine) {
    printf("FAIL: offload after fork: workers gave %d and %d, parent %d\n", ra, rb, mine);
    bad = 1;
  }
  if (mine == ON_GPU && visible != 0) {
    printf("FAIL: device count is %d after hiding every GPU\n", visible);
    bad = 1;
  }
  if (!bad)
    puts("ok");
  return bad;
}
