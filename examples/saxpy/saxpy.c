// Computes y += a * x through the C library, and checks the result.
//
//   cc saxpy.c $(pkg-config --cflags --libs oxload) -o saxpy
//   ./saxpy gpu kernel.cubin
//   ./saxpy host kernel.so
#include <oxload.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 100000, THREADS = 256 };

static char arena[512 << 10], image[1 << 20];
static float x[COUNT], y[COUNT];
static oxload_device device;
static oxload_record record;

/// Ends the program after a failure, in the words of its record if it has one.
static void require(oxload_status status) {
  if (status == OXLOAD_OK) return;
  char text[1024];
  oxload_take_record(device, &record);
  bool has_record = oxload_render_record(&record, text, sizeof text, NULL) != OXLOAD_INVALID_ARGUMENT;
  fprintf(stderr, "saxpy: %s\n", has_record ? text : oxload_status_text(status));
  exit(1);
}

int main(int argc, char **argv) {
  if (argc != 3 || (strcmp(argv[1], "gpu") != 0 && strcmp(argv[1], "host") != 0)) {
    fputs("usage: saxpy gpu|host IMAGE\n", stderr);
    return 2;
  }
  FILE *file = fopen(argv[2], "rb");
  if (!file) {
    perror(argv[2]);
    return 2;
  }
  // The zero after the file counts too, since PTX needs one.
  size_t image_bytes = fread(image, 1, sizeof image - 1, file) + 1;
  fclose(file);

  oxload_config config = oxload_default_config();
  config.device = strcmp(argv[1], "gpu") == 0 ? 0 : OXLOAD_HOST_DEVICE;
  config.arena = arena;
  config.arena_bytes = sizeof arena;
  require(oxload_open(&config, &device, &record));

  oxload_module module;
  oxload_kernel saxpy;
  oxload_queue queue;
  oxload_address device_x, device_y;
  require(oxload_load(device, image, image_bytes, &module));
  require(oxload_find_kernel(module, "saxpy", &saxpy));
  require(oxload_queue_create(device, &queue));
  require(oxload_allocate(device, sizeof x, &device_x));
  require(oxload_allocate(device, sizeof y, &device_y));

  unsigned n = COUNT;
  float a = 2;
  for (unsigned i = 0; i < n; i++) x[i] = (float)i, y[i] = 1;
  oxload_geometry geometry = {{(COUNT + THREADS - 1) / THREADS, 1, 1}, {THREADS, 1, 1}, 0};
  oxload_argument arguments[] = {OXLOAD_ARGUMENT(n), OXLOAD_ARGUMENT(a), OXLOAD_ARGUMENT(device_x),
                                 OXLOAD_ARGUMENT(device_y)};
  require(oxload_upload(queue, device_x, x, sizeof x));
  require(oxload_upload(queue, device_y, y, sizeof y));
  require(oxload_launch(queue, saxpy, &geometry, arguments, 4));
  require(oxload_download(queue, y, device_y, sizeof y));
  require(oxload_close(device));

  for (unsigned i = 0; i < n; i++) {
    if (y[i] == 1 + a * x[i]) continue;
    fprintf(stderr, "saxpy: y[%u] is %g\n", i, y[i]);
    return 1;
  }
  puts("ok");
  return 0;
}
