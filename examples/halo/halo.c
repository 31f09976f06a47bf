// Heat spreads through a square plate that is cut into strips of rows, one for each MPI rank. A strip
// stays on its rank's device; only its edge rows cross to the host, to be swapped with the neighbours.
// The plate starts in a shape that only fades, by a known factor each step, so the answer is checked.
#include <math.h>
#include <mpi.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 256, STEPS = 100 };
static const double RATE = 0.2, ANGLE = M_PI / (SIDE - 1);

static double initial(int row, int column) { return 100 * sin(ANGLE * row) * sin(ANGLE * column); }

// Rows 1 to `rows` of a strip are its own. Row 0 and row `rows + 1` are its neighbours' edges.
static void exchange(double *strip, int rows, int above, int below) {
  double *first = strip + SIDE, *last = strip + rows * SIDE, *before = strip, *after = last + SIDE;
#pragma omp target update from(first[:SIDE], last[:SIDE])
  MPI_Sendrecv(first, SIDE, MPI_DOUBLE, above, 0, after, SIDE, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv(last, SIDE, MPI_DOUBLE, below, 1, before, SIDE, MPI_DOUBLE, above, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
#pragma omp target update to(before[:SIDE], after[:SIDE])
}

static void step(const double *now, double *next, int rows) {
#pragma omp target teams distribute parallel for collapse(2)
  for (int row = 1; row <= rows; row++)
    for (int column = 1; column < SIDE - 1; column++) {
      int i = row * SIDE + column;
      next[i] = now[i] + RATE * (now[i - 1] + now[i + 1] + now[i - SIDE] + now[i + SIDE] - 4 * now[i]);
    }
}

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int above = rank > 0 ? rank - 1 : MPI_PROC_NULL, below = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL;
  int top = rank * (SIDE - 2) / ranks, rows = (rank + 1) * (SIDE - 2) / ranks - top, cells = (rows + 2) * SIDE;
  double *strip = calloc(cells, sizeof *strip), *spare = calloc(cells, sizeof *spare);
  if (!strip || !spare || rows == 0 || omp_get_num_devices() == 0) {
    fprintf(stderr, "halo: rank %d lacks memory, rows or a device\n", rank);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  }
  for (int i = SIDE; i < cells - SIDE; i++) strip[i] = initial(top + i / SIDE, i % SIDE);

#pragma omp target data map(tofrom : strip[:cells]) map(to : spare[:cells])
  for (int done = 0; done < STEPS; done += 2) {
    exchange(strip, rows, above, below);
    step(strip, spare, rows);
    exchange(spare, rows, above, below);
    step(spare, strip, rows);
  }

  int wrong = 0;
  double fading = pow(1 - 4 * RATE * (1 - cos(ANGLE)), STEPS);
  for (int i = SIDE; i < cells - SIDE; i++) wrong += !(fabs(strip[i] - fading * initial(top + i / SIDE, i % SIDE)) < 1e-9);
  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) printf("%d steps on %d ranks: %d cells differ from the exact solution\n", STEPS, ranks, wrong);
  free(strip);
  free(spare);
  MPI_Finalize();
  return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
