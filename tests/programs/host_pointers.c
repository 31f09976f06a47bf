// A pointer that is attached keeps its host value after each way of copying its struct back.
#include "check.h"

int main(void) {
  int numbers[4] = {0};
  struct { int count, *items; } list = {1, numbers};
#pragma omp target map(tofrom : list, list.items[0 : 4])
  list.items[0] = ++list.count;
  CHECK(list.items == numbers && list.count == 2 && numbers[0] == 2);

#pragma omp target data map(tofrom : list, list.items[0 : 4])
  {
#pragma omp target
    list.count++;
#pragma omp target update from(list)
    CHECK(list.items == numbers && list.count == 3);
#pragma omp target map(always, from : list)
    list.count++;
    CHECK(list.items == numbers && list.count == 4);
  }
  CHECK(list.items == numbers);
  return finish();
}
