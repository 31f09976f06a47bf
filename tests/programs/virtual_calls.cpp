// Objects that are made on the device have virtual functions there. Clang 22 lists their tables.
#include "check.h"
#include <new>

#pragma omp begin declare target
struct Shape {
  virtual int corners() const = 0;
  virtual int faces() const { return 1; }
};
struct Square : Shape {
  int corners() const override { return 4; }
};
struct Cube : Shape {
  int corners() const override { return 8; }
  int faces() const override { return 6; }
};
#pragma omp end declare target

static int describe(bool is_solid) {
  void *storage = omp_target_alloc(sizeof(Cube), DEVICE);
#pragma omp target is_device_ptr(storage)
  is_solid ? (void)new (storage) Cube : (void)new (storage) Square;
  int description = 0;
  Shape *shape = static_cast<Shape *>(storage);
#pragma omp target is_device_ptr(shape) map(from : description)
  description = 10 * shape->corners() + shape->faces();
  omp_target_free(storage, DEVICE);
  return description;
}

int main() {
  CHECK(describe(false) == 41 && describe(true) == 86);
  return finish();
}
