"""Matrix products in double-double arithmetic, on the host.

Both factors are cut into slices so short that BLAS multiplies them without rounding (Ozaki's scheme). Three
slices hold 53 bits or more, and the products of what they leave are too small for their rounding to matter.
"""

import numpy as np

from .._types import Floats
from .double import Double, exponent_of, two_sum

_SLICES = 3
_FEW_PRODUCTS = 2**11  # up to which one product of all the entries is quicker than the many small steps


def exact_matmul(a: Double | Floats, b: Double | Floats) -> Double:
    """Return a @ b, with row i good to about 1e-30 of the largest |a[i, k]|·‖b[k]‖."""
    a = Double.of(a)
    b = Double.of(b)
    # The columns of a may be in any units, which the rows of b undo.
    size = np.abs(b.hi).max(axis=1, initial=0.0)
    inner = exponent_of(size)
    a = Double(a.hi * (size > 0), a.lo * (size > 0)).ldexp(inner)
    b = b.ldexp(-inner[:, None])
    rows = exponent_of(np.abs(a.hi).max(axis=1, initial=0.0))[:, None]
    columns = exponent_of(np.abs(b.hi).max(axis=0, initial=0.0))
    return _of_unit_size(a.ldexp(-rows), b.ldexp(-columns)).ldexp(rows + columns)


def _of_unit_size(a: Double, b: Double) -> Double:
    """Multiply matrices whose entries are below 1."""
    if 0 < a.hi.size * b.hi.shape[1] <= _FEW_PRODUCTS:
        return (a.T[:, :, None] * b[:, None, :]).sum()
    bits = (53 - len(b.hi).bit_length()) // 2
    a_slices, a_rests = _sliced(a, bits)
    b_slices, b_rests = _sliced(b, bits)
    total = Double.of(a_rests[_SLICES] @ b_rests[0])
    for i, a_slice in enumerate(a_slices):
        total += a_slice @ b_rests[_SLICES - i]
        for b_slice in b_slices[: _SLICES - i]:
            total += a_slice @ b_slice
    return total


def _sliced(values: Double, bits: int) -> tuple[list[Floats], list[Floats]]:
    """Cut values below 1 into slices of so many bits. Return those, and the rest after 0, 1, … of them."""
    slices = []
    rests = [values.hi]
    for i in range(1, 1 + _SLICES):
        # Floats near this are 2**(-i·bits) apart, so adding it rounds to a multiple of that.
        grid = 1.5 * 2.0 ** (52 - i * bits)
        slices.append((values.hi + grid) - grid)
        values = two_sum(values.hi - slices[-1], values.lo)
        rests.append(values.hi)
    return slices, rests


def matmul(a: Double | Floats, b: Double | Floats) -> Double | Floats:
    """Return a @ b, in double-double arithmetic if either factor is in that."""
    if isinstance(a, Double) or isinstance(b, Double):
        return exact_matmul(a, b)
    return a @ b
