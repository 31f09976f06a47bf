// A global's constructor may offload before main, and its destructor finds the mapping still there.
// test: places host fake gpu
#include "check.h"

static struct Field {
  int *cell = new int(20);
  Field() {
    int *p = cell;
#pragma omp target enter data map(to : p[0 : 1])
#pragma omp target
    *p *= 2;
  }
  ~Field() {
    int *p = cell;
#pragma omp target exit data map(from : p[0 : 1])
    CHECK(*p == 42);
    finish();
  }
} field;

int main() {
  int *p = field.cell;
#pragma omp target
  *p += 2;
}
