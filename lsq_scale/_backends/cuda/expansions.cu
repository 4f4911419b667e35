// Sums of PARTS doubles, in which each part is about an ulp of the one before; and the records that hold them.

struct Expansion {
  double part[PARTS];

  // Add a term of the size of a part. What each sum loses goes on to the next, and only the last is rounded.
  __device__ __forceinline__ void add(double term, int level) {
#pragma unroll
    for (int i = 0; i < PARTS - 1; i++) {
      if (i < level) continue;
      const Pair sum = two_sum(part[i], term);
      part[i] = sum.hi, term = sum.lo;
    }
    part[PARTS - 1] += term;
  }

  __device__ __forceinline__ void add_product(const Expansion& a, const Expansion& b) {
#pragma unroll
    for (int i = 0; i < PARTS; i++) {
#pragma unroll
      for (int j = 0; i + j < PARTS; j++) {
        const double top = a.part[i] * b.part[j];
        add(top, i + j);
        if (i + j + 1 < PARTS) add(fma(a.part[i], b.part[j], -top), i + j + 1);
      }
    }
  }

  // Restore the sizes of the parts, which additions and cancellation upset. The value stays exactly the same.
  __device__ __forceinline__ void normalise() {
#pragma unroll
    for (int pass = 1; pass < PARTS; pass++) {
#pragma unroll
      for (int i = PARTS - 1; i > 0; i--) {
        const Pair sum = two_sum(part[i - 1], part[i]);
        part[i - 1] = sum.hi, part[i] = sum.lo;
      }
    }
  }
};

// The places in a record, as in `grams.records.Layout`, of one entry: that of the columns i and i + band mod m.
struct Entry {
  int i, j;
  bool diagonal;
  int origin, origin_low, reach, sum, part_step, width;

  __device__ __forceinline__ Entry(int number, int m, int column_step) {
    const int band = number / m;
    i = number % m, j = (i + band) % m, diagonal = band == 0;
    origin = 1 + i, origin_low = origin + column_step, reach = origin_low + column_step;
    sum = 1 + (4 + band) * column_step + i;
    part_step = (m / 2 + 1) * column_step;
    width = 8 + 4 * column_step + PARTS * part_step;  // as in Layout.width
  }
};
