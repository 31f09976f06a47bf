// The C library's side of the benchmark, against the installed header and archive.
#include <oxload.h>
#include <stdio.h>
#include <stdlib.h>

static oxload_queue queue;
static oxload_kernel bump;
static oxload_address memory;

static void require(oxload_status status) {
  if (status == OXLOAD_OK) return;
  fprintf(stderr, "the C library failed: %s\n", oxload_status_text(status));
  exit(2);
}

void c_open(const void *image, size_t image_bytes, void *stream, size_t memory_bytes) {
  oxload_config config = oxload_default_config();
  oxload_device device;
  oxload_module module;
  require(oxload_arena_bytes(&config.capacities, &config.arena_bytes));
  config.arena = malloc(config.arena_bytes);
  require(oxload_open(&config, &device, NULL));
  require(oxload_load(device, image, image_bytes, &module));
  require(oxload_find_kernel(module, "bump", &bump));
  require(oxload_queue_adopt(device, stream, &queue));
  require(oxload_allocate(device, memory_bytes, &memory));
}

void c_launch(void) {
  const oxload_geometry one = {{1, 1, 1}, {1, 1, 1}, 0};
  const oxload_argument argument = OXLOAD_ARGUMENT(memory);
  require(oxload_launch(queue, bump, &one, &argument, 1));
}

void c_wait(void) { require(oxload_queue_wait(queue)); }

void c_upload(const void *from, size_t bytes) { require(oxload_upload(queue, memory, from, bytes)); }

void c_download(void *to, size_t bytes) { require(oxload_download(queue, to, memory, bytes)); }
