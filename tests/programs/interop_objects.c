// An interop object's properties, its dependences, and the entry points that LLVM 22 added.
// test: places fake gpu
// Clang 16 cannot link this for a GPU.
// test: compilers 19 22
#include "check.h"
#include "driver.h"
#include <unistd.h>

static int *word;

static void queue_store(omp_interop_t object, unsigned value) {
  void *stream = omp_get_interop_ptr(object, omp_ipr_targetsync, NULL);
  CHECK(!DRIVER(int, cuMemsetD32Async, void *, unsigned, size_t, void *)(word, value, 1, stream));
}

static int stored(void) {
  int value = -1;
  CHECK(!omp_target_memcpy(&value, word, sizeof value, 0, 0, HOST, DEVICE));
  return value;
}

static void properties(void) {
  omp_interop_t object = omp_interop_none;
  int rc = 99;
  void *current = NULL;
  CHECK(!omp_get_interop_int(object, omp_ipr_fr_id, &rc) && rc == omp_irc_empty);
#pragma omp interop init(target, targetsync : object)
  CHECK(omp_get_interop_int(object, omp_ipr_fr_id, &rc) == omp_ifr_cuda && rc == omp_irc_success);
  CHECK(!strcmp(omp_get_interop_str(object, omp_ipr_fr_name, NULL), "cuda"));
  CHECK(!strcmp(omp_get_interop_str(object, omp_ipr_vendor_name, NULL), "nvidia"));
  CHECK(omp_get_interop_int(object, omp_ipr_device_num, &rc) == DEVICE && rc == omp_irc_success);
  CHECK(!DRIVER(int, cuCtxGetCurrent, void **)(&current) && current);
  CHECK(omp_get_interop_ptr(object, omp_ipr_device_context, NULL) == current);
  CHECK(omp_get_interop_ptr(object, omp_ipr_targetsync, NULL) != NULL);

  CHECK(!omp_get_interop_int(object, omp_ipr_targetsync, &rc) && rc == omp_irc_type_ptr);
  CHECK(!omp_get_interop_ptr(object, omp_ipr_fr_name, &rc) && rc == omp_irc_type_str);
  CHECK(!omp_get_interop_str(object, omp_ipr_vendor, &rc) && rc == omp_irc_type_int);
  CHECK(!omp_get_interop_ptr(object, omp_ipr_platform, &rc) && rc == omp_irc_no_value);
  CHECK(omp_get_num_interop_properties(object) == 0);
  CHECK(!omp_get_interop_int(object, 0, &rc) && rc == omp_irc_out_of_range);
  CHECK(!strcmp(omp_get_interop_rc_desc(object, rc), "there is no such property"));
  CHECK(!strcmp(omp_get_interop_name(object, omp_ipr_targetsync), "targetsync"));
  CHECK(!strcmp(omp_get_interop_type_desc(object, omp_ipr_targetsync), "cudaStream_t"));
#pragma omp interop destroy(object)

#pragma omp interop init(targetsync : object) device(HOST)
  CHECK(object == omp_interop_none);
}

static void dependences(void) {
  omp_interop_t object = omp_interop_none;
  int is_ready = 0, seen = 0, *source = word;
#pragma omp parallel num_threads(2)
#pragma omp single
  {
#pragma omp task depend(out : is_ready)
    usleep(50 * 1000), is_ready = 1;
#pragma omp interop init(targetsync : object) depend(in : is_ready)
    CHECK(is_ready);
    queue_store(object, 5);
#pragma omp interop use(object) nowait depend(out : seen)
#pragma omp target is_device_ptr(source) map(from : seen) nowait depend(inout : seen)
    seen = *source;
#pragma omp interop destroy(object) depend(in : seen)
    CHECK(seen == 5);
  }
}

struct caller { unsigned version, flags; int thread; };
struct preference { int runtime; unsigned attributes; long own_attributes; };

static omp_interop_t get(struct caller *caller) {
  struct preference preferences[] = {{omp_ifr_hip}, {omp_ifr_cuda_driver}};
  return RUNTIME(void *, __tgt_interop_get, void *, int, long, int, void *, void *, void *)(
      NULL, 1, -1, 2, preferences, caller, NULL);
}

static void note_stored(omp_interop_t object, void *seen) { *(int *)seen += stored(); }

static void newer_entry_points(void) {
  struct caller own = {0, 0, 0}, dispatch = {0, 1, 0};
  int seen = 0;
  omp_interop_t object = get(&own);
  CHECK(omp_get_interop_int(object, omp_ipr_fr_id, NULL) == omp_ifr_cuda_driver);
  queue_store(object, 7);
  CHECK(!RUNTIME(int, ompx_interop_add_completion_callback, void *, void *, void *)(object, note_stored, &seen));
  CHECK(!RUNTIME(int, __tgt_interop_use60, void *, void *, void *, void *)(NULL, object, &own, NULL));
  CHECK(seen == 7);
  queue_store(object, 8);
  CHECK(!RUNTIME(int, __tgt_interop_release, void *, void *, void *, void *)(NULL, object, &own, NULL));
  CHECK(stored() == 8 && seen == 7);

  object = get(&dispatch);
  CHECK(object && get(&dispatch) == object);
  queue_store(object, 9);
  RUNTIME(void, __tgt_target_sync, void *, int, void *, void *)(NULL, 0, NULL, NULL);
  CHECK(stored() == 9);
}

int main(void) {
  word = omp_target_alloc(sizeof *word, DEVICE);
  properties();
  dependences();
  newer_entry_points();
  return finish();
}
