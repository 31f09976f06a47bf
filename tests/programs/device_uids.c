// Every device, the host too, has an identifier that leads back to it.
// test: compilers 22 23
// test: places host fake gpu
// test: env FAKE_CUDA_DEVICES=2
// test: env FAKE_CUDA_MIG=1
#include "check.h"

int main(void) {
  for (int device = 0; device <= HOST; device++) CHECK(omp_get_device_from_uid(omp_get_uid_from_device(device)) == device);
  CHECK(!omp_get_uid_from_device(HOST + 1) && !omp_get_uid_from_device(omp_invalid_device));
  CHECK(omp_get_device_from_uid("GPU-0") == omp_invalid_device && omp_get_device_from_uid(NULL) == omp_invalid_device);
  return finish();
}
