// A generic kernel, an SPMD kernel with a reduction, a global and a linked global.
#pragma omp declare target
int counter = 3;
#pragma omp end declare target

int linked[4];
#pragma omp declare target link(linked)

int main(void) {
  long sum = 0;
#pragma omp target map(linked)
  linked[0] = counter;
#pragma omp target teams distribute parallel for reduction(+ : sum) thread_limit(64)
  for (int i = 0; i < 100; i++)
    sum += counter;
  return sum != 300;
}
