// The shapes that applications give their constructs, beyond those of overhead.c.
#include "offload.h"

// Conjugate gradients on a tridiagonal system whose solution is all ones. An operation is one
// iteration: three regions, two of them reductions.
static void conjugate_gradients(size_t n) {
  enum { ITERATIONS = 20 };
  double *x = counting_from(0, n), *r = counting_from(0, n), *q = counting_from(0, n);
  double *p = allocated(calloc(n + 2, sizeof *p)); // With a zero at each end.
#pragma omp target data map(from : x[0 : n]) map(alloc : r[0 : n], q[0 : n]) map(to : p[0 : n + 2])
  TIMED_BY(CLOCK_MONOTONIC, ITERATIONS) {
    double rr = 0;
#pragma omp target teams distribute parallel for reduction(+ : rr)
    for (size_t i = 0; i < n; i++) {
      x[i] = 0;
      p[i + 1] = r[i] = i == 0 || i == n - 1 ? 3 : 2;
      rr += r[i] * r[i];
    }
    for (int iteration = 0; iteration < ITERATIONS; iteration++) {
      double pq = 0, next_rr = 0;
#pragma omp target teams distribute parallel for reduction(+ : pq)
      for (size_t i = 0; i < n; i++) {
        q[i] = 4 * p[i + 1] - p[i] - p[i + 2];
        pq += p[i + 1] * q[i];
      }
      double alpha = rr / pq;
#pragma omp target teams distribute parallel for reduction(+ : next_rr)
      for (size_t i = 0; i < n; i++) {
        x[i] += alpha * p[i + 1];
        r[i] -= alpha * q[i];
        next_rr += r[i] * r[i];
      }
      double beta = next_rr / rr;
#pragma omp target teams distribute parallel for
      for (size_t i = 0; i < n; i++) p[i + 1] = r[i] + beta * p[i + 1];
      rr = next_rr;
    }
  }
  for (size_t i = 0; i < n; i++) check(x[i] > 1 - 1e-8 && x[i] < 1 + 1e-8);
  free(x), free(r), free(q), free(p);
}

// Jacobi sweeps over an n by n plate, each with the largest change as a reduction. The plate starts
// on a linear slope, which is its steady state, plus a spike that must spread and shrink.
static void jacobi(size_t n) {
  double *from = counting_from(0, n * n), *to = counting_from(0, n * n), last_change = 1024;
  from[n / 2 * n + n / 2] += last_change;
#pragma omp target data map(to : from[0 : n * n], to[0 : n * n])
  TIMED {
    double change = 0;
#pragma omp target teams distribute parallel for collapse(2) reduction(max : change)
    for (size_t y = 1; y < n - 1; y++)
      for (size_t x = 1; x < n - 1; x++) {
        size_t i = y * n + x;
        to[i] = (from[i - 1] + from[i + 1] + from[i - n] + from[i + n]) / 4;
        double step = __builtin_fabs(to[i] - from[i]);
        change = step > change ? step : change;
      }
    check(change > 0 && change <= last_change);
    last_change = change;
    double *swapped = from;
    from = to, to = swapped;
  }
  free(from), free(to);
}

