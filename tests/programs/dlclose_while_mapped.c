// A mapping outlives the library that made it, and can still be described and used.
// test: places host fake
// test: flags -g
// test: library -DLIB
// test: stderr
#include "check.h"
#include "driver.h"

#ifdef LIB
void keep(int *numbers) {
#pragma omp target enter data map(to : numbers[0 : 4])
}
#else
int main(int count, char **arguments) {
  int numbers[4] = {7};
  char path[4096];
  snprintf(path, sizeof path, "%s.so", arguments[0]);
  void *library = dlopen(path, RTLD_NOW);
  ((void (*)(int *))dlsym(library, "keep"))(numbers);
  CHECK(!dlclose(library) && !dlopen(path, RTLD_NOW | RTLD_NOLOAD));
  // The refusal says where the mapping that is in the way was made.
  void *memory = omp_target_alloc(sizeof numbers, DEVICE);
  CHECK(omp_target_associate_ptr(numbers, memory, sizeof numbers, 0, DEVICE) != 0);
  CHECK(on_device(numbers) == 7);
  return finish();
}
#endif
