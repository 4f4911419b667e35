// Tall-skinny QR of Z = sqrt(w) [1, X - shift, y - shift] diag(scale), or of X alone where PLAIN is set.
//
// A team of m threads, one for each column, folds tiles of ROWS rows into its own m x m factor R. A thread
// holds its column of the tile in registers, and alone touches its column of R, which starts as zeros.
// Step j reflects the vector (alpha, x) = (R[j][j], column j of the tile) onto (nu, 0). For another
// column (r, a), and with the sign of the top row changed so that nu is positive, that is
//     r' = r + (x.a - (nu - alpha) r) / nu,     a' = a - x (r + r') / (alpha + nu).
// In this form a small tile adds a small term to R, and costs it one rounding.
//
// Squares are not guarded. Instead `tops` gets each team's greatest magnitude in each column, and the
// caller repeats the launch with a scale if one lies outside 1e-100 to 1e100.

constexpr int MIRROR = ROWS + 4;             // x, then nu - alpha, 1 / nu and 1 / (alpha + nu)
constexpr int ROOM = 2 * MIRROR + ROWS + 2;  // a team's two mirrors and sqrt(w); teams start in different banks
constexpr double NEGLIGIBLE = 1e-280;        // a sum of squares that may have lost digits to underflow

template <class F> __device__ __forceinline__ double dot(const double (&a)[ROWS], F other) {
  double sums[4] = {};
#pragma unroll
  for (int i = 0; i < ROWS; i++) sums[i % 4] = fma(a[i], other(i), sums[i % 4]);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

template <class T>
__device__ __forceinline__ void load(double (&a)[ROWS], const T* column, i64 down, int height, double centre) {
#pragma unroll
  for (int i = 0; i < ROWS; i++, column += down) a[i] = i < height ? widened(*column) - centre : 0.0;
}

__device__ __forceinline__ void load_x(double (&a)[ROWS], const TX* column, i64 x_down, const int* rows, i64 first,
                                       int height, double centre) {
  if (!SELECTED) return load(a, column + first * x_down, x_down, height, centre);
  RowsOfX<ROWS> tile;
  tile.look_up(rows + first, 0, height);
  TX values[ROWS];
#pragma unroll
  for (int i = 0; i < ROWS; i++) values[i] = column[tile.offset(first, x_down, i)];
#pragma unroll
  for (int i = 0; i < ROWS; i++) a[i] = i < height ? widened(values[i]) - centre : 0.0;
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
householder(BLOCK_PARAMETERS, const double* __restrict__ scale, int teams, int tiles,
            double* __restrict__ factors, double* __restrict__ tops) {
  const int m = PLAIN ? p : 1 + p + k, local = threadIdx.x / m;
  // The first columns are done first. They go to the last threads, so that a part-filled warp rests most.
  const int c = m - 1 - threadIdx.x % m, team = blockIdx.x * (blockDim.x / m) + local;
  const bool working = local < blockDim.x / m && team < teams;
  double* const room = shared + local * ROOM;
  double* const roots = room + 2 * MIRROR;
  double* const R = factors + (i64)team * m * m + c;

  double a[ROWS], top = 0;
  for (int tile = 0; tile < tiles; tile++) {
    const i64 first = ((i64)team * tiles + tile) * ROWS;
    const int height = working ? (int)max(min(n - first, (i64)ROWS), (i64)0) : 0;
    if (WEIGHTED && height)
      for (int i = c; i < ROWS; i += m) roots[i] = i < height ? sqrt(widened(w[(first + i) * w_down])) : 0.0;
    __syncthreads();  // also: the last step's mirror has been read

    if (height) {
      if (PLAIN) {
        load_x(a, X + c * x_across, x_down, rows, first, height, 0.0);
      } else if (c > p) {
        load(a, y + first * y_down + (c - 1 - p) * y_across, y_down, height, shift[c - 1]);
      } else if (c > 0) {
        load_x(a, X + (c - 1) * x_across, x_down, rows, first, height, shift[c - 1]);
      } else {
#pragma unroll
        for (int i = 0; i < ROWS; i++) a[i] = i < height ? 1.0 : 0.0;
      }
      if (!PLAIN) {
        const double factor = scale[c];
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
          if (WEIGHTED) a[i] *= roots[i];
          top = fmax(top, fabs(a[i]));
          a[i] *= factor;
        }
      }
    }

    double next = height ? R[0] : 0.0;
    for (int j = 0; j < m; j++) {
      double* const x = room + j % 2 * MIRROR;
      const double r = next;
      if (height && c > j) next = R[(j + 1) * m];  // asked for a step ahead
      if (height && c == j) {
#pragma unroll
        for (int i = 0; i < ROWS; i++) x[i] = a[i];
        const double squares = dot(a, [&](int i) { return a[i]; });
        x[ROWS] = x[ROWS + 1] = x[ROWS + 2] = 0;  // these change nothing
        if (!(squares < NEGLIGIBLE)) {
          const double nu = sqrt(fma(r, r, squares)), inverse = 1 / (r + nu), gain = squares * inverse;
          x[ROWS] = gain, x[ROWS + 1] = 1 / nu, x[ROWS + 2] = inverse;
          R[j * m] = r + gain;
        }
      }
      __syncthreads();
      if (height && c > j) {
        const double updated = fma(fma(-x[ROWS], r, dot(a, [&](int i) { return x[i]; })), x[ROWS + 1], r);
        const double along = -(r + updated) * x[ROWS + 2];
        R[j * m] = updated;
#pragma unroll
        for (int i = 0; i < ROWS; i++) a[i] = fma(along, x[i], a[i]);
      }
    }
  }
  if (!PLAIN && working) tops[(i64)team * m + c] = top;
}
