// Heat spreads through a square plate whose edges are held at zero, by explicit finite differences.
// The plate stays on the device throughout. It starts as one half-wave of a sine each way, a shape
// that only fades, and by a known factor each step, so the answer is checked to rounding error.
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 128, CELLS = SIDE * SIDE, STEPS = 1000, STEPS_PER_REPORT = 250 };
static const double RATE = 0.2; // diffusivity x time step / spacing^2; stable up to 0.25
static const double ANGLE = M_PI / (SIDE - 1);

static double initial(int cell) { return 100 * sin(ANGLE * (cell / SIDE)) * sin(ANGLE * (cell % SIDE)); }

static void step(const double *now, double *next) {
#pragma omp target teams distribute parallel for collapse(2)
  for (int row = 1; row < SIDE - 1; row++)
    for (int column = 1; column < SIDE - 1; column++) {
      int i = row * SIDE + column;
      next[i] = now[i] + RATE * (now[i - 1] + now[i + 1] + now[i - SIDE] + now[i + SIDE] - 4 * now[i]);
    }
}

static double mean(const double *plate) {
  double sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 0; i < CELLS; i++) sum += plate[i];
  return sum / CELLS;
}

static const char *device_name(void) {
  enum { NONE, HOST_DEVICE, GPU } device;
#pragma omp target map(from : device)
  {
#ifdef __NVPTX__
    device = GPU;
#else
    device = omp_is_initial_device() ? NONE : HOST_DEVICE;
#endif
  }
  return device == GPU ? "the GPU" : device == HOST_DEVICE ? "the host device" : NULL;
}

int main(void) {
  static double plate[CELLS], spare[CELLS];
  const char *device = device_name();
  if (!device) return fputs("heat: no device is in use\n", stderr), EXIT_FAILURE;
  printf("%d x %d cells on %s\n", SIDE, SIDE, device);
  for (int i = 0; i < CELLS; i++) plate[i] = initial(i);

  double start = omp_get_wtime();
#pragma omp target data map(tofrom : plate) map(to : spare)
  for (int done = 2; done <= STEPS; done += 2) {
    step(plate, spare);
    step(spare, plate);
    if (done % STEPS_PER_REPORT == 0) printf("step %d: mean temperature %.4f\n", done, mean(plate));
  }
  double seconds = omp_get_wtime() - start;

  double fading = pow(1 - 4 * RATE * (1 - cos(ANGLE)), STEPS);
  for (int i = 0; i < CELLS; i++)
    if (!(fabs(plate[i] - fading * initial(i)) < 1e-9))
      return fprintf(stderr, "heat: cell %d is %g, not %g\n", i, plate[i], fading * initial(i)), EXIT_FAILURE;
  printf("%d steps in %.2f s; every cell is within 1e-9 of the exact solution\n", STEPS, seconds);
}
