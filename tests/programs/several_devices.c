// Each device has its own image, globals and mappings, and any two can copy to each other.
// test: places host fake fake-plugin
// test: env FAKE_CUDA_DEVICES=3
#include "check.h"

enum { DEVICES = 3, N = 50000, BYTES = N * sizeof(int) };
static int numbers[N];

#pragma omp declare target
int global = 100;
#pragma omp end declare target

static void globals_are_apart(void) {
#pragma omp parallel for num_threads(DEVICES)
  for (int device = 0; device < DEVICES; device++) {
#pragma omp target device(device)
    global += device + 1;
  }
  for (int device = 0; device < DEVICES; device++) {
#pragma omp target update from(global) device(device)
    CHECK(global == 101 + device);
  }
}

static void mappings_are_apart(void) {
#pragma omp target data map(alloc : numbers) device(1)
  for (int device = 0; device < DEVICES; device++) CHECK(omp_target_is_present(numbers, device) == (device == 1));
}

static void data_goes_round(void) {
  int *last = numbers, holder = HOST;
  for (int i = 0; i < N; i++) numbers[i] = i;
  for (int step = 0; step <= DEVICES; step++) {
    int device = step % DEVICES, *next = omp_target_alloc(BYTES, device);
    CHECK(!omp_target_memcpy(next, last, BYTES, 0, 0, device, holder));
#pragma omp target device(device) is_device_ptr(next)
    for (int i = 0; i < N; i++) next[i] += 1;
    if (holder != HOST) omp_target_free(last, holder);
    last = next, holder = device;
  }
  CHECK(!omp_target_memcpy(numbers, last, BYTES, 0, 0, HOST, holder));
  CHECK(numbers[0] == DEVICES + 1 && numbers[N - 1] == N + DEVICES);
}

int main(void) {
  CHECK(omp_get_num_devices() >= DEVICES);
  globals_are_apart();
  mappings_are_apart();
  data_goes_round();
  return finish();
}
