// Pausing a device gives its idle memory back, and leaves it usable.
// test: places fake
#include "check.h"
#include "driver.h"

enum { BYTES = 64 << 20 };

static uint64_t held(void) { return DRIVER(uint64_t, fake_cuda_live, const char *)("bytes"); }

static void leave_idle_memory(void) {
  omp_target_free(omp_target_alloc(BYTES, DEVICE), DEVICE);
  CHECK(held() >= BYTES);
}

int main(void) {
  int kept = 7;
#pragma omp target enter data map(to : kept)
  leave_idle_memory();
  CHECK(!omp_pause_resource(omp_pause_soft, DEVICE) && held() < BYTES && on_device(&kept) == 7);
  leave_idle_memory();
  CHECK(!omp_pause_resource(omp_pause_hard, DEVICE) && held() < BYTES);
  leave_idle_memory();
#pragma omp parallel num_threads(2)
  CHECK(PRESENT(&kept));
  CHECK(!omp_pause_resource_all(omp_pause_soft) && held() < BYTES);
  CHECK(omp_pause_resource(omp_pause_soft, HOST + 1) != 0);
  return finish();
}
