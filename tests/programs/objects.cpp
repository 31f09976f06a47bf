// C++: lambdas and what they capture, `this`, and references.
#include "check.h"

template <typename Body> static void for_each(int count, Body body) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < count; i++) body(i);
}

static void lambdas_reach_mapped_data() {
  int values[8] = {1, 2, 3, 4}, *pointer = values, scale = 3, offset = 100;
#pragma omp target data map(tofrom : values) map(to : offset)
  {
    offset = -1;
    for_each(4, [=](int i) { pointer[i] *= scale; });
    for_each(4, [&values, &offset](int i) { values[4 + i] = values[i] + offset; });
    CHECK(values[0] == 1);
  }
  CHECK(values[3] == 12 && values[7] == 112 && pointer == values && !PRESENT(values));
}

class Vector {
  int size = 16, *values = new int[16]();

public:
  Vector() {
#pragma omp target enter data map(to : this[0 : 1])
#pragma omp target enter data map(to : values[0 : size])
  }
  ~Vector() {
#pragma omp target exit data map(release : values[0 : size])
#pragma omp target exit data map(release : this[0 : 1])
    CHECK(!PRESENT(values) && !PRESENT(this));
    delete[] values;
  }
  void add(int amount) {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < size; i++) values[i] += amount * i;
  }
  int at(int i) {
#pragma omp target update from(values[i : 1])
    return values[i];
  }
};

static void members_go_through_this() {
  Vector vector;
  vector.add(2);
  vector.add(3);
  CHECK(vector.at(15) == 75);
}

static void references_map_what_they_name(int &scalar, int *&pointer) {
#pragma omp target map(tofrom : scalar, pointer[0 : 2])
  pointer[1] = scalar++;
}

int main() {
  lambdas_reach_mapped_data();
  members_go_through_this();
  int scalar = 4, values[2] = {}, *pointer = values;
  references_map_what_they_name(scalar, pointer);
  CHECK(scalar == 5 && values[1] == 4 && pointer == values);
  return finish();
}
