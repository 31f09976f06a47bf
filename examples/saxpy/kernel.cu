// The kernel for a GPU:   nvcc -arch=native -cubin kernel.cu -o kernel.cubin
extern "C" __global__ void saxpy(unsigned n, float a, const float *x, float *y) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}
