"""Work on rows that are sorted into groups. `_backends.links` has the algebra."""

from typing import NamedTuple

from .pointers import Codes, Doubles, Integers, address_of, compiled, inlined, prefetch
from .vectors import LANES, Vector, broadcast, fma, load, store

_AHEAD = 16  # rows
_SCATTER = 0x9E3779B97F4A7C15 - 2**64  # Fibonacci hashing


class Groups(NamedTuple):
    """The groups from ``first`` to below ``end``."""

    starts: Integers
    first: int
    end: int
    codes: Codes
    keys: int
    weighted: bool
    w: Doubles


@compiled
def place_rows(
    groups: Codes,
    n: int,
    first: int,
    end: int,
    given: Codes,
    keys: int,
    weighted: bool,
    given_w: Doubles,
    places: Integers,
    codes: Codes,
    w: Doubles,
) -> None:
    """Copy each row of the groups from ``first`` to below ``end`` to its group's next place."""
    for i in range(n):
        if i + 2 * _AHEAD < n:
            prefetch(address_of(places + groups[i + 2 * _AHEAD]))
            soon = groups[i + _AHEAD]
            if first <= soon < end:
                prefetch(address_of(codes + places[soon] * keys))
        group = groups[i]
        if first <= group < end:
            place = places[group]
            places[group] = place + 1
            for key in range(keys):
                codes[place * keys + key] = given[key * n + i]
            if weighted:
                w[place] = given_w[i]


@inlined
def _sum_of_levels(codes: Codes, keys: int, x: Doubles, width: int) -> Vector:
    total: Vector = load(x, codes[0] * width)
    for key in range(1, keys):
        total += load(x, codes[key] * width)
    return total


@compiled
def schur_products(
    groups: Groups, x: Doubles, width: int, means: Doubles, columns: int, spare: Doubles, out: Doubles
) -> None:
    """Add to ``out`` as `Links.products` says. Without ``columns`` there are no means."""
    keys = groups.keys
    for group in range(groups.first, groups.end):
        top = groups.starts[group]
        bottom = groups.starts[group + 1]
        for j in range(0, width if bottom > top else 0, LANES):
            weight = 0.0
            total = broadcast(0.0)
            for i in range(top, bottom):
                w = groups.w[i] if groups.weighted else 1.0
                weight += w
                total = fma(broadcast(w), _sum_of_levels(groups.codes + i * keys, keys, x + j, width), total)
            effect = total * broadcast(-1 / weight)
            if columns:
                store(spare, 0, effect)
                for lane in range(min(columns - j, LANES)):
                    spare[lane] += means[group * columns + j + lane]
                    means[group * columns + j + lane] = spare[lane]
                effect = load(spare, 0)
            for i in range(top, bottom):
                codes = groups.codes + i * keys
                row = _sum_of_levels(codes, keys, x + j, width) + effect
                if groups.weighted:
                    row *= broadcast(groups.w[i])
                for key in range(keys):
                    at = codes[key] * width + j
                    store(out, at, load(out, at) + row)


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


@inlined
def _add_entry(table: Doubles, mask: int, size: int, a: int, b: int, value: float) -> int:
    """Add to entry (a, b) in a hash table of (1 + a·size + b, value). Return 1 if it is new.

    Four neighbours in a row share a cache line.
    """
    row = min(a, b)
    column = max(a, b)
    name = float(1 + row * size + column)
    slot = ((((row * size + (column >> 2)) * _SCATTER) >> 30 << 2) + (column & 3)) & mask
    while table[2 * slot] != name:
        if table[2 * slot] == 0:
            table[2 * slot] = name
            table[2 * slot + 1] = value
            return 1
        slot = (slot + 5) & mask
    table[2 * slot + 1] += value
    return 0


@compiled
def upper_triangle(
    groups: Groups,
    first: int,
    end: int,
    size: int,
    weights: Doubles,
    listed: Codes,
    varying: Codes,
    table: Doubles,
    slots: int,
    entries: Integers,
) -> None:
    """Sum the entries of S among some keys in a table of 2ᵏ slots. Give up when ``entries`` passes half.

    A key that has one level in a group adds nothing there, since the group's own effect takes it up.
    """
    mask = slots - 1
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
                found += _add_entry(table, mask, size, a, b, share * weights[b])
                if 2 * found > slots:
                    entries[0] = found
                    return
        for i in range(groups.starts[group], groups.starts[group + 1] if keys > 1 else 0):
            codes = groups.codes + i * groups.keys
            w = groups.w[i] if groups.weighted else 1.0
            for left in range(keys):
                for right in range(left):
                    found += _add_entry(table, mask, size, codes[varying[left]], codes[varying[right]], w)
                    if 2 * found > slots:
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
