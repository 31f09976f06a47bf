// Locked and pinned memory: who can reach it, and that it maps like any other.
// test: places fake gpu
#include "reach.h"

void *llvm_omp_target_lock_mem(void *, size_t, int);
void llvm_omp_target_unlock_mem(void *, int);

enum { N = 1 << 16, BYTES = N * sizeof(int), MEMORY_TYPE = 2, PAGEABLE_MEMORY_ACCESS = 88 };

static int is_pinned(void *address) {
  int question = MEMORY_TYPE, type = 0, *answer = &type;
  CHECK(!DRIVER(int, cuPointerGetAttributes, int, int *, int **, void *)(1, &question, &answer, address));
  return type != 0;
}

static void round_trip(int *numbers) {
  for (int i = 0; i < N; i++) numbers[i] = i;
#pragma omp target teams distribute parallel for map(tofrom : numbers[0 : N])
  for (int i = 0; i < N; i++) numbers[i] += 1;
  CHECK(numbers[0] == 1 && numbers[N / 2] == N / 2 + 1 && numbers[N - 1] == N);
}

static void locks_nest(int *numbers) {
  CHECK(llvm_omp_target_lock_mem(numbers, BYTES, DEVICE) == numbers);
  CHECK(llvm_omp_target_lock_mem(numbers + 8, 64, DEVICE) == numbers + 8);
  round_trip(numbers);
  llvm_omp_target_unlock_mem(numbers + 8, DEVICE);
  CHECK(is_pinned(numbers) && accessible(numbers, BYTES, DEVICE));
  llvm_omp_target_unlock_mem(numbers, DEVICE);
  CHECK(!is_pinned(numbers));
}

static void a_partly_locked_array_maps(int *numbers) {
  for (int *part = numbers; part < numbers + N; part += N / 4) {
    CHECK(llvm_omp_target_lock_mem(part, BYTES / 4, DEVICE) == part);
    round_trip(numbers);
    llvm_omp_target_unlock_mem(part, DEVICE);
  }
}

int main(void) {
  int *numbers = aligned_alloc(4096, BYTES), reaches_all = 0;
  locks_nest(numbers);
  a_partly_locked_array_maps(numbers);
  kernels_reach(llvm_omp_target_host_mem_alloc);
  CHECK(!DRIVER(int, cuDeviceGetAttribute, int *, int, int)(&reaches_all, PAGEABLE_MEMORY_ACCESS, DEVICE));
  CHECK(accessible(numbers, BYTES, DEVICE) == reaches_all);
  CHECK(accessible(numbers, BYTES, HOST) && !accessible(NULL, 1, HOST));
  return finish();
}
