// Clang links GPU code with nvlink, which NVIDIA's CUDA 12 wheels hold only as a library. This is
// as much of the command as clang uses: nvlink -o OUTPUT -arch SM [-g] CUBIN...
#include <nvJitLink.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static nvJitLinkHandle linker;

static void check(nvJitLinkResult result) {
  size_t size = 0;
  if (result == NVJITLINK_SUCCESS) return;
  if (linker) nvJitLinkGetErrorLogSize(linker, &size);
  char *log = calloc(size + 1, 1);
  if (size) nvJitLinkGetErrorLog(linker, log);
  fprintf(stderr, "nvlink: error %d\n%s", result, log);
  exit(1);
}

int main(int argc, char **argv) {
  const char *output = "a.out", *inputs[argc];
  char arch[64] = "";
  int input_count = 0, debug = 0;
  for (int i = 1; i < argc; i++) {
    int has_value = i + 1 < argc;
    if (!strcmp(argv[i], "-o") && has_value) output = argv[++i];
    else if (!strcmp(argv[i], "-arch") && has_value) snprintf(arch, sizeof arch, "-arch=%s", argv[++i]);
    // Under link-time optimisation, clang 22 repeats the architecture as --arch.
    else if (!strcmp(argv[i], "-L") || !strcmp(argv[i], "--arch")) i++;
    else if (!strcmp(argv[i], "-g")) debug = 1;
    else if (argv[i][0] != '-') inputs[input_count++] = argv[i];
  }

  size_t size;
  check(nvJitLinkCreate(&linker, 1 + debug, (const char *[]){arch, "-g"}));
  for (int i = 0; i < input_count; i++) check(nvJitLinkAddFile(linker, NVJITLINK_INPUT_CUBIN, inputs[i]));
  check(nvJitLinkComplete(linker));
  check(nvJitLinkGetLinkedCubinSize(linker, &size));
  char *cubin = malloc(size);
  check(nvJitLinkGetLinkedCubin(linker, cubin));

  FILE *file = fopen(output, "wb");
  if (!file || fwrite(cubin, 1, size, file) != size || fclose(file)) return perror(output), 1;
  return 0;
}
