// Every way of moving bytes, at odd addresses and at sizes around each power of two up to 40 MiB,
// as each size class takes another route. No byte is lost or misplaced, and none beside is touched.
#include "check.h"

enum { LARGEST = (40 << 20) + 3, MARGIN = 64, GUARD = 0xee };
static unsigned char *noise, *buffer;

// A span of the buffer that holds the noise from `seed` on, between guards.
static unsigned char *guarded(size_t size, size_t seed) {
  unsigned char *span = buffer + MARGIN + seed % 13;
  memset(span - 8, GUARD, 8), memset(span + size, GUARD, 8);
  return memcpy(span, noise + seed, size);
}

static int holds(const unsigned char *span, size_t size, size_t seed) {
  int right = !memcmp(span, noise + seed, size);
  for (int i = 0; i < 8; i++) right &= span[-1 - i] == GUARD && span[size + i] == GUARD;
  if (!right) printf("wrong at %zu bytes\n", size);
  return right;
}

static void through_a_region(size_t size, size_t seed) {
  unsigned char *span = guarded(size, seed);
  span[size / 2] ^= 1, span[size - 1] ^= 2;
#pragma omp target map(tofrom : span[0 : size])
  span[size / 2] ^= 1, span[size - 1] ^= 2;
  CHECK(holds(span, size, seed));
}

// The host's bytes change as soon as each upload returns, which a late read would show.
static void through_data_constructs(size_t size, size_t seed) {
  unsigned char *span = guarded(size, seed);
#pragma omp target enter data map(to : span[0 : size])
  memset(span, 0, size);
#pragma omp target update from(span[0 : size])
  CHECK(holds(span, size, seed));

  memcpy(span, noise + seed + 1, size);
#pragma omp target update to(span[0 : size])
  memset(span, 0, size);
#pragma omp target exit data map(from : span[0 : size])
  CHECK(holds(span, size, seed + 1));
}

static void through_routines(size_t size, size_t seed) {
  unsigned char *span = guarded(size, seed), *device = omp_target_alloc(size + 5, DEVICE);
  CHECK(!omp_target_memcpy(device, span, size, 5, 0, DEVICE, HOST));
  memset(span, 0, size);
  CHECK(!omp_target_memcpy(span, device, size, 0, 5, HOST, DEVICE));
  CHECK(holds(span, size, seed));
  omp_target_free(device, DEVICE);
}

static void every_way(size_t size) {
  static size_t seed;
  through_a_region(size, seed++);
  through_data_constructs(size, seed++);
  through_routines(size, seed++);
}

int main(void) {
  enum { WORDS = LARGEST / 8 + 512 };
  uint64_t *words = malloc(8 * WORDS), state = 1;
  for (int i = 0; i < WORDS; i++) words[i] = state ^= state << 13, state ^= state >> 7, state ^= state << 17;
  noise = (unsigned char *)words, buffer = malloc(LARGEST + 2 * MARGIN);

  for (size_t size = 2; size <= 8 << 20; size *= 2) {
    every_way(size - 1);
    every_way(size);
    every_way(size + 1);
  }
  every_way(LARGEST);
  return finish();
}
