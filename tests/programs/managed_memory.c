// Kernels reach managed memory. It stands apart, as some shared GPUs do not allow that memory.
// test: places fake gpu
#include "reach.h"

int main(void) {
  kernels_reach(llvm_omp_target_shared_mem_alloc);
  return finish();
}
