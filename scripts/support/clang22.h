// Debian's clang 22 has no GPU runtime. LLVM 19's serves, given these entry points that it lacks.
#pragma omp begin declare target device_type(nohost)
#ifdef __CUDA_ARCH__
#ifdef __cplusplus
extern "C" {
#endif

void __kmpc_parallel_51(void *, int, int, int, int, void *, void *, void **, long);

__attribute__((weak, used)) void __kmpc_parallel_60(void *loc, int thread, int cond, int threads,
                                                    int bind, void *body, void *wrapper,
                                                    void **args, long count, int strict) {
  __kmpc_parallel_51(loc, thread, cond, threads, bind, body, wrapper, args, count);
}

__attribute__((weak, used)) unsigned __kmpc_get_hardware_thread_id_in_block(void) {
  return __nvvm_read_ptx_sreg_tid_x();
}

__attribute__((weak, used)) unsigned __kmpc_get_hardware_num_threads_in_block(void) {
  return __nvvm_read_ptx_sreg_ntid_x();
}

#ifdef __cplusplus
}
#endif
#endif
#pragma omp end declare target
