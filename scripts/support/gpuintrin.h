// Describes the x86_64 host device to LLVM's device runtime, as a GPU that has one thread. Flang's
// kernels call that runtime on every device, and LLVM builds it only for GPUs. The runtime's state
// is static, so only one kernel of an image may run at a time.
#pragma once
#include <stdint.h>

#define __gpu_constant
#define __gpu_local
#define __gpu_private
enum { __GPU_X_DIM, __GPU_Y_DIM, __GPU_Z_DIM };

#define __gpu_num_blocks(dimension) 1
#define __gpu_block_id(dimension) 0
#define __gpu_num_threads(dimension) 1
#define __gpu_thread_id(dimension) 0
#define __gpu_num_lanes() 1
#define __gpu_lane_id() 0
#define __gpu_lane_mask() 1
#define __gpu_ballot(mask, holds) ((mask) & !!(holds))
#define __gpu_shuffle_idx_u32(mask, lane, value, width) (value)
#define __gpu_shuffle_idx_u64(mask, lane, value, width) (value)
#define __gpu_is_ptr_local(pointer) false

// Synchronization.cpp has no portable variant, so it is compiled as for NVPTX.
inline uint32_t __nvvm_atom_inc_gen_ui(uint32_t *address, uint32_t limit) {
  uint32_t old = *address;
  *address = old < limit ? old + 1 : 0;
  return old;
}
#define __nvvm_bar_warp_sync(mask)
#define __nvvm_barrier_sync(barrier)
#define __nvvm_barrier_sync_cnt(barrier, threads)
#define __nvvm_membar_cta()
#define __nvvm_membar_gl()
#define __nvvm_membar_sys()
#define __nvvm_read_ptx_sreg_clock() __builtin_readcyclecounter()
#define __syncthreads()

// A launch on this device asks for no dynamic shared memory.
[[gnu::weak]] unsigned char DynamicSharedBuffer[1];

// LibC.cpp's returns nothing, and must not replace the C library's.
#define memset device_memset
