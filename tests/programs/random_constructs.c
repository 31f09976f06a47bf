// Seeded random sequences of constructs, given straight to the runtime's entry points, do what
// model.h says. The objects' sizes cross every route that a copy can take.
//
//     random_constructs [SEED [STEPS]]
// test: places host fake gpu
// test: compilers 19
#include "check.h"
#include "model.h"

enum { MOST_ITEMS = 6, MOST_PASSED = 2 * MOST_ITEMS + 1 };
static const size_t SIZES[] = {POINTERS * WORD, 1, 7, 24, 40, 100, 255, 300, 1000, 5000, 20000, 40000, 200000, 700000};
enum { OBJECTS = sizeof SIZES / sizeof *SIZES };
static Range objects[OBJECTS];
static const int64_t MEMBER_OF_FIRST = 1ll << 48;

typedef struct { void *bases[MOST_PASSED], *begins[MOST_PASSED]; int64_t sizes[MOST_PASSED], kinds[MOST_PASSED]; int count; } Arrays;
typedef struct { int32_t version, count; void *arrays[6]; uint64_t trip_count, flags; int32_t shape[7]; } KernelArguments;
typedef struct { void *address; const char *name; size_t size; int32_t flags, data; } Entry;
typedef void DataCall(void *, int64_t, int32_t, void **, void **, int64_t *, int64_t *, void *, void *);
DataCall __tgt_target_data_begin_mapper, __tgt_target_data_end_mapper, __tgt_target_data_update_mapper;
int __tgt_target_kernel(void *, int64_t, int32_t, int32_t, void *, KernelArguments *);
extern const Entry __start_omp_offloading_entries[];

static uint64_t state;

static size_t below(size_t bound) {
  state = state * 6364136223846793005 + 1442695040888963407;
  return (state >> 33) % bound;
}

static int sometimes(int flags, int one_in) { return below(one_in) ? 0 : flags; }

// Never called: `launch` gives its kernel other items.
void bump_samples(unsigned char *bytes, size_t count) {
#pragma omp target is_device_ptr(bytes)
  {
    unsigned char *first = bytes;
    for (size_t at = 0; at < count; at += count / 16 + 1) first[at]++;
  }
}

static Range part_of(Range whole) {
  if (below(2)) return whole;
  size_t unit = whole.begin < POINTERS * WORD ? WORD : 1, units = (whole.end - whole.begin) / unit;
  size_t first = below(2) ? below(units) : 0;
  return (Range){whole.begin + unit * first, whole.begin + unit * (first + 1 + below(units - first))};
}

// Mostly in a mapping, if there is one nearby.
static Range range_in(Range object) {
  Range range = part_of(object);
  Mapping *m = first_overlapping(range);
  return m && below(4) ? part_of(m->range) : range;
}

static Range some_object(int first) { return objects[first + below(OBJECTS - first - (below(4) > 0))]; }

static Item entering_item(int directions) {
  int kind = below(directions + 1) | sometimes(TO, 2) | sometimes(ALWAYS, 4) | sometimes(HOLD, 10);
  if (below(3)) return (Item){range_in(some_object(0)), kind | sometimes(IMPLICIT, 6)};
  int pointer = below(POINTERS), object = 0;
  while (objects[object].begin != targets[pointer]) object++;
  return (Item){range_in(objects[object]), kind | (below(2) ? PTR_AND_OBJ : ATTACH), pointer};
}

static void pass(Arrays *arrays, void *base, void *begin, size_t size, int64_t kind) {
  int at = arrays->count++;
  arrays->bases[at] = base, arrays->begins[at] = begin, arrays->sizes[at] = size, arrays->kinds[at] = kind;
}

// Also gives each range new contents on the host, so that every copy shows.
static Arrays arrays_of(const Item *items, int count) {
  Arrays arrays = {0};
  for (const Item *item = items; item < items + count; item++) {
    Range range = item->range;
    unsigned char *begin = arena + range.begin, *pointer = arena + item->pointer * WORD, salt = below(256);
    for (size_t at = range.begin; at < range.end && at >= POINTERS * WORD; at++)
      arena[at] = host[at] = at + at / 251 + salt;
    void *base = item->kind & PTR_AND_OBJ ? pointer : begin;
    // As a member, it leaves the mapping of its pointer to other items.
    int64_t member = item->kind & PTR_AND_OBJ ? MEMBER_OF_FIRST : 0;
    pass(&arrays, base, begin, range.end - range.begin, (item->kind & ~ATTACH) | member);
    if (item->kind & ATTACH) pass(&arrays, pointer, begin, WORD, item->kind & (ATTACH | ALWAYS));
  }
  return arrays;
}

static void call(DataCall *function, Arrays arrays) {
  function(NULL, DEVICE, arrays.count, arrays.bases, arrays.begins, arrays.sizes, arrays.kinds, NULL, NULL);
}

