"""Work on rows that are sorted into groups. `_backends.links` has the algebra."""

from typing import NamedTuple

from .pointers import POINTER, Codes, Doubles, Integers, address_of, codes_at, compiled, inlined, prefetch
from .vectors import LANES, Vector, broadcast, fma, load, store

_AHEAD = 16  # rows
_SCATTER = 0x9E3779B97F4A7C15 - 2**64  # Fibonacci hashing


class Groups(NamedTuple):
    """The groups from ``first`` to below ``end``."""

    starts: Integers
    first: int
    end: int
    codes: Codes
    rows: int
    keys: int
    weighted: bool
    w: Doubles


@compiled
def place_rows(
    groups: Codes,
    top: int,
    bottom: int,
    first: int,
    end: int,
    others: Integers,
    bounds: Integers,
    keys: int,
    weighted: bool,
    given_w: Doubles,
    places: Integers,
    moves: Integers,
    codes: Codes,
    w: Doubles,
) -> None:
    """Copy each of some rows to its group's next place, if that is from ``first`` to below ``end``.

    ``others`` points to each key's codes. ``moves`` has room for two numbers a row, and for those ahead.
    """
    count = 0
    for i in range(top, bottom):
        moves[2 * count] = i
        count += (first <= groups[i]) & (groups[i] < end)
    for move in range(count):
        prefetch(address_of(places + groups[moves[2 * min(move + _AHEAD, count - 1)]]))
        group = groups[moves[2 * move]]
        moves[2 * move + 1] = places[group]
        places[group] += 1
    for key in range(keys):
        given = codes_at(others, POINTER * key)
        offset = bounds[key]
        for move in range(count):
            prefetch(address_of(codes + moves[2 * (move + _AHEAD) + 1] * keys))
            codes[moves[2 * move + 1] * keys + key] = given[moves[2 * move]] + offset
    for move in range(count if weighted else 0):
        prefetch(address_of(w + moves[2 * (move + _AHEAD) + 1]))
        w[moves[2 * move + 1]] = given_w[moves[2 * move]]


@inlined
def _sum_of_levels(codes: Codes, keys: int, x: Doubles, stride: int) -> Vector:
    total: Vector = load(x, codes[0] * stride)
    for key in range(1, keys):
        total += load(x, codes[key] * stride)
    return total


@inlined
def _products(
    groups: Groups,
    keys: int,
    weighted: bool,
    table: Doubles,
    means: Doubles,
    stride: int,
    columns: int,
    spare: Doubles,
) -> None:
    for group in range(groups.first, groups.end):
        top = groups.starts[group]
        bottom = groups.starts[group + 1]
        weight = 0.0 if weighted else float(bottom - top)
        total = broadcast(0.0)
        for i in range(top, bottom):
            row = _sum_of_levels(groups.codes + i * keys, keys, table, 2 * LANES)
            if weighted:
                weight += groups.w[i]
                row *= broadcast(groups.w[i])
            total += row
        effect = total * broadcast(-1 / weight)
        if columns > 0 and bottom > top:
            store(spare, 0, effect)
            for lane in range(columns):
                spare[lane] += means[group * stride + lane]
                means[group * stride + lane] = spare[lane]
            effect = load(spare, 0)
        for i in range(top, bottom):
            codes = groups.codes + i * keys
            row = _sum_of_levels(codes, keys, table, 2 * LANES) + effect
            if weighted:
                row *= broadcast(groups.w[i])
            prefetch(address_of(table + codes[keys * min(_AHEAD, groups.rows - 1 - i)] * 2 * LANES))
            for key in range(keys):
                at = codes[key] * 2 * LANES + LANES
                store(table, at, load(table, at) + row)


@compiled
def schur_products(
    groups: Groups, table: Doubles, means: Doubles, stride: int, columns: int, spare: Doubles
) -> None:
    """Do as `Links.products` says, for one vector of columns, of which so many have ``means``.

    A row of the table has a level's x and then its sum, so that one fetch serves both. Loops of a known
    length run three times as fast, so the usual cases are spelt out.
    """
    if groups.keys == 1:
        _products(groups, 1, groups.weighted, table, means, stride, columns, spare)
    elif groups.keys == 2:
        _products(groups, 2, groups.weighted, table, means, stride, columns, spare)
    else:
        _products(groups, groups.keys, groups.weighted, table, means, stride, columns, spare)


@inlined
def _cells(groups: Groups, group: int, key: int, weights: Doubles, listed: Codes) -> int:
    """Add up a group's weights by the levels of a key, and list those. Count them, or give 0 for one."""
    top = groups.starts[group]
    bottom = groups.starts[group + 1]
    codes = groups.codes + key
    row = top
    while row < bottom and codes[row * groups.keys] == codes[top * groups.keys]:
        row += 1
    count = 0
    for i in range(top, bottom if row < bottom else top):
        level = codes[i * groups.keys]
        listed[count] = level
        count += weights[level] == 0
        weights[level] += groups.w[i] if groups.weighted else 1.0
    return count


