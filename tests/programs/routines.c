// The omp_target_* memory routines, and their edges.
// test: stderr
#include "check.h"
#include <limits.h>

enum { N = 60, BYTES = N * sizeof(int) };
static int numbers[N], back[N];

static void download(int *device) { CHECK(!omp_target_memcpy(back, device, BYTES, 0, 0, HOST, DEVICE)); }

static void edges(int *device) {
  CHECK(omp_get_num_devices() > 0 && HOST == omp_get_num_devices());
  CHECK(omp_target_alloc(0, DEVICE) == NULL);
  omp_target_free(NULL, DEVICE);
  CHECK(omp_target_memcpy(device, numbers, 0, 0, 0, DEVICE, HOST) == 0);
  CHECK(omp_target_memcpy(NULL, numbers, 4, 0, 0, DEVICE, HOST) != 0);
  CHECK(omp_target_memcpy_rect(NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, DEVICE, HOST) == INT_MAX);
  CHECK(!PRESENT(NULL) && !PRESENT(numbers) && omp_target_is_present(numbers, HOST));
  CHECK(!omp_get_mapped_ptr(numbers, DEVICE) && omp_get_mapped_ptr(numbers, HOST) == numbers);

  int *host = omp_target_alloc(BYTES, HOST);
  CHECK(!omp_target_memcpy(host, numbers, 8, 4, 8, HOST, HOST) && host[1] == 2 && host[2] == 3);
  omp_target_free(host, HOST);
}

static void copies_honour_offsets(int *device) {
  int *other = omp_target_alloc(BYTES, DEVICE);
  CHECK(other && other != device);
  CHECK(!omp_target_memcpy(device, numbers, BYTES, 0, 0, DEVICE, HOST));
  CHECK(!omp_target_memcpy(other, numbers, 8, 4, 40, DEVICE, HOST));
  CHECK(!omp_target_memcpy(device, other, 8, 20, 4, DEVICE, DEVICE));
  omp_target_free(other, DEVICE);
  download(device);
  CHECK(back[4] == 4 && back[5] == 10 && back[6] == 11 && back[7] == 7);
}

// A 2 x 2 x 3 box goes from a 3 x 4 x 5 array into a 2 x 5 x 6 one, and back.
static void boxes_move_between_shapes(int *device) {
  size_t box[] = {2, 2, 3}, host_at[] = {1, 2, 1}, host_shape[] = {3, 4, 5};
  size_t device_at[] = {0, 3, 2}, device_shape[] = {2, 5, 6};
  CHECK(!omp_target_memcpy_rect(device, numbers, sizeof(int), 3, box, device_at, host_at, device_shape,
                                host_shape, DEVICE, HOST));
  download(device);
  CHECK(back[19] == 19 && back[20] == 31 && back[23] == 23 && back[58] == 58 && back[56] == 56 && back[50] == 51);
  memset(back, 0, sizeof back);
  CHECK(!omp_target_memcpy_rect(back, device, sizeof(int), 3, box, host_at, device_at, host_shape,
                                device_shape, HOST, DEVICE));
  for (int i = 0; i < N; i++) {
    int inside = i / 20 >= 1 && i / 5 % 4 >= 2 && i % 5 >= 1 && i % 5 <= 3;
    CHECK(back[i] == (inside ? i : 0));
  }
}

static void associated_memory_is_a_mapping_that_never_ends(int *device) {
  int values[4] = {1, 2, 3, 4};
  CHECK(!omp_target_associate_ptr(values, device, sizeof values, 8, DEVICE));
  CHECK(!omp_target_associate_ptr(values, device, sizeof values, 8, DEVICE));
  CHECK(omp_target_associate_ptr(values, device, sizeof values, 0, DEVICE) != 0);
  CHECK(omp_get_mapped_ptr(&values[1], DEVICE) == device + 3);
#pragma omp target update to(values)
#pragma omp target map(tofrom : values)
  values[3] *= 10;
#pragma omp target exit data map(delete : values)
  CHECK(values[3] == 4 && PRESENT(values));
  CHECK(!omp_target_disassociate_ptr(values, DEVICE) && !PRESENT(values));
  CHECK(omp_target_disassociate_ptr(values, DEVICE) != 0);
  download(device);
  CHECK(back[5] == 40);

#pragma omp target data map(to : values)
  CHECK(omp_target_disassociate_ptr(values, DEVICE) != 0 && PRESENT(values));
}

// LLVM 16's omp.h and runtime lack these.
static void fills_and_deferred_copies(int *device) {
#if __clang_major__ > 16
  CHECK(omp_target_memset((char *)device + 1, 0x5a, 6, DEVICE) == (char *)device + 1);
  download(device);
  CHECK(back[0] == 0x5a5a5a00 && back[1] == 0x005a5a5a);

  omp_depend_t order;
#pragma omp depobj(order) depend(inout : back)
  CHECK(!omp_target_memcpy_async(device, numbers, BYTES, 0, 0, DEVICE, HOST, 1, &order));
  omp_target_memset_async(device, 0, 8, DEVICE, 1, &order);
  CHECK(!omp_target_memcpy_async(back, device, BYTES, 0, 0, HOST, DEVICE, 1, &order));
#pragma omp taskwait
#pragma omp depobj(order) destroy
  CHECK(back[1] == 0 && back[2] == 2 && back[N - 1] == N - 1);
#endif
}

int main(void) {
  int *device = omp_target_alloc(BYTES, DEVICE);
  for (int i = 0; i < N; i++) numbers[i] = i;
  edges(device);
  copies_honour_offsets(device);
  boxes_move_between_shapes(device);
  associated_memory_is_a_mapping_that_never_ends(device);
  fills_and_deferred_copies(device);
  omp_target_free(device, DEVICE);
  return finish();
}
