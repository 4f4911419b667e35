// Add up the rows of `parts` in double-double, in a fixed order: total[0] + total[1].
// A block takes 8 entries, with 32 threads on each.

extern "C" __global__ void __launch_bounds__(THREADS)
add_parts(const double* __restrict__ parts, int count, int entries, double* __restrict__ total) {
  const int tid = threadIdx.x, entry = blockIdx.x * 8 + tid % 8;
  Pair sum = {};
  if (entry < entries)
#pragma unroll 4
    for (int i = tid / 8; i < count; i += THREADS / 8) sum = normalised(sum + Pair{parts[(i64)i * entries + entry], 0});
  shared[tid] = sum.hi, shared[THREADS + tid] = sum.lo;
  __syncthreads();
  if (tid >= 8 || entry >= entries) return;
  for (int i = tid + 8; i < THREADS; i += 8) sum = normalised(sum + Pair{shared[i], shared[THREADS + i]});
  total[entry] = sum.hi, total[entries + entry] = sum.lo;
}
