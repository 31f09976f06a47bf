// With LLVM's GPU libc, a kernel's streams and files are the host's.
// test: gpu-libc
#include "check.h"

enum { LINES = 5000 };

static void check_contents(const char *path, const char *expected) {
  char text[512] = "";
  FILE *file = fopen(path, "r");
  CHECK(file && fread(text, 1, sizeof text - 1, file) == strlen(expected) && !strcmp(text, expected));
}

static void formats(void) {
  int printed = 0;
#pragma omp target map(from : printed)
  {
    FILE *file = fopen("formats", "w");
    printed = fprintf(file, "%d %5.2f %c %-4s|%lu %hhd %*d %.3s %g %s%%\n", -7, 2.5, 'x', "ab", 1ul << 40, 300, 3, 9,
                      "truncated", 0.25, "a string that is longer than the one packet which carries sixty-four bytes");
    fputs("put", file), fputc('!', file), fwrite("\n", 1, 1, file);
    fclose(file);
  }
  const char *line = "-7  2.50 x ab  |1099511627776 44   9 tru 0.25 "
                     "a string that is longer than the one packet which carries sixty-four bytes%\nput!\n";
  check_contents("formats", line);
  CHECK(printed == strlen(line) - strlen("put!\n"));
}

// LLVM 22's `ftell` sends the opcode of `fseek`, so no server can answer it.
static void reading(void) {
  char line[200], rest[8] = "";
  int first, is_over, are_moved;
#pragma omp target map(from : line, first, is_over, are_moved) map(rest)
  {
    FILE *file = fopen("formats", "r");
    ungetc(first = fgetc(file), file);
    fgets(line, sizeof line, file);
    fseek(file, 1, SEEK_CUR);
    is_over = fread(rest, 1, 7, file) == 4 && feof(file) && !ferror(file);
    clearerr(file);
    is_over &= !feof(file) && !fflush(file) && !fclose(file);
    are_moved = !rename("formats", "moved") && !remove("moved") && !fopen("moved", "r");
  }
  CHECK(first == '-' && !strncmp(line, "-7  2.50", 8));
  CHECK(!strcmp(rest, "ut!\n") && is_over && are_moved);
}

// Threads of one warp pass different numbers of strings.
static void from_every_thread(void) {
  FILE *file = fopen("lines", "w+");
#pragma omp target teams distribute parallel for is_device_ptr(file)
  for (int i = 0; i < LINES; i++) {
    char *own = malloc(2);
    own[0] = 'a' + i % 26, own[1] = 0;
    fprintf(file, i % 3 ? "%d %s\n" : "%d %s%s\n", i, own, "");
    free(own);
  }
  static char is_seen[LINES];
  int number, count = 0;
  char letter;
  for (rewind(file); fscanf(file, "%d %c\n", &number, &letter) == 2; count++)
    CHECK(letter == 'a' + number % 26 && !is_seen[number]++);
  CHECK(count == LINES);
}

int main(void) {
  formats();
  reading();
  from_every_thread();
  if (failures) return 1;
#pragma omp target
  puts("ok");
}
