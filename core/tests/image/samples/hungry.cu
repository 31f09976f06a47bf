// Kernels that need much of a multiprocessor. Built without CUDA's headers, and with 32 registers.
#define KERNEL extern "C" __attribute__((global))

KERNEL void spilling(volatile double *cells) {
  double held[40];
#pragma unroll
  for (int i = 0; i < 40; i++) held[i] = cells[i];
#pragma unroll
  for (int i = 0; i < 40; i++) cells[i] = held[39 - i] * held[i];
}

__attribute__((device, noinline)) int on_stack(int index) {
  volatile int cells[50];
  cells[index] = 1;
  return cells[index / 2];
}

KERNEL void tiled(int *index) {
  static __attribute__((shared)) volatile int tile[10000];
  tile[*index] = 1;
  *index = on_stack(tile[3]);
}
