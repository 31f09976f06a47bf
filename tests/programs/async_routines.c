// The asynchronous copies and fills are tasks, in the order that their depend objects give.
// test: compilers 19 22 23
// test: places host fake gpu
#include "check.h"
#include <limits.h>
#include <unistd.h>

enum { N = 24, BYTES = N * sizeof(int) };

static void chain(void) {
  int in[N], out[N] = {0}, box[2][2] = {{0}}, *device = omp_target_alloc(BYTES, DEVICE);
  omp_depend_t both[2];
#pragma omp depobj(both[0]) depend(inout : device)
#pragma omp depobj(both[1]) depend(iterator(i = 0 : 2), in : in[i])
#pragma omp task shared(in) depend(out : in[1])
  {
    usleep(20 * 1000);
    for (int i = 0; i < N; i++) in[i] = i;
  }
  CHECK(!omp_target_memcpy_async(device, in, BYTES, 0, 0, DEVICE, HOST, 2, both));
  CHECK(omp_target_memset_async(device, 0xff, sizeof(int), DEVICE, 1, both) == device);
#pragma omp target is_device_ptr(device) nowait depend(inout : device)
  for (int i = 0; i < N; i++) device[i] *= 2;
  CHECK(!omp_target_memcpy_async(out, device, BYTES, 0, 0, HOST, DEVICE, 1, both));

  size_t volume[] = {2, 2}, origin[] = {0, 0}, at[] = {1, 3}, shape[] = {4, 6};
  CHECK(!omp_target_memcpy_rect_async(box, device, sizeof(int), 2, volume, origin, at, volume, shape, HOST, DEVICE, 1, both));
  at[0] = at[1] = 0;
#pragma omp taskwait
  CHECK(out[0] == -2 && out[1] == 2 && out[N - 1] == 2 * (N - 1));
  CHECK(box[0][0] == 2 * 9 && box[1][1] == 2 * 16);

  CHECK(!omp_target_memcpy_async(out, device, sizeof(int), 0, 12, HOST, DEVICE, 0, NULL));
#pragma omp taskwait
  CHECK(out[0] == 6);
#pragma omp depobj(both[0]) destroy
#pragma omp depobj(both[1]) destroy
  omp_target_free(device, DEVICE);
}

int main(void) {
  CHECK(omp_target_memcpy_rect_async(NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, HOST, DEVICE, 0, NULL) == INT_MAX);
  chain();
#pragma omp parallel num_threads(2)
#pragma omp single
  chain();
  return finish();
}
