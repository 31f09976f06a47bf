// OpenMP's mapping rules, as plainly as they can be written, over one arena of host memory.
enum { TO = 0x1, FROM = 0x2, ALWAYS = 0x4, DELETE = 0x8, PTR_AND_OBJ = 0x10, PARAM = 0x20 };
enum { PRIVATE = 0x80, LITERAL = 0x100, IMPLICIT = 0x200, HOLD = 0x2000, ATTACH = 0x4000 };
enum { ARENA = 1 << 20, POINTERS = 8, WORD = sizeof(void *), MOST_MAPPINGS = 64 };

// Ranges are offsets in the arena, which starts with the pointers that can be attached.
typedef struct { size_t begin, end; } Range;
typedef struct {
  Range range;
  int serial; // 0 for an empty place in the table
  int counts[2];
  int is_new; // made by the present construct
} Mapping;
// `claimed` is the mapping that it got on entering.
typedef struct { Range range; int kind, pointer; Mapping *claimed; } Item;

static _Alignas(64) unsigned char arena[ARENA];
// What each byte should be on either side. One that was only allocated can be anything.
static unsigned char host[ARENA], device[ARENA], is_defined[ARENA];
static Mapping mappings[MOST_MAPPINGS];
static struct { int pointee_serial; size_t target; } attached[POINTERS];
static size_t targets[POINTERS];

#define EACH_MAPPING(m) for (Mapping *m = mappings; m < mappings + MOST_MAPPINGS; m++) if (m->serial)

static Range of_pointer(int pointer) { return (Range){pointer * WORD, (pointer + 1) * WORD}; }
static int holds(Range outer, Range inner) { return outer.begin <= inner.begin && inner.end <= outer.end; }
static int is_attached(size_t at) { return at < POINTERS * WORD && attached[at / WORD].pointee_serial; }

static Mapping *first_overlapping(Range range) {
  Mapping *first = NULL;
  EACH_MAPPING(m)
  if (m->range.begin < range.end && range.begin < m->range.end && (!first || m->range.begin < first->range.begin))
    first = m;
  return first;
}

// An implicit item settles for the part of it that is mapped.
static Mapping *mapping_of(Item item) {
  if (item.claimed || item.kind & PRIVATE) return item.claimed;
  Mapping *m = first_overlapping(item.range);
  return m && (item.kind & IMPLICIT || holds(m->range, item.range)) ? m : NULL;
}

// Attached pointers keep their value on each side.
static void copy(int direction, Range range, const Mapping *m) {
  size_t begin = range.begin > m->range.begin ? range.begin : m->range.begin;
  for (size_t at = begin; at < range.end && at < m->range.end; at++) {
    if (is_attached(at)) continue;
    if (direction == TO) device[at] = host[at], is_defined[at] = 1;
    else host[at] = is_defined[at] ? device[at] : arena[at];
  }
}

static void start_construct(void) {
  EACH_MAPPING(m) m->is_new = 0;
}

static void change_count(Mapping *m, int kind, int change) {
  int which = (kind & HOLD) != 0;
  m->counts[which] += change;
  if (kind & DELETE || m->counts[which] < 0) m->counts[which] = 0;
}

// Gives an entering item its mapping, or returns 0 if that is not allowed or the table is full.
static int claim(Item *item) {
  static int serial;
  Mapping *m = mapping_of(*item);
  if (!m && first_overlapping(item->range)) return 0;
  for (Mapping *place = mappings; !m && place < mappings + MOST_MAPPINGS; place++)
    if (!place->serial) *(m = place) = (Mapping){item->range, ++serial, .is_new = 1};
  if (m) change_count(m, item->kind, +1);
  return (item->claimed = m) != NULL;
}

static void enter(const Item *items, int count) {
  for (const Item *item = items; item < items + count; item++) {
    Mapping *m = mapping_of(*item);
    if (m && item->kind & TO && (m->is_new || item->kind & ALWAYS)) copy(TO, item->range, m);
  }
  for (const Item *item = items; item < items + count; item++) {
    if (!(item->kind & (PTR_AND_OBJ | ATTACH))) continue;
    Mapping *pointee = mapping_of(*item), *holder = mapping_of((Item){of_pointer(item->pointer)});
    if (holder && (item->kind & (PTR_AND_OBJ | ALWAYS) || pointee->is_new || holder->is_new)) {
      attached[item->pointer].pointee_serial = pointee->serial;
      attached[item->pointer].target = targets[item->pointer];
    }
  }
}

static int is_unused(const Mapping *m) { return !m->counts[0] && !m->counts[1]; }

static void leave(const Item *items, int count) {
  start_construct();
  for (const Item *item = items; item < items + count; item++)
    if (mapping_of(*item)) change_count(mapping_of(*item), item->kind, -1);
  for (const Item *item = items; item < items + count; item++) {
    Mapping *m = mapping_of(*item);
    if (m && item->kind & FROM && (is_unused(m) || item->kind & ALWAYS)) copy(FROM, item->range, m);
  }
  EACH_MAPPING(m) {
    if (!is_unused(m)) continue;
    memset(is_defined + m->range.begin, 0, m->range.end - m->range.begin);
    for (int pointer = 0; pointer < POINTERS; pointer++)
      if (holds(m->range, of_pointer(pointer))) attached[pointer].pointee_serial = 0;
    m->serial = 0;
  }
}

static void update(const Item *items, int count) {
  for (const Item *item = items; item < items + count; item++)
    if (mapping_of(*item)) copy(item->kind & (TO | FROM), item->range, mapping_of(*item));
}
