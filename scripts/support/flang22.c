// What flang 22's kernels call and Debian ships no device runtime for: the work-sharing loops, and
// on the host device, where a kernel here has one thread, the start and end of a kernel.
#include <omp.h>

#pragma omp begin declare target device_type(nohost)

typedef void Body(unsigned iteration, void *captured);

static void share(Body *body, void *captured, unsigned count, unsigned worker, unsigned workers) {
  for (unsigned long i = worker; i < count; i += workers) body(i, captured);
}

void __kmpc_for_static_loop_4u(void *loc, Body *body, void *captured, unsigned count,
                               unsigned threads, unsigned chunk, char once) {
  share(body, captured, count, omp_get_thread_num(), threads);
}

void __kmpc_distribute_static_loop_4u(void *loc, Body *body, void *captured, unsigned count,
                                      unsigned chunk, char once) {
  share(body, captured, count, omp_get_team_num(), omp_get_num_teams());
}

void __kmpc_distribute_for_static_loop_4u(void *loc, Body *body, void *captured, unsigned count,
                                          unsigned threads, unsigned team_chunk, unsigned chunk,
                                          char once) {
  share(body, captured, count, omp_get_team_num() * threads + omp_get_thread_num(),
        omp_get_num_teams() * threads);
}

#ifndef __CUDA_ARCH__
int __kmpc_target_init(void *kernel, void *launch) { return -1; }

void __kmpc_target_deinit(void) {}

void __kmpc_parallel_60(void *loc, int thread, int cond, int threads, int bind,
                        void body(int *, int *, void *), void *wrapper, void **args, long count,
                        int strict) {
  body(&thread, &(int){0}, count ? args[0] : 0);
}
#endif

#pragma omp end declare target
