// With offload mandatory, OMP_DEFAULT_DEVICE=57 must fail with a message giving 57 and that variable's
// name; on a GPU, hiding every device must fail with a message naming CUDA_VISIBLE_DEVICES, and must
// still warn under the default policy. With offload disabled, device 57 must be ignored. Each setting
// runs in a child process; the parent checks its message. Expected: "ok", exit 0.
// The fake driver's programs hold a host image too, and rightly use it when the GPUs are hidden.
// test: places host gpu
#include "rerun.h"

static int probe(void) {
  int where = -1;
#pragma omp target map(tofrom : where)
  {
#ifdef __NVPTX__
    where = 2;
#else
    where = !omp_is_initial_device();
#endif
  }
  return where;
}

static char text[1 << 16];
static void show_if_new(int before) {
  if (missing > before)
    printf("child output:\n%s", text);
}

int main(int argc, char **argv) {
  if (argc > 1) {
    puts(probe() ? "ran on a device" : "ran on the host");
    return 0;
  }
  int gpu = probe() == 2, before = missing;

  setenv("OMP_TARGET_OFFLOAD", "mandatory", 1);
  setenv("OMP_DEFAULT_DEVICE", "57", 1);
  expect(rerun("run", NULL, text, sizeof text) != 0, "device 57 to be refused");
  expect(strstr(text, "57") && strstr(text, "OMP_DEFAULT_DEVICE"), "the number and where it came from");
  show_if_new(before);

  before = missing;
  setenv("OMP_TARGET_OFFLOAD", "disabled", 1);
  expect(rerun("run", NULL, text, sizeof text) == 0 && strstr(text, "ran on the host"), "a host run when disabled");
  show_if_new(before);
  unsetenv("OMP_DEFAULT_DEVICE");

  if (gpu) {
    before = missing;
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    setenv("OMP_TARGET_OFFLOAD", "mandatory", 1);
    expect(rerun("run", NULL, text, sizeof text) != 0, "a failure with no visible GPU");
    expect(strstr(text, "CUDA_VISIBLE_DEVICES") != NULL, "the reason that no GPU is visible");
    show_if_new(before);

    before = missing;
    unsetenv("OMP_TARGET_OFFLOAD");
    expect(rerun("run", NULL, text, sizeof text) == 0 && strstr(text, "ran on the host"), "host fallback by default");
    expect(strstr(text, "CUDA_VISIBLE_DEVICES") != NULL, "a warning that explains the fallback");
    show_if_new(before);
  }
  if (missing)
    return 1;
  puts("ok");
  return 0;
}
