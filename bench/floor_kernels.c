// The kernels of the benchmarks that launch their own, compiled for NVPTX.
#include "floor_kernels.h"

#define KERNEL __attribute__((nvptx_kernel)) void

KERNEL nothing(void) {}

KERNEL raise_flag(volatile unsigned *flag) { *flag = 1; }

KERNEL bump(int *x) { *x += 1; }

KERNEL add(const double *a, const double *b, double *c, unsigned long n) {
  unsigned long i = (unsigned long)__nvvm_read_ptx_sreg_ctaid_x() * BLOCK + __nvvm_read_ptx_sreg_tid_x();
  if (i < n) c[i] = a[i] + b[i];
}

KERNEL scramble(const unsigned char *in, unsigned char *out, unsigned long n) {
  unsigned long i = (unsigned long)__nvvm_read_ptx_sreg_ctaid_x() * BLOCK + __nvvm_read_ptx_sreg_tid_x();
  if (i < n) out[i] = in[i] ^ (unsigned char)i;
}

// Carries the payload in the kernel's own parameters.
KERNEL scatter(const struct payload from, double *to) {
  int i = __nvvm_read_ptx_sreg_tid_x();
  to[i] = from.words[i];
}

// Writes results to pinned host memory, then raises a flag there.
KERNEL gather(const double *from, double *to, volatile unsigned *flag, unsigned ticket) {
  int i = __nvvm_read_ptx_sreg_tid_x();
  to[i] = from[i];
  __nvvm_membar_sys();
  __syncthreads();
  if (i == 0) *flag = ticket;
}