@inlined
def _weight_of(groups: Groups, group: int) -> float:
    if not groups.weighted:
        return float(groups.starts[group + 1] - groups.starts[group])
    weight = 0.0
    for i in range(groups.starts[group], groups.starts[group + 1]):
        weight += groups.w[i]
    return weight


@compiled
def survey(groups: Groups, weights: Doubles, listed: Codes, diagonal: Doubles, pairs: Doubles) -> None:
    """Add to the fields of a `Survey`. ``weights`` starts and ends as zeros."""
    for group in range(groups.first, groups.end):
        weight = _weight_of(groups, group)
        inverse = 1 / weight
        for key in range(groups.keys):
            count = _cells(groups, group, key, weights, listed)
            pairs[key] += count * count
            for cell in range(count):
                level = listed[cell]
                diagonal[level] += weights[level] * (max(weight - weights[level], 0.0) * inverse)
                weights[level] = 0.0


class Entries(NamedTuple):
    """A hash table with 2ᵏ slots of two words: 1 + row·size + column, and the value."""

    names: Integers
    values: Doubles
    """The same memory."""
    slots: int
    size: int
    spacing: int
    """From the first slot of a row to that of the next. Neighbours in a row stay neighbours."""


@inlined
def _add_entry(table: Entries, a: int, b: int, value: float) -> int:
    """Add to the entry for two levels. Return 1 if it is new."""
    row = min(a, b)
    column = max(a, b)
    name = 1 + row * table.size + column
    slot = (row * table.spacing + column) & (table.slots - 1)
    while table.names[2 * slot] != name:
        if table.names[2 * slot] == 0:
            table.names[2 * slot] = name
            table.values[2 * slot + 1] = value
            return 1
        slot = (slot + ((row * _SCATTER) >> 32 | 1)) & (table.slots - 1)
    table.values[2 * slot + 1] += value
    return 0


@compiled
def upper_triangle(
    groups: Groups,
    first: int,
    end: int,
    weights: Doubles,
    listed: Codes,
    varying: Codes,
    table: Entries,
    entries: Integers,
) -> None:
    """Sum the entries of S among some keys in a table. Give up when ``entries`` passes half its slots.

    A key that has one level in a group adds nothing there, since the group's own effect takes it up.
    """
    found = 0
    for group in range(groups.first, groups.end):
        count = 0
        keys = 0
        for key in range(first, end):
            cells = _cells(groups, group, key, weights, listed + count)
            count += cells
            varying[keys] = key
            keys += cells > 0
        inverse = 1 / _weight_of(groups, group) if count else 0.0
        for cell in range(count):
            a = listed[cell]
            share = -weights[a] * inverse
            weights[a] = 0.0
            for other in range(cell + 1, count):
                b = listed[other]
                found += _add_entry(table, a, b, share * weights[b])
                if 2 * found > table.slots:
                    entries[0] = found
                    return
        for i in range(groups.starts[group], groups.starts[group + 1] if keys > 1 else 0):
            codes = groups.codes + i * groups.keys
            w = groups.w[i] if groups.weighted else 1.0
            for left in range(keys):
                for right in range(left):
                    found += _add_entry(table, codes[varying[left]], codes[varying[right]], w)
                    if 2 * found > table.slots:
                        entries[0] = found
                        return
    entries[0] = found


@compiled
def sparse_products(
    starts: Integers,
    first: int,
    end: int,
    columns: Codes,
    values: Doubles,
    x: Doubles,
    width: int,
    out: Doubles,
) -> None:
    """Write some rows of the product of a CSR matrix with x."""
    for row in range(first, end):
        top = starts[row]
        bottom = starts[row + 1]
        for j in range(0, width, LANES):
            even = odd = broadcast(0.0)
            for at in range(top, bottom - 1, 2):
                even = fma(broadcast(values[at]), load(x, columns[at] * width + j), even)
                odd = fma(broadcast(values[at + 1]), load(x, columns[at + 1] * width + j), odd)
            if (bottom - top) & 1:
                even = fma(broadcast(values[bottom - 1]), load(x, columns[bottom - 1] * width + j), even)
            store(out, row * width + j, even + odd)


@inlined
def _root(parents: Codes, level: int) -> int:
    while parents[level] != level:
        parents[level] = parents[parents[level]]
        level = parents[level]
    return level


@compiled
def components(groups: Groups, key: int, other: int, parts: int, size: int, parents: Codes) -> None:
    """Do as `Links.components` says, by union and find. Each level starts as its own parent."""
    keys = groups.keys
    for group in range(groups.first, groups.end):
        top = groups.starts[group]
        for i in range(top, groups.starts[group + 1]):
            a = groups.codes[i * keys + key]
            b = groups.codes[top * keys + key] if other < 0 else groups.codes[i * keys + other]
            if parents[a] != parents[b]:
                a = _root(parents, a)
                b = _root(parents, b)
                parents[max(a, b)] = min(a, b)
                parts -= a != b
        if parts == 1:
            break
    for level in range(size):
        parents[level] = _root(parents, level)
