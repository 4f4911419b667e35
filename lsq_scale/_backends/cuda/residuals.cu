// A'Wr and r'Wr in double-double and one read, for A = [1, X - shift] and r = (y - shift) - A coef.
//   LANES   the threads that share a row: a power of two, up to a whole block
//   EACH    the columns of X that one of them takes
// blockIdx.y is the target. `coef` has shape (k, 1 + p, 2), with hi and lo along the last axis. Each warp, or
// each team of several warps, writes two rows of `parts`, hi and lo, of shape (k, p + 2): A'Wr, then r'Wr.

constexpr int TEAMS = THREADS / LANES, IN_WARP = LANES < 32 ? LANES : 32, WARPS = LANES / IN_WARP;
constexpr int CHAIN = 8;  // rows between normalisations

// Give every thread of a team the sum over the team. Two stages of shared memory save a barrier.
__device__ __forceinline__ Pair across_team(Pair a, int stage) {
  a = across_lanes(a, 1, IN_WARP);
  if (WARPS == 1) return a;
  Pair* sums = (Pair*)shared + stage * (THREADS / 32);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = a;
  __syncthreads();
  a = {};
#pragma unroll
  for (int i = 0; i < WARPS; i++) a = a + sums[threadIdx.x / LANES * WARPS + i];
  return a;
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
residuals(BLOCK_PARAMETERS, const double* __restrict__ coef, double* __restrict__ parts) {
  if (ADJACENT) x_across = 1;
  const int lane = threadIdx.x % LANES, team = threadIdx.x / LANES, target = blockIdx.y;
  coef += (i64)target * (1 + p) * 2;
  y += target * y_across;
  const Pair intercept = {coef[0], coef[1]};
  const double y_centre = shift[p + target];
  Pair slopes[EACH] = {};  // columns past the last are zeros throughout
  double centres[EACH] = {};
#pragma unroll
  for (int e = 0; e < EACH; e++) {
    const int j = lane + e * LANES;
    if (j < p) slopes[e] = {coef[2 * j + 2], coef[2 * j + 3]}, centres[e] = shift[j];
  }

  TX xs[EACH] = {};
  TY ys;
  TW ws = {};
  RowsOfX<> ahead;
  const i64 step = (i64)gridDim.x * TEAMS;
  auto fetch = [&](i64 first) {
    const i64 row = min(first + team, n - 1);
#pragma unroll
    for (int e = 0; e < EACH; e++)
      if (lane + e * LANES < p) xs[e] = X[ahead.offset(row, x_down) + (lane + e * LANES) * x_across];
    ys = y[row * y_down];
    if (WEIGHTED) ws = w[row * w_down];
    ahead.look_up(rows, row + step, n);
  };

  Pair sums[EACH + 2] = {};  // the columns of X, then the ones, then r
  i64 first = (i64)blockIdx.x * TEAMS;
  ahead.look_up(rows, first + team, n);
  fetch(first);
  for (int chain = 0; first < n; chain = (chain + 1) % CHAIN) {
    const bool live = first + team < n;
    const Pair response = two_sum(widened(ys), -y_centre), weight = {widened(ws), 0};
    Pair z[EACH], fit = {};
#pragma unroll
    for (int e = 0; e < EACH; e++) z[e] = two_sum(widened(xs[e]), -centres[e]);
    first += step;
    fetch(first);

#pragma unroll
    for (int e = 0; e < EACH; e++) fit = fit + z[e] * slopes[e];
    fit = across_team(fit, chain % 2) + intercept;
    const Pair r = normalised(response + Pair{-fit.hi, -fit.lo}), wr = WEIGHTED ? r * weight : r;
    if (live) {
#pragma unroll
      for (int e = 0; e < EACH; e++) sums[e] = sums[e] + z[e] * wr;
      sums[EACH] = sums[EACH] + wr;
      sums[EACH + 1] = sums[EACH + 1] + Pair{wr.hi * r.hi, 0};
    }
    if (chain == CHAIN - 1)
#pragma unroll
      for (int e = 0; e < EACH + 2; e++) sums[e] = normalised(sums[e]);
  }

  const i64 entries = (i64)k * (p + 2), writer = ((i64)blockIdx.x * THREADS + threadIdx.x) / (32 * WARPS);
  double* part = parts + 2 * writer * entries + target * (p + 2);
#pragma unroll
  for (int e = 0; e < EACH + 2; e++) {
    const Pair total = across_lanes(sums[e], IN_WARP, 32);
    const int j = lane + e * LANES, entry = e < EACH ? 1 + j : e == EACH ? 0 : 1 + p;
    if (threadIdx.x % 32 < IN_WARP && (e < EACH ? j < p : lane == 0))
      part[entry] = total.hi, part[entries + entry] = total.lo;
  }
}
