// One step of descent, from the products that residual_products.cu has left in `count` rows of `parts`.
// descent.py in the folder above has the algebra. blockIdx.x is the target.
// `push`, `v`, `d` and `sum_of_d` have shape (targets, p). `coef` gets the next batch's coefficients, d inverse.
// The threads lie `width` across the columns, and the others down the parts.

extern "C" __global__ void __launch_bounds__(THREADS)
svrg_step(const double* __restrict__ parts, int count, int p, int width, const double* __restrict__ inverse,
          const double* __restrict__ keep, const double* __restrict__ push, double rate, int guarded, double tiny,
          double* __restrict__ v, double* __restrict__ d, double* __restrict__ sum_of_d, double* __restrict__ coef,
          int counted) {
  const i64 target = blockIdx.x, entries = (i64)gridDim.x * (p + 2), own = target * p;
  const bool leading = threadIdx.x < width;
  Several<double, 2> products = {};  // d'v and v'v
  for (int left = 0; left < p; left += width) {
    const int j = left + threadIdx.x % width;
    double sum = 0;
    if (j < p)
#pragma unroll 8
      for (int part = threadIdx.x / width; part < count; part += THREADS / width)
        sum += parts[part * entries + target * (p + 2) + 1 + j];
    sum = across_threads(sum, width, THREADS);
    if (!leading || j >= p) continue;
    sum *= inverse[j];
    v[own + j] = sum;
    products = products + Several<double, 2>{{d[own + j] * sum, sum * sum}};
  }
  if (guarded) {
    products = across_threads(products, 1, width);
    const double along = products.at[0];
    rate = along / (fmax(products.at[1], fabs(along) / rate) + tiny);
  }
  if (!leading) return;
  for (int j = threadIdx.x; j < p; j += width) {
    const double moved = fma(-rate, v[own + j], fma(keep[j], d[own + j], push[own + j]));
    d[own + j] = moved;
    coef[target * (1 + p) + 1 + j] = moved * inverse[j];
    if (counted) sum_of_d[own + j] += moved;
  }
}
