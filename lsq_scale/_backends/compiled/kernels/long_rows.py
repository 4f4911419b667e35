"""Products with long rows of float64 values, read where they lie. A tile of them would leave the cache."""

from .pointers import Doubles, compiled
from .vectors import BAND, LANES, add_products, broadcast, fma, load, load_each, store, total, zeros


@compiled
def residual_sums(
    X: Doubles,
    n: int,
    p: int,
    down: int,
    shift: Doubles,
    b: Doubles,
    w: Doubles,
    r: Doubles,
    products: Doubles,
) -> None:
    """Subtract (X - shift)·b from r, and add (X - shift)ᵀWr to ``products``. n is a multiple of `BAND`."""
    whole = p & -LANES
    for first in range(0, n, BAND):
        rows = X + first * down
        sums = zeros(BAND)
        for j in range(0, whole, LANES):
            x = load_each(rows + j, down, BAND)
            centre = load(shift, j)
            centred = (x[0] - centre, x[1] - centre, x[2] - centre, x[3] - centre)
            sums = add_products(sums, (load(b, j),), centred)
        for i in range(BAND):
            fitted = total(sums[i])
            for j in range(whole, p):
                fitted += (rows[i * down + j] - shift[j]) * b[j]
            r[first + i] -= fitted
            for j in range(whole, p):
                products[j] += (rows[i * down + j] - shift[j]) * (w[first + i] * r[first + i])
        u0 = broadcast(w[first] * r[first])
        u1 = broadcast(w[first + 1] * r[first + 1])
        u2 = broadcast(w[first + 2] * r[first + 2])
        u3 = broadcast(w[first + 3] * r[first + 3])
        for j in range(0, whole, LANES):
            x = load_each(rows + j, down, BAND)
            centre = load(shift, j)
            band = fma(x[0] - centre, u0, (x[1] - centre) * u1) + fma(x[2] - centre, u2, (x[3] - centre) * u3)
            store(products, j, load(products, j) + band)
