// What a kernel prints is out when its region ends, however often it has run.
#include <stdio.h>

int main(void) {
  for (int round = 0; round <= 20; round++) {
#pragma omp target
    if (round == 20) printf("o");
  }
  puts("k");
}
