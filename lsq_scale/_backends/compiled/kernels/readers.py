"""The one kernel that sees the user's type and layout. The others call it, and see only float64 tiles."""

from .pointers import LINE, Codes, Doubles, Values, address_of, compiled, prefetch
from .vectors import LANES, broadcast, gather, gather_two, item_bytes, load, row_offsets, store

_AHEAD = 16  # rows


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
    """Write (values - shift)·scale by columns, for ``count`` rows from the first, and on to ``padded``.

    The strides ``down`` and ``across`` count bytes. In place of a row past the last, that one is read.
    """
    size = item_bytes(values)
    done = 0
    if down == size and not selected:
        done = count - count % LANES
        for j in range(columns):
            column = values + (first * down + j * across)
            centre = broadcast(shift[j])
            for i in range(0, done, LANES):
                store(tile, j * stride + i, (load(column, i * size) - centre) * load(scale, i))
    paired = columns - columns % 2 if across == size else 0
    scattered = paired and (selected or down > 2 * columns * size)
    for i in range(done, padded, LANES):
        if scattered:  # the processor cannot foresee these rows
            for offset in row_offsets(rows, selected, first + i + _AHEAD, last, down):
                for line in range(0, columns * size + LINE - size, LINE):
                    prefetch(address_of(values) + offset + line)
        offsets = row_offsets(rows, selected, first + i, last, down)
        factor = load(scale, i)
        for j in range(0, paired, 2):
            left, right = gather_two(values + j * size, offsets)
            store(tile, j * stride + i, (left - broadcast(shift[j])) * factor)
            store(tile, (j + 1) * stride + i, (right - broadcast(shift[j + 1])) * factor)
        for j in range(paired, columns):
            store(tile, j * stride + i, (gather(values + j * across, offsets) - broadcast(shift[j])) * factor)
