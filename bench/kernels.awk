# Writes the sources of a program that has `kernels` target regions and runs `used` of them.
# Compile time grows faster than a file's length, so they are spread over many files.
#
#   awk -v kernels=5000 -v used=10 -v folder=DIR -f kernels.awk
BEGIN {
  KERNELS_PER_FILE = 100
  for (k = 0; k < kernels; k++) {
    file = folder "/kernels_" int(k / KERNELS_PER_FILE) ".c"
    if (k % KERNELS_PER_FILE == 0) print "#include <omp.h>" >file
    printf "int kernel_%d(int x) {\n#pragma omp target map(tofrom : x)\n", k >file
    printf "  x += omp_is_initial_device() ? -1 : %d;\n  return x;\n}\n", k + 1 >file
  }
  file = folder "/main.c"
  print "int main(void) {\n  int x = 0;" >file
  for (u = 0; u < used; u++) {
    k = int(u * kernels / used)
    printf "  int kernel_%d(int);\n  x = kernel_%d(x);\n", k, k >file
    sum += k + 1
  }
  printf "  return x != %d;\n}\n", sum >file
}