static void launch(Arrays arrays, Range range) {
  const Entry *entry = __start_omp_offloading_entries;
  while (!strstr(entry->name, "bump_samples")) entry++;
  size_t count = range.end - range.begin;
  pass(&arrays, (void *)count, (void *)count, WORD, LITERAL | PARAM);
  KernelArguments arguments = {3, arrays.count, {arrays.bases, arrays.begins, arrays.sizes, arrays.kinds}, .shape = {-1}};
  CHECK(__tgt_target_kernel(NULL, DEVICE, -1, 0, entry->address, &arguments) == 0);
  for (size_t at = range.begin; at < range.end; at += count / 16 + 1) device[at]++;
}

static void run_target(Item *items, int wanted) {
  int count = 0;
  items[0] = (Item){range_in(some_object(1)), below(4) | sometimes(ALWAYS, 4) | PARAM};
  if (!claim(&items[count++])) return;
  while (--wanted) {
    items[count] = below(8) ? entering_item(TO | FROM) : (Item){part_of(some_object(1)), PRIVATE | TO};
    count += items[count].kind & PRIVATE || claim(&items[count]);
  }
  Arrays arrays = arrays_of(items, count);
  enter(items, count);
  launch(arrays, items[0].range);
  leave(items, count);
}

static void run_enter(Item *items, int wanted) {
  int count = 0;
  while (wanted--) {
    items[count] = entering_item(TO);
    count += claim(&items[count]);
  }
  call(__tgt_target_data_begin_mapper, arrays_of(items, count));
  enter(items, count);
}

static void run_exit(Item *items, int count) {
  for (int i = 0; i < count; i++) {
    int kind = below(3) ? sometimes(FROM, 1 + below(2)) | sometimes(ALWAYS, 4) : DELETE;
    items[i] = (Item){range_in(some_object(0)), kind | sometimes(HOLD, 4) | sometimes(IMPLICIT, 8)};
  }
  call(__tgt_target_data_end_mapper, arrays_of(items, count));
  leave(items, count);
}

static void run_update(Item *items, int count) {
  int direction = below(2) ? TO : FROM;
  for (int i = 0; i < count; i++) items[i] = (Item){range_in(some_object(0)), direction};
  call(__tgt_target_data_update_mapper, arrays_of(items, count));
  update(items, count);
}

static void aim_pointers(void) {
  for (int pointer = 0; pointer < POINTERS; pointer++) {
    if (!targets[pointer] || !below(20)) targets[pointer] = some_object(1).begin;
    unsigned char *address = arena + targets[pointer];
    memcpy(arena + pointer * WORD, &address, WORD), memcpy(host + pointer * WORD, &address, WORD);
  }
}

static unsigned char *device_address(const Mapping *m, size_t at) {
  return (unsigned char *)omp_get_mapped_ptr(arena + m->range.begin, DEVICE) + (at - m->range.begin);
}

// This sends the writes that were put off, so it is done only now and then.
static void check_device(void) {
  static unsigned char seen[ARENA];
  EACH_MAPPING(m) {
    size_t begin = m->range.begin, wrong = 0;
    CHECK(!omp_target_memcpy(seen + begin, device_address(m, begin), m->range.end - begin, 0, 0, HOST, DEVICE));
    for (size_t at = begin; at < m->range.end; at++) wrong += is_defined[at] && !is_attached(at) && seen[at] != device[at];
    CHECK(wrong == 0);
  }
  for (int pointer = 0; pointer < POINTERS; pointer++) {
    EACH_MAPPING(m) {
      if (m->serial != attached[pointer].pointee_serial) continue;
      unsigned char *expected = device_address(m, attached[pointer].target);
      CHECK(!memcmp(seen + pointer * WORD, &expected, WORD));
    }
  }
}

static void check_presence(size_t at) { CHECK(PRESENT(arena + at) == (first_overlapping((Range){at, at + 1}) != NULL)); }

int main(int argc, char **argv) {
  state = argc > 1 ? atoi(argv[1]) : 1;
  for (size_t object = 0, at = 0; object < OBJECTS; at += SIZES[object++]) objects[object] = (Range){at, at + SIZES[object]};

  void (*const constructs[])(Item *, int) = {run_enter, run_enter, run_exit, run_exit, run_exit, run_update, run_target};
  for (int step = 0, steps = argc > 2 ? atoi(argv[2]) : 3000; step < steps; step++) {
    Item items[MOST_ITEMS] = {0};
    aim_pointers();
    start_construct();
    constructs[below(sizeof constructs / sizeof *constructs)](items, 1 + below(MOST_ITEMS));
    CHECK(!memcmp(arena, host, ARENA));
    for (int i = 0; i < MOST_ITEMS; i++) check_presence(items[i].range.begin), check_presence(items[i].range.end);
    if (!below(10)) check_device();
    if (failures) return printf("at step %d\n", step), 1;
  }
  return finish();
}
