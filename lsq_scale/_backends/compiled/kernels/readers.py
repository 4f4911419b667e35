"""The kernels that see the user's type and layout. The others call them, and see only float64.

The strides ``down`` and ``across`` count bytes. In place of a row past the last, that one is read.
"""

from .pointers import LINE, Codes, Doubles, Values, address_of, compiled, prefetch
from .vectors import (
    BAND,
    LANES,
    add_products,
    add_totals,
    broadcast,
    broadcast_each,
    fma,
    gather,
    gather_two,
    item_bytes,
    load,
    load_each,
    load_shifted,
    row_offsets,
    store,
    zeros,
)

_AHEAD = 16  # rows
_AHEAD_BYTES = 2048


@compiled
def read_dense(
    values: Values,
    rows: Codes,
    selected: bool,
    down: int,
    across: int,
    columns: int,
    last: int,
    first: int,
    count: int,
    padded: int,
    shift: Doubles,
    scale: Doubles,
    tile: Doubles,
    stride: int,
) -> None:
    """Write (values - shift)·scale by columns, for ``count`` rows from the first, and up to ``padded``."""
    size = item_bytes(values)
    done = 0
    if down == size and not selected:
        done = count - count % LANES
        for j in range(columns):
            column = values + (first * down + j * across)
            centre = broadcast(shift[j])
            for i in range(0, done, LANES):
                prefetch(address_of(column) + i * size + _AHEAD_BYTES)
                store(tile, j * stride + i, (load(column, i * size) - centre) * load(scale, i))
    paired = columns - columns % 2 if across == size else 0
    scattered = paired and (selected or down > 2 * columns * size)
    for i in range(done, padded, LANES):
        if scattered:  # the processor cannot foresee these rows
            for offset in row_offsets(rows, selected, first + i + _AHEAD, last, down, LANES):
                for line in range(0, columns * size + LINE - size, LINE):
                    prefetch(address_of(values) + offset + line)
        offsets = row_offsets(rows, selected, first + i, last, down, LANES)
        if paired and not scattered:  # or the memory would rest while a tile is filled
            for line in range(0, LANES * down, LINE):
                prefetch(address_of(values) + offsets[0] + 2 * _AHEAD_BYTES + line)
        factor = load(scale, i)
        for j in range(0, paired, 2):
            left, right = gather_two(values + j * size, offsets)
            store(tile, j * stride + i, (left - broadcast(shift[j])) * factor)
            store(tile, (j + 1) * stride + i, (right - broadcast(shift[j + 1])) * factor)
        for j in range(paired, columns):
            store(tile, j * stride + i, (gather(values + j * across, offsets) - broadcast(shift[j])) * factor)


@compiled
def add_combination(
    values: Values,
    rows: Codes,
    selected: bool,
    down: int,
    across: int,
    columns: int,
    last: int,
    first: int,
    count: int,
    padded: int,
    shift: Doubles,
    coef: Doubles,
    out: Doubles,
) -> None:
    """Add (values - shift)·coef to ``out``. A tile would cost more than these few operations."""
    size = item_bytes(values)
    top = left = 0  # the rows and the columns that are done
    if down == size and not selected:
        top = count - count % LANES
        whole = columns - columns % BAND
        for j in range(0, whole, BAND):  # several streams at once get more of the memory's bandwidth
            centres = broadcast_each(shift + j, 1, BAND)
            factors = broadcast_each(coef + j, 1, BAND)
            for i in range(0, top, LANES):
                band = load_each(values + ((first + i) * down + j * across), across, BAND)
                total = fma(band[0] - centres[0], factors[0], load(out, i))
                total = fma(band[1] - centres[1], factors[1], total)
                total = fma(band[2] - centres[2], factors[2], total)
                store(out, i, fma(band[3] - centres[3], factors[3], total))
        for j in range(whole, columns):
            column = values + (first * down + j * across)
            centre = broadcast(shift[j])
            factor = broadcast(coef[j])
            for i in range(0, top, LANES):
                store(out, i, fma(load(column, i * size) - centre, factor, load(out, i)))
    elif across == size and columns >= LANES:
        left = columns - columns % LANES
        for i in range(0, padded, BAND):
            offsets = row_offsets(rows, selected, first + i, last, down, BAND)
            later = address_of(values) + offsets[0] + _AHEAD_BYTES
            sums = zeros(BAND)
            for j in range(0, left, LANES):
                for line in range(0, BAND * LANES * size, LINE):
                    prefetch(later + BAND * j * size + line)
                centred = load_shifted(values + j * size, offsets, load(shift, j))
                sums = add_products(sums, (load(coef, j),), centred)
            add_totals(out + i, 0, sums)
    for i in range(top, padded if left < columns else 0, LANES):
        places = row_offsets(rows, selected, first + i, last, down, LANES)
        total = load(out, i)
        for j in range(left, columns):
            total = fma(gather(values + j * across, places) - broadcast(shift[j]), broadcast(coef[j]), total)
        store(out, i, total)
