// Reading X column by column. A thread keeps to one column. A block takes `width` of them, a power of two,
// and some of the rows; it writes one tally for each to `parts`, which has shape (any, p).

constexpr int DEPTH = 8;  // the values that a thread loads before it uses any

struct Column {
  int width, bands, j, part;

  __device__ __forceinline__ Column(int p, int width)
      : width(width), bands((p + width - 1) / width), j(blockIdx.x % bands * width + threadIdx.x % width),
        part(blockIdx.x / bands) {}

  // Call visit(value, weight, live) for the thread's rows. One that is not live is the last row once more.
  template <class F> __device__ __forceinline__ void each_value(BLOCK_PARAMETERS, F visit) const {
    if (j >= p) return;
    const i64 height = THREADS / width, apart = gridDim.x / bands * height;
    X += j * x_across;
#pragma unroll 1
    for (i64 first = part * height + threadIdx.x / width; first < n; first += DEPTH * apart) {
      TX values[DEPTH];
      TW weights[DEPTH];
#pragma unroll
      for (int d = 0; d < DEPTH; d++) {
        const i64 number = min(first + d * apart, n - 1);
        RowsOfX<> place;
        place.look_up(rows, number, n);
        values[d] = X[place.offset(number, x_down)];
        if (WEIGHTED) weights[d] = w[number * w_down];
      }
#pragma unroll
      for (int d = 0; d < DEPTH; d++)
        visit(widened(values[d]), WEIGHTED ? widened(weights[d]) : 1.0, first + d * apart < n);
    }
  }

  template <class T> __device__ __forceinline__ void write(T tally, int p, double* parts) const {
    tally = across_threads(tally, width, THREADS);
    if (threadIdx.x < width && j < p) ((T*)parts)[(i64)part * p + j] = tally;
  }
};

// The least and the greatest of some values; NaN if one is.
struct Range { double least = infinity(), most = -infinity(); };

__device__ __forceinline__ Range operator+(Range a, Range b) {
  return {b.least < a.least || b.least != b.least ? b.least : a.least,
          b.most > a.most || b.most != b.most ? b.most : a.most};
}
