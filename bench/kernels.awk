# Writes a program that has `kernels` target regions and runs `used` of them, for timing from start to exit.
#
#   awk -v kernels=5000 -v used=10 -f kernels.awk
BEGIN {
  print "#include <omp.h>"
  for (k = 0; k < kernels; k++) {
    printf "int kernel_%d(int x) {\n#pragma omp target map(tofrom : x)\n", k
    printf "  x += omp_is_initial_device() ? -1 : %d;\n  return x;\n}\n", k + 1
  }
  print "int main(void) {\n  int x = 0;"
  for (u = 0; u < used; u++) {
    k = int(u * kernels / used)
    printf "  x = kernel_%d(x);\n", k
    sum += k + 1
  }
  printf "  return x != %d;\n}\n", sum
}
