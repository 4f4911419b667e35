// Sums over the rows of each code, in double-double and a fixed order, of m columns of w [1, X - shift, y - shift]
// from column `left` on. `order` lists the rows by code. The table is `high` + `low`, of shape (codes, m); `low`
// may be null.
//
// A thread takes one column of a chunk of `length` listed rows, so all have the same work however the rows are
// spread over the codes. A code begins in just one chunk, which may therefore write it to the table. But a chunk's
// first code may have begun earlier, so its sum is carried: it goes to row `chunk` of the carries.
//   CARRIED   whether the rows are such carries, with X + y as their values. They are in order, and are added to
//             the table. A launch with one chunk takes null for its own carries.

constexpr int DEPTH = 4;  // the rows that a thread loads before it uses any

extern "C" __global__ void __launch_bounds__(THREADS, 3)
sums_by_code(BLOCK_PARAMETERS, const int* __restrict__ codes, const i64* __restrict__ order, i64 length, int left, int m,
             double* __restrict__ high, double* __restrict__ low, int* __restrict__ carried_codes,
             double* __restrict__ carried_high, double* __restrict__ carried_low) {
  const i64 thread = (i64)blockIdx.x * THREADS + threadIdx.x, chunk = thread / m;
  const i64 start = chunk * length, end = min(start + length, n);
  if (start >= n) return;
  const int column = thread % m, j = CARRIED ? column : left + column - 1;
  const bool of_x = CARRIED || (j >= 0 && j < p), of_y = CARRIED || j >= p;
  const double centre = CARRIED || j < 0 ? 0.0 : shift[j];
  X += j * x_across;
  y += (CARRIED ? j : j - p) * y_across;

  int numbers[DEPTH];
  auto look_up = [&](i64 first) {
#pragma unroll
    for (int d = 0; d < DEPTH; d++) numbers[d] = CARRIED ? min(first + d, end - 1) : order[min(first + d, end - 1)];
  };
  look_up(start);

  int code = codes[numbers[0]];
  bool carrying = carried_codes != nullptr;
  Pair sum = {};
  auto write = [&] {
    const i64 at = (carrying ? chunk : (i64)code) * m + column;
    if (CARRIED && !carrying) sum = sum + Pair{high[at], low ? low[at] : 0.0};
    sum = normalised(sum);
    if (carrying) {
      carried_high[at] = sum.hi, carried_low[at] = sum.lo;
      if (column == 0) carried_codes[chunk] = code;
    } else {
      high[at] = sum.hi;
      if (low) low[at] = sum.lo;
    }
  };

#pragma unroll 1
  for (i64 first = start; first < end; first += DEPTH) {
    int loaded[DEPTH];
    TX xs[DEPTH] = {};
    TY ys[DEPTH] = {};
    TW ws[DEPTH];
#pragma unroll
    for (int d = 0; d < DEPTH; d++) {
      RowsOfX<> place;
      place.look_up(rows, numbers[d], n);
      loaded[d] = codes[numbers[d]];
      if (of_x) xs[d] = X[place.offset(numbers[d], x_down)];
      if (of_y) ys[d] = y[numbers[d] * y_down];
      if (WEIGHTED) ws[d] = w[numbers[d] * w_down];
    }
    look_up(first + DEPTH);
    Pair terms[DEPTH];
#pragma unroll
    for (int d = 0; d < DEPTH; d++) {
      const double value = j < 0 ? 1.0 : (of_x ? widened(xs[d]) : widened(ys[d])) - centre;
      terms[d] = {WEIGHTED ? value * widened(ws[d]) : value, CARRIED ? widened(ys[d]) : 0.0};
      if (first + d >= end) terms[d] = {};
    }
#pragma unroll
    for (int d = 0; d < DEPTH; d++) {
      if (loaded[d] != code) {
        write();
        code = loaded[d];
        carrying = false;
        sum = {};
      }
      sum = sum + terms[d];
    }
    sum = normalised(sum);
  }
  write();
}
