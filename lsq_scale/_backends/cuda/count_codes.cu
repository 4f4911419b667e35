// Add to `counts` the rows that have each code. Sums of integers are the same in any order, so atomics serve.
// A block counts in SLOTS places of shared memory. Where there are more codes, the first to ask for a place
// keeps it. That is likely to be any code with many rows, whose additions would queue up in global memory.

constexpr int DEPTH = 8, FREE = -1;

extern "C" __global__ void __launch_bounds__(THREADS)
count_codes(const int* __restrict__ codes, i64 n, int count, int* __restrict__ counts) {
  const int slots = min(count, SLOTS);
  int* const owners = (int*)shared;
  int* const tallies = owners + slots;
  for (int slot = threadIdx.x; slot < slots; slot += THREADS) {
    owners[slot] = count > SLOTS ? FREE : slot;
    tallies[slot] = 0;
  }
  __syncthreads();
  const i64 apart = (i64)gridDim.x * THREADS;
  for (i64 first = (i64)blockIdx.x * THREADS + threadIdx.x; first < n; first += DEPTH * apart) {
    int loaded[DEPTH];
#pragma unroll
    for (int d = 0; d < DEPTH; d++) loaded[d] = codes[min(first + d * apart, n - 1)];
#pragma unroll
    for (int d = 0; d < DEPTH; d++) {
      if (first + d * apart >= n) continue;
      const int code = loaded[d], slot = (unsigned)code % SLOTS;
      const int owner = count > SLOTS ? atomicCAS(owners + slot, FREE, code) : code;
      if (owner == code || owner == FREE) atomicAdd(tallies + slot, 1);
      else atomicAdd(counts + code, 1);
    }
  }
  __syncthreads();
  for (int slot = threadIdx.x; slot < slots; slot += THREADS)
    if (tallies[slot]) atomicAdd(counts + owners[slot], tallies[slot]);
}