// Thirty items of the size of a Fortran array descriptor, each in a variable of its own.
struct item { long words[9]; };
#define TEN(each, tens) \
  each(tens##0) each(tens##1) each(tens##2) each(tens##3) each(tens##4) \
  each(tens##5) each(tens##6) each(tens##7) each(tens##8) each(tens##9)
#define THIRTY(each) TEN(each, a) TEN(each, b) TEN(each, c)
#define DECLARE(name) struct item name = {{0}};
#define LIST(name) , name
#define STAMP(name) name.words[8] = stamp;
#define ADD(name) +name.words[8]

static void items_fresh(size_t n) {
  (void)n;
  THIRTY(DECLARE)
  long stamp = 0, sum = 0;
  TIMED {
    stamp++;
    THIRTY(STAMP)
#pragma omp target map(tofrom : sum THIRTY(LIST))
    sum = THIRTY(ADD);
    check(sum == 30 * stamp);
  }
}

// The items are resident, and sent again on every region, as flang does with descriptors.
static void items_always(size_t n) {
  (void)n;
  THIRTY(DECLARE)
  long stamp = 0, sum = 0;
#pragma omp target data map(to : stamp THIRTY(LIST))
  TIMED {
    stamp++;
    THIRTY(STAMP)
#pragma omp target map(always, to : stamp THIRTY(LIST)) map(from : sum)
    sum = THIRTY(ADD) + stamp;
    check(sum == 31 * stamp);
  }
}

// Buffers straight from malloc, of about n bytes, with a new odd size and odd address each time.
static void misaligned(size_t n) {
  unsigned seed = 1;
  TIMED {
    seed = churn(seed, 1);
    size_t size = (n - seed % (n / 4)) | 1, skew = (seed >> 24) % 16 | 1;
    unsigned char *in_block = allocated(malloc(size + 16)), *in = in_block + skew;
    unsigned char *out_block = allocated(malloc(size + 16)), *out = out_block + 16 - skew;
    unsigned char byte = seed >> 8;
    memset(in, byte, size);
#pragma omp target teams distribute parallel for map(to : in[0 : size]) map(from : out[0 : size])
    for (size_t i = 0; i < size; i++) out[i] = in[i] ^ (unsigned char)i;
    for (size_t i = 0; i < size; i += 1 + size / 61) check(out[i] == (byte ^ (unsigned char)i));
    check(out[size - 1] == (byte ^ (unsigned char)(size - 1)));
    free(in_block), free(out_block);
  }
}

// A region that is light a thousand times, and then makes n atomic updates to the same small array.
// Only its data says which. An operation is the whole cycle.
static void turns_heavy(size_t n) {
  enum { LIGHT_RUNS = 1000, THREADS = 4096, BINS = 256 };
  struct { int rounds, bins[BINS]; } tally;
  TIMED {
    memset(&tally, 0, sizeof tally);
    for (int run = 0; run <= LIGHT_RUNS; run++) {
      tally.rounds = run == LIGHT_RUNS ? n / THREADS : 0;
#pragma omp target teams distribute parallel for map(tofrom : tally)
      for (int i = 0; i < THREADS; i++)
        for (int round = tally.rounds; round > 0; round--) {
#pragma omp atomic
          tally.bins[i % BINS] += 1;
        }
    }
    check(tally.bins[7] == (int)(n / BINS));
  }
}

enum { SIDE = 256 };
static double grid[SIDE][SIDE], returned[SIDE][SIDE];

static void stamp_columns(double cells[SIDE][SIDE], size_t columns, double stamp) {
  for (size_t y = 0; y < SIDE; y++)
    for (size_t x = 0; x < columns; x++) cells[y][x] = stamp;
}

static void check_columns(double cells[SIDE][SIDE], size_t columns, double stamp) {
  for (size_t y = 0; y < SIDE; y++)
    for (size_t x = 0; x < SIDE; x++) check(cells[y][x] == (x < columns ? stamp : 0));
}

// The first n columns of a grid go up and come back. Clang passes a section as strided only if
// constants show that it has gaps.
#define PRAGMA(text) _Pragma(#text)
#define STRIDED_UPDATE(name, columns) \
  static void name(size_t n) { \
    double stamp = 0; \
    check(n == columns); \
    stamp_columns(grid, SIDE, 0); \
    PRAGMA(omp target data map(tofrom : grid)) \
    TIMED { \
      stamp_columns(grid, n, ++stamp); \
      PRAGMA(omp target update to(grid[0 : SIDE : 1][0 : columns : 1])) \
      grid[SIDE - 1][n - 1] = -1; \
      PRAGMA(omp target update from(grid[0 : SIDE : 1][0 : columns : 1])) \
      check(grid[SIDE - 1][n - 1] == stamp); \
    } \
    check_columns(grid, n, stamp); \
  }
STRIDED_UPDATE(strided_column, 1)
STRIDED_UPDATE(strided_block, 64)

// The same, by omp_target_memcpy_rect.
static void memcpy_rect(size_t n) {
  int device = omp_get_default_device(), host = omp_get_initial_device();
  const size_t volume[] = {SIDE, n}, corner[] = {0, 0}, whole[] = {SIDE, SIDE};
  void *remote = allocated(omp_target_alloc(sizeof grid, device));
  double stamp = 0;
  stamp_columns(returned, SIDE, 0);
  TIMED {
    stamp_columns(grid, n, ++stamp);
    check(!omp_target_memcpy_rect(remote, grid, sizeof stamp, 2, volume, corner, corner, whole, whole, device, host));
    check(!omp_target_memcpy_rect(returned, remote, sizeof stamp, 2, volume, corner, corner, whole, whole, host, device));
  }
  check_columns(returned, n, stamp);
  omp_target_free(remote, device);
}

static void alloc_free(size_t n) {
  int device = omp_get_default_device();
  TIMED omp_target_free(allocated(omp_target_alloc(n, device)), device);
}

// n doubles go up, across the device, and down.
static void memcpy_round_trip(size_t n) {
  int device = omp_get_default_device(), host = omp_get_initial_device();
  size_t bytes = n * sizeof(double);
  double *sent = counting_from(0, n), *received = counting_from(1, n);
  void *remote = allocated(omp_target_alloc(2 * bytes, device));
  TIMED {
    sent[n - 1] += 1;
    check(!omp_target_memcpy(remote, sent, bytes, 0, 0, device, host));
    check(!omp_target_memcpy(remote, remote, bytes, bytes, 0, device, device));
    check(!omp_target_memcpy(received, remote, bytes, 0, bytes, host, device));
    check(received[n - 1] == sent[n - 1]);
  }
  check(memcmp(sent, received, bytes) == 0);
  omp_target_free(remote, device);
  free(sent), free(received);
}

#if __clang_major__ >= 19
static void device_memset(size_t n) {
  int device = omp_get_default_device();
  unsigned char *remote = allocated(omp_target_alloc(n, device)), byte = 0;
  TIMED check(omp_target_memset(remote, ++byte, n, device) == remote);
  size_t wrong = 0;
#pragma omp target teams distribute parallel for is_device_ptr(remote) reduction(+ : wrong)
  for (size_t i = 0; i < n; i++) wrong += remote[i] != byte;
  check(wrong == 0);
  omp_target_free(remote, device);
}
#endif

// Deferred regions of n serial steps that share nothing, so they may overlap. An operation is one region.
static void independent_nowait(size_t n) {
  enum { REGIONS = 32 };
  unsigned expected[REGIONS], results[REGIONS];
  for (unsigned i = 0; i < REGIONS; i++) expected[i] = churn(i, n);
  TIMED_BY(CLOCK_MONOTONIC, REGIONS) {
    memset(results, 0, sizeof results);
    for (unsigned i = 0; i < REGIONS; i++) {
      unsigned *result = &results[i];
#pragma omp target nowait map(from : result[0 : 1])
      *result = churn(i, n);
    }
#pragma omp taskwait
    check(memcmp(results, expected, sizeof results) == 0);
  }
}

static const struct bench_case CASES[] = {
    {"cg_16k", conjugate_gradients, 1 << 14},
    {"cg_1m", conjugate_gradients, 1 << 20},
    {"jacobi_512", jacobi, 512},
    {"items_fresh", items_fresh, 0},
    {"items_always", items_always, 0},
    {"misaligned_3k", misaligned, 3000},
    {"misaligned_300k", misaligned, 300000},
    {"misaligned_40m", misaligned, 40000000},
    {"turns_heavy", turns_heavy, 1 << 26},
    {"strided_column", strided_column, 1},
    {"strided_block", strided_block, 64},
    {"rect_column", memcpy_rect, 1},
    {"rect_block", memcpy_rect, 64},
    {"alloc_1k", alloc_free, 1 << 10},
    {"alloc_16m", alloc_free, 16 << 20},
    {"memcpy_1k", memcpy_round_trip, 1 << 7},
    {"memcpy_4m", memcpy_round_trip, 1 << 19},
#if __clang_major__ >= 19
    {"memset_1k", device_memset, 1 << 10},
    {"memset_16m", device_memset, 16 << 20},
#endif
    {"nowait_short", independent_nowait, 10},
    {"nowait_long", independent_nowait, 20000},
};

int main(int argc, char **argv) {
  require_device();
  RUN_CASES(CASES, argc, argv);
}
