// Data is deleted while a `nowait` region still maps it, and more regions than libomp has helper threads
// then map it again.
// test: places host fake gpu
#include <omp.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
  static int data[16];
  alarm(20);
#pragma omp target
  ;
  for (int round = 0; round < 3; round++) {
    int results[16] = {0};
#pragma omp target enter data map(to : data)
#pragma omp target map(to : data) nowait
    for (double start = omp_get_wtime(); omp_get_wtime() - start < 0.3;) {}
    usleep(100000);
#pragma omp target exit data map(delete : data)
    for (int i = 0; i < 16; i++) {
      int *result = results + i;
#pragma omp target map(to : data) map(from : result[0 : 1]) nowait
      *result = data[0] + 1;
    }
#pragma omp taskwait
    if (results[15] != 1) return puts("FAIL"), 1;
  }
  // Nothing is copied back from a mapping that was deleted under a region.
#pragma omp target enter data map(to : data)
#pragma omp target map(tofrom : data) nowait
  for (double start = omp_get_wtime(); omp_get_wtime() - start < 0.6;) {}
  usleep(300000);
#pragma omp target exit data map(delete : data)
  data[0] = 5;
#pragma omp taskwait
  puts(data[0] == 5 ? "ok" : "FAIL");
}
