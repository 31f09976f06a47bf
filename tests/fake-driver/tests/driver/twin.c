// The twin of the PTX in twin.rs.
#include <unistd.h>

static int constructed, launches;

__attribute__((constructor)) static void construct(void) { constructed++; }

void count(int *to) { *to = 10 * constructed + ++launches; }

void digits(int *to, long a, long b, long c, long d, long e, long f, long g, long h) {
  *to = a + 10 * (b + 10 * (c + 10 * (d + 10 * (e + 10 * (f + 10 * (g + 10 * h))))));
}

void trap(void) { __builtin_trap(); }

// Returns only once a second kernel is running too.
void meet(_Atomic int *arrived) {
  alarm(60);
  for (++*arrived; *arrived < 2;) usleep(100);
}
