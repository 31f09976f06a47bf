// A second region maps the same array through its mapper. LLVM 16's libomptarget, which keeps the
// mappings behind the plugin, loses each pointer whose pointee gets its old device address.
#include "check.h"

enum { LISTS = 8, LENGTH = 40 };
typedef struct { int count, *values; } List;
#pragma omp declare mapper(List l) map(l, l.values[0 : l.count])

int main(void) {
  static int values[LISTS][LENGTH];
  List lists[LISTS];
  for (int i = 0; i < LISTS; i++) lists[i] = (List){1 + i * 5, values[i]};
  for (int round = 1; round <= 4; round++) {
    int lost = 0;
    size_t first = (size_t)values, last = (size_t)(values + LISTS);
#pragma omp target map(lists[0 : LISTS], lost)
    for (int i = 0; i < LISTS; i++) {
      if ((size_t)lists[i].values >= first && (size_t)lists[i].values < last) lost++;
      else lists[i].values[0]++;
    }
    CHECK(lost == 0 && values[0][0] == round && values[LISTS - 1][0] == round);
  }
  return finish();
}
