// Each block writes four numbers: its count of positive weights, the sum of their logarithms, its greatest
// weight, and the first row that has it. Counts and rows are below 2^53, so doubles hold them.

struct Tally { double count, logs, greatest, row; };

extern "C" __global__ void __launch_bounds__(THREADS)
weigh(const TX* __restrict__ w, i64 down, i64 n, double* __restrict__ parts) {
  const int tid = threadIdx.x;
  const i64 step = (i64)gridDim.x * THREADS;
  Tally mine = {};
  Pair logs = {};
  for (i64 first = (i64)blockIdx.x * THREADS + tid; first < n; first += 4 * step) {
    TX values[4];
#pragma unroll
    for (int d = 0; d < 4; d++) values[d] = w[min(first + d * step, n - 1) * down];
#pragma unroll
    for (int d = 0; d < 4; d++) {
      const double value = widened(values[d]);
      if (first + d * step >= n || !(value > 0)) continue;
      mine.count += 1, logs = logs + Pair{log(value), 0};
      if (value > mine.greatest) mine.greatest = value, mine.row = first + d * step;
    }
  }
  mine.logs = logs.hi + logs.lo;

  Tally* all = (Tally*)shared;
  for (int half = THREADS / 2; half > 0; half /= 2) {
    if (tid >= half && tid < 2 * half) all[tid] = mine;
    __syncthreads();
    if (tid >= half) continue;
    const Tally other = all[tid + half];
    mine.count += other.count, mine.logs += other.logs;
    if (other.greatest > mine.greatest || (other.greatest == mine.greatest && other.row < mine.row))
      mine.greatest = other.greatest, mine.row = other.row;
  }
  if (tid == 0) ((Tally*)parts)[blockIdx.x] = mine;
}
