// The work of shapes.c, transfers.c and mappings.c through the C library, under the same names.
#include "floor_kernels.h"
#include "harness.h"
#include <oxload.h>

#define OK(call) succeed(call, #call)
#define LAUNCH(kernel, threads, ...) \
  launch(kernel, threads, (oxload_argument[]){__VA_ARGS__}, sizeof((oxload_argument[]){__VA_ARGS__}))

enum { KIB = 1 << 10, MIB = 1 << 20, GIB = 1 << 30, MILLION = 1000000 };

static _Alignas(8) const unsigned char CUBIN[] = {
#embed "floor_kernels.cubin"
};

static oxload_device device;
static oxload_queue queue;
static oxload_kernel bump, scramble;
static oxload_address remote;
static char *pageable;

static void succeed(oxload_status status, const char *call) {
  if (status == OXLOAD_OK) return;
  fprintf(stderr, "%s failed in %s: %s\n", call, current_case, oxload_status_text(status));
  exit(EXIT_UNUSABLE);
}

static void launch(oxload_kernel kernel, size_t threads, const oxload_argument *arguments, size_t bytes) {
  uint32_t block = threads < BLOCK ? threads : BLOCK;
  const oxload_geometry geometry = {{(threads + block - 1) / block, 1, 1}, {block, 1, 1}, 0};
  OK(oxload_launch(queue, kernel, &geometry, arguments, bytes / sizeof *arguments));
}

// What a solver does for each reduction: a scalar goes up, a kernel changes it, and it comes down.
static void scalar(size_t n) {
  int x = 0, passes = 0;
  TIMED {
    OK(oxload_upload(queue, remote, &x, n));
    LAUNCH(bump, 1, OXLOAD_ARGUMENT(remote));
    OK(oxload_download(queue, &x, remote, n));
    check(x == ++passes);
  }
}

// n items are mapped, and the last is changed and copied back.
static void items_fresh(size_t n) {
  struct item { int words[18]; } *items = allocated(calloc(n, sizeof *items));
  int passes = 0;
  TIMED {
    oxload_address last;
    for (size_t i = 0; i < n; i++) OK(oxload_map(device, &items[i], sizeof *items, true, &last));
    LAUNCH(bump, 1, OXLOAD_ARGUMENT(last));
    for (size_t i = 0; i < n; i++) OK(oxload_unmap(device, &items[i], sizeof *items, i == n - 1));
    check(items[n - 1].words[0] == ++passes);
  }
  free(items);
}

static void misaligned(size_t n) {
  unsigned seed = 1;
  TIMED {
    seed = seed * 1664525 + 1013904223;
    size_t size = (n - seed % (n / 4)) | 1, skew = (seed >> 24) % 16 | 1;
    unsigned char *in_block = allocated(malloc(size + 16)), *in = in_block + skew;
    unsigned char *out_block = allocated(malloc(size + 16)), *out = out_block + 16 - skew;
    unsigned char byte = seed >> 8;
    oxload_address from, to;
    memset(in, byte, size);
    OK(oxload_map(device, in, size, true, &from));
    OK(oxload_map(device, out, size, false, &to));
    LAUNCH(scramble, size, OXLOAD_ARGUMENT(from), OXLOAD_ARGUMENT(to), OXLOAD_ARGUMENT(size));
    OK(oxload_unmap(device, out, size, true));
    OK(oxload_unmap(device, in, size, false));
    for (size_t i = 0; i < size; i += 1 + size / 61) check(out[i] == (byte ^ (unsigned char)i));
    free(in_block), free(out_block);
  }
}

// The first n columns of a grid go up and come back.
static void strided(size_t n) {
  enum { SIDE = 256, PITCH = SIDE * sizeof(double) };
  const oxload_rows rows = {SIDE, n * sizeof(double), PITCH, PITCH};
  char *last = &pageable[(SIDE - 1) * PITCH], stamp = 0;
  TIMED {
    *last = ++stamp;
    OK(oxload_upload_rows(queue, remote, pageable, &rows));
    *last = ~stamp;
    OK(oxload_download_rows(queue, pageable, remote, &rows));
    OK(oxload_queue_wait(queue));
    check(*last == stamp);
  }
}

static void alloc_free(size_t bytes) {
  TIMED {
    oxload_address block;
    OK(oxload_allocate(device, bytes, &block));
    OK(oxload_free(device, block));
  }
}

static void memcpy_round_trip(size_t bytes) {
  char *sent = pageable, *received = pageable + bytes;
  TIMED {
    sent[bytes - 1] += 1;
    OK(oxload_upload(queue, remote, sent, bytes));
    OK(oxload_copy(queue, remote + bytes, remote, bytes));
    OK(oxload_download(queue, received, remote + bytes, bytes));
    check(received[bytes - 1] == sent[bytes - 1]);
  }
}

