// The least and the greatest value in each column of X; NaN where the column holds one.
// A block takes `width` columns, a power of two, and some of the rows. `parts` has shape (any, 2, p).

__device__ __forceinline__ double lesser(double a, double b) { return b < a || b != b ? b : a; }
__device__ __forceinline__ double greater(double a, double b) { return b > a || b != b ? b : a; }

extern "C" __global__ void __launch_bounds__(THREADS)
ranges(const TX* __restrict__ X, i64 down, i64 across, i64 n, int p, int width, double* __restrict__ parts) {
  const int tid = threadIdx.x, height = THREADS / width;
  const int bands = (p + width - 1) / width, part = blockIdx.x / bands, j = blockIdx.x % bands * width + tid % width;
  const i64 step = (i64)(gridDim.x / bands) * height;
  double least = 0, most = 0;
  if (j < p) {
    X += j * across;
    least = most = widened(X[0]);
    for (i64 row = (i64)part * height + tid / width; row < n; row += 8 * step) {
      TX values[8];
#pragma unroll
      for (int d = 0; d < 8; d++) values[d] = X[min(row + d * step, n - 1) * down];
#pragma unroll
      for (int d = 0; d < 8; d++) least = lesser(least, widened(values[d])), most = greater(most, widened(values[d]));
    }
  }
  for (int half = THREADS / 2; half >= width; half /= 2) {
    if (tid >= half && tid < 2 * half) shared[tid] = least, shared[THREADS + tid] = most;
    __syncthreads();
    if (tid < half) least = lesser(least, shared[tid + half]), most = greater(most, shared[THREADS + tid + half]);
  }
  if (tid < width && j < p) parts[(i64)2 * part * p + j] = least, parts[((i64)2 * part + 1) * p + j] = most;
}
