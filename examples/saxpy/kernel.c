// The kernel for the host device:   cc -O2 -shared -fPIC kernel.c -o kernel.so
//
// It is called once for the whole grid, and gets each argument as a pointer-sized integer.
#include <stdint.h>
#include <string.h>

void saxpy(uintptr_t n, uintptr_t a_bits, const float *x, float *y) {
  float a;
  memcpy(&a, &a_bits, sizeof a);
  for (uintptr_t i = 0; i < n; i++) y[i] += a * x[i];
}