static char last_byte_on_device(size_t bytes) {
  char byte;
  OK(oxload_download(queue, &byte, remote + bytes - 1, 1));
  return byte;
}

static void device_memset(size_t bytes) {
  char byte = 0;
  TIMED {
    OK(oxload_fill(queue, remote, ++byte, bytes));
    OK(oxload_queue_wait(queue));
  }
  check(last_byte_on_device(bytes) == byte);
}

static void send_from(char *host, size_t bytes) {
  TIMED {
    host[bytes - 1] += 1;
    OK((host == pageable ? oxload_upload : oxload_upload_pinned)(queue, remote, host, bytes));
    OK(oxload_queue_wait(queue));
  }
  check(last_byte_on_device(bytes) == host[bytes - 1]);
}

static void receive_into(char *host, size_t bytes) {
  OK(oxload_fill(queue, remote, 7, bytes));
  TIMED {
    host[bytes - 1] = 0;
    OK(oxload_download(queue, host, remote, bytes));
    check(host[bytes - 1] == 7);
  }
}

static void with_pinned(void (*transfer)(char *, size_t), size_t bytes) {
  void *host;
  OK(oxload_allocate_pinned(device, bytes, &host));
  transfer(memset(host, 0, bytes), bytes);
  OK(oxload_free_pinned(device, host));
}

static void up(size_t bytes) { send_from(pageable, bytes); }
static void down(size_t bytes) { receive_into(pageable, bytes); }
static void pinned_up(size_t bytes) { with_pinned(send_from, bytes); }
static void pinned_down(size_t bytes) { with_pinned(receive_into, bytes); }

// n mappings are made, all live at once, and removed. An operation is one mapping's life.
static void enter_and_exit(size_t n) {
  double *cells = (double *)pageable;
  TIMED_BY(CLOCK_MONOTONIC, n) {
    oxload_address address;
    for (size_t i = 0; i < n; i++) OK(oxload_map(device, &cells[i], sizeof *cells, false, &address));
    for (size_t i = 0; i < n; i++) OK(oxload_unmap(device, &cells[i], sizeof *cells, false));
  }
}

static const struct bench_case CASES[] = {
    {"scalar", scalar, sizeof(int)},
    {"items_fresh", items_fresh, 30},
    {"misaligned_3k", misaligned, 3000},
    {"misaligned_300k", misaligned, 300000},
    {"misaligned_40m", misaligned, 40000000},
    {"strided_column", strided, 1},
    {"strided_block", strided, 64},
    {"alloc_1k", alloc_free, KIB},
    {"alloc_16m", alloc_free, 16 * MIB},
    {"memcpy_1k", memcpy_round_trip, KIB},
    {"memcpy_4m", memcpy_round_trip, 4 * MIB},
    {"memset_1k", device_memset, KIB},
    {"memset_16m", device_memset, 16 * MIB},
    {"up_8", up, 8}, {"down_8", down, 8},
    {"up_2k", up, 2 * KIB}, {"down_2k", down, 2 * KIB},
    {"up_16k", up, 16 * KIB}, {"down_16k", down, 16 * KIB},
    {"up_128k", up, 128 * KIB}, {"down_128k", down, 128 * KIB},
    {"up_256k", up, 256 * KIB}, {"down_256k", down, 256 * KIB},
    {"up_512k", up, 512 * KIB}, {"down_512k", down, 512 * KIB},
    {"up_4m", up, 4 * MIB}, {"down_4m", down, 4 * MIB},
    {"up_32m", up, 32 * MIB}, {"down_32m", down, 32 * MIB},
    {"up_1g", up, GIB}, {"down_1g", down, GIB},
    {"pinned_up_64k", pinned_up, 64 * KIB}, {"pinned_down_64k", pinned_down, 64 * KIB},
    {"pinned_up_64m", pinned_up, 64 * MIB}, {"pinned_down_64m", pinned_down, 64 * MIB},
    {"million_enter", enter_and_exit, MILLION},
};

int main(int argc, char **argv) {
  oxload_config config = oxload_default_config();
  oxload_module module;
  config.capacities.mappings = MILLION;
  OK(oxload_arena_bytes(&config.capacities, &config.arena_bytes));
  config.arena = allocated(malloc(config.arena_bytes));
  OK(oxload_open(&config, &device, NULL));
  OK(oxload_load(device, CUBIN, sizeof CUBIN, &module));
  OK(oxload_find_kernel(module, "bump", &bump));
  OK(oxload_find_kernel(module, "scramble", &scramble));
  OK(oxload_queue_create(device, &queue));
  OK(oxload_allocate(device, GIB, &remote));
  pageable = memset(allocated(malloc(GIB)), 1, GIB);
  RUN_CASES(CASES, argc, argv);
}
