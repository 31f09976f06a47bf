// The program's own handler mends a fault on one thread, while another waits for it inside `dlopen`.
// test: places host fake
// test: compilers 19
// test: library -DLIB
#include "check.h"
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

#ifdef LIB
static void *touch(void *page) {
  *(volatile char *)page = 1;
  return NULL;
}

__attribute__((constructor)) static void wait_for_a_fault(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, touch, mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  pthread_join(thread, NULL);
}
#else
static volatile sig_atomic_t mended;

static void mend(int signal, siginfo_t *info, void *context) { mended = !mprotect(info->si_addr, 1, PROT_WRITE); }

int main(int argc, char **argv) {
  char path[4096];
  snprintf(path, sizeof path, "%s.so", argv[0]);
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = mend, .sa_flags = SA_SIGINFO}, NULL);
#pragma omp target
  {
  }
  CHECK(dlopen(path, RTLD_NOW) && mended);
  return finish();
}
#endif
