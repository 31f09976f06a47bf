// The C library's side of the benchmark, against the installed header and archive.
#include <oxload.h>
#include <stdio.h>
#include <stdlib.h>

struct side {
  oxload_queue queue;
  oxload_kernel bump;
  oxload_prepared prepared;
  oxload_address memory;
};

static const oxload_geometry ONE = {{1, 1, 1}, {1, 1, 1}, 0};

static void require(oxload_status status) {
  if (status == OXLOAD_OK) return;
  fprintf(stderr, "the C library failed: %s\n", oxload_status_text(status));
  exit(2);
}

// With no `stream` it takes a queue of its own, and prepares its launch.
struct side *c_open(const void *image, size_t image_bytes, void *stream, const oxload_workers *workers,
                    size_t memory_bytes) {
  struct side *side = calloc(1, sizeof *side);
  oxload_config config = oxload_default_config();
  oxload_device device;
  oxload_module module;
  require(oxload_arena_bytes(&config.capacities, &config.arena_bytes));
  config.arena = malloc(config.arena_bytes);
  require(oxload_open_with_workers(&config, workers, &device, NULL));
  require(oxload_load(device, image, image_bytes, &module));
  require(oxload_find_kernel(module, "bump", &side->bump));
  require(oxload_allocate(device, memory_bytes, &side->memory));
  require(stream ? oxload_queue_adopt(device, stream, &side->queue) : oxload_queue_create(device, &side->queue));
  const oxload_argument argument = OXLOAD_ARGUMENT(side->memory);
  if (!stream) require(oxload_prepare(side->queue, side->bump, &ONE, &argument, 1, &side->prepared));
  return side;
}

void c_launch(struct side *side, size_t offset) {
  const oxload_address address = side->memory + offset;
  const oxload_argument argument = OXLOAD_ARGUMENT(address);
  require(side->prepared.id ? oxload_launch_prepared(side->queue, side->prepared, &argument, 1)
                            : oxload_launch(side->queue, side->bump, &ONE, &argument, 1));
}

void c_wait(struct side *side) { require(oxload_queue_wait(side->queue)); }

void c_upload(struct side *side, const void *from, size_t bytes) {
  require(oxload_upload(side->queue, side->memory, from, bytes));
}

void c_download(struct side *side, void *to, size_t bytes) {
  require(oxload_download(side->queue, to, side->memory, bytes));
}
