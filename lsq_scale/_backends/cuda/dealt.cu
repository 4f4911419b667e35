// The codes of the n rows from position `first` on, as `Backend.dealt` defines them.

typedef unsigned long long u64;

extern "C" __global__ void __launch_bounds__(THREADS)
dealt(i64 first, i64 n, unsigned count, u64 seed, int* __restrict__ codes) {
  for (i64 i = (i64)blockIdx.x * THREADS + threadIdx.x; i < n; i += (i64)gridDim.x * THREADS) {
    const u64 position = first + i;
    u64 z = position / count * 0x9E3779B97F4A7C15 + seed;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
    z ^= z >> 31;
    codes[i] = ((unsigned)(z % count) + (unsigned)(position % count)) % count;
  }
}
