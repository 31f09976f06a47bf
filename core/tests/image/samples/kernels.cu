// One of each kind of symbol that a cubin can hold. Built without CUDA's headers.
#define KERNEL __attribute__((global))
#define DEVICE __attribute__((device))

DEVICE int initialised[2] = {7, 9};
DEVICE long zeroed[4];
__attribute__((constant)) int factor = 3;
extern __attribute__((shared)) int dynamic_tile[];

extern "C" DEVICE int vprintf(const char *, void *);

DEVICE __attribute__((noinline)) int helper(int value) { return value * factor; }

extern "C" KERNEL void scale(int *out) { *out = helper(initialised[1]); }

KERNEL void report(int index) {
  static __attribute__((shared)) volatile int tile[8];
  tile[index] = dynamic_tile[index];
  zeroed[0] = tile[0];
  vprintf("done", nullptr);
}
