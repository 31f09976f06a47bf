// An implicit map that overhangs an explicit one is read only as far as that goes.
// test: places host fake
#include "check.h"
#include <sys/mman.h>

enum { PAGE = 4096, USED = 10 };
struct Buffer {
  int cells[PAGE / sizeof(int)];
};

int main() {
  char *pages = (char *)mmap(nullptr, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(pages + PAGE, PAGE, PROT_NONE);
  int *used = (int *)(pages + PAGE) - USED;
  Buffer &whole = *(Buffer *)used;
#pragma omp target map(tofrom : used[0 : USED])
  used[0] = 1, whole.cells[1] = 2;
  CHECK(used[0] == 1 && used[1] == 2);
  return finish();
}
