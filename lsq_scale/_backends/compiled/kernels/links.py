"""Work on rows that are sorted into groups. `_backends.links` has the algebra."""

from typing import NamedTuple

from ..variant import WAITING
from .pointers import Codes, Doubles, Integers, address_of, compiled, inlined, prefetch
from .vectors import LANES, Vector, broadcast, fma, load, store

_AHEAD = 16  # rows
_ROW = 2 * LANES  # values for each level in the table of `schur_products`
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
    given: Codes,
    n: int,
    keys: int,
    weighted: bool,
    given_w: Doubles,
    places: Integers,
    moves: Integers,
    codes: Codes,
    w: Doubles,
) -> None:
    """Copy each row to the next place of its group. ``given`` has n groups, and then n codes of each key.

    ``moves`` has room for the rows, and for those ahead.
    """
    for i in range(0, n, 2):  # in pairs, as in `by_code.scatter`
        a = given[i]
        b = given[min(i + 1, n - 1)]
        prefetch(address_of(places + given[min(i + _AHEAD, n - 1)]))
        prefetch(address_of(places + given[min(i + _AHEAD + 1, n - 1)]))
        moves[i] = places[a]
        places[a] += 1
        moves[i + 1] = places[b]
        places[b] += i + 1 < n
    for key in range(keys):
        own = given + (1 + key) * n
        for i in range(0, n, 2):
            second = min(i + 1, n - 1)
            a = moves[i] * keys + key
            b = moves[second] * keys + key
            prefetch(address_of(codes + moves[i + _AHEAD] * keys))
            prefetch(address_of(codes + moves[i + _AHEAD + 1] * keys))
            codes[a] = own[i]
            codes[b] = own[second]
    for i in range(n if weighted else 0):
        prefetch(address_of(w + moves[i + _AHEAD]))
        w[moves[i]] = given_w[i]


@inlined
def _add(table: Doubles, at: int, value: Vector) -> None:
    store(table, at + LANES, load(table, at + LANES) + value)


@inlined
def _total(table: Doubles, codes: Codes, count: int) -> Vector:
    """Return the sum of x over some codes."""
    even: Vector = broadcast(0.0)
    odd: Vector = load(table, codes[count - 1] * _ROW) if count & 1 else even
    for i in range(0, count - 1, 2):
        even += load(table, codes[i] * _ROW)
        odd += load(table, codes[i + 1] * _ROW)
    return even + odd


@inlined
def _spread(table: Doubles, codes: Codes, count: int, value: Vector) -> None:
    """Add a value to the sums of some codes, four at a time as in `by_code.scatter`."""
    whole = count - count % 4
    for i in range(0, whole, 4):
        a = codes[i] * _ROW
        b = codes[i + 1] * _ROW
        c = codes[i + 2] * _ROW
        d = codes[i + 3] * _ROW
        _add(table, a, value)
        _add(table, b, value)
        _add(table, c, value)
        _add(table, d, value)
    for i in range(whole, count):
        _add(table, codes[i] * _ROW, value)


@compiled
def schur_products(
    groups: Groups, whole: bool, table: Doubles, means: Doubles, stride: int, columns: int, spare: Doubles
) -> None:
    """Do as `Links.products` says, for one vector of columns, of which so many have ``means``.

    A row of the table has a level's x and then its sum, so that one fetch serves both. DᵀWD·x is left out,
    unless the product is to be ``whole``.
    """
    keys = groups.keys
    for group in range(groups.first, groups.end):
        top = groups.starts[group]
        bottom = groups.starts[group + 1]
        if bottom == top:
            continue
        if groups.weighted:
            total = broadcast(0.0)
            for i in range(top, bottom):
                total = fma(_total(table, groups.codes + i * keys, keys), broadcast(groups.w[i]), total)
        else:
            total = _total(table, groups.codes + top * keys, (bottom - top) * keys)
        effect = total * broadcast(-1 / _weight_of(groups, group))
        if columns:
            store(spare, 0, effect)
            for lane in range(columns):
                spare[lane] += means[group * stride + lane]
                means[group * stride + lane] = spare[lane]
            effect = load(spare, 0)
        if not (whole or groups.weighted):
            _spread(table, groups.codes + top * keys, (bottom - top) * keys, effect)
            continue
        for i in range(top, bottom):
            codes = groups.codes + i * keys
            row = effect + _total(table, codes, keys) if whole else effect
            _spread(table, codes, keys, row * broadcast(groups.w[i]) if groups.weighted else row)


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
    filled: Integers
    """The entries in the table. Once they fill half of it, no more are added."""
    waiting: Integers
    """The name and the first slot of each term that is still to be added."""
    terms: Doubles


@inlined
def _add_term(table: Entries, at: int) -> None:
    name = table.waiting[2 * at]
    slot = table.waiting[2 * at + 1]
    while table.names[2 * slot] != name:
        if table.names[2 * slot] == 0:
            if 2 * table.filled[0] > table.slots:
                return
            table.names[2 * slot] = name
            table.filled[0] += 1
        else:
            slot = (slot + ((name * _SCATTER) >> 32 | 1)) & (table.slots - 1)
    table.values[2 * slot + 1] += table.terms[at]


@compiled
def _add_terms(table: Entries, count: int) -> None:
    """Add the waiting terms. Most find their entry at once, and go in fours, as in `by_code.scatter`."""
    names = table.names
    waiting = table.waiting
    for at in range(0, count, 4):
        a = 2 * waiting[2 * at + 1]
        b = 2 * waiting[2 * at + 3]
        c = 2 * waiting[2 * at + 5]
        d = 2 * waiting[2 * at + 7]
        differ = (names[a] ^ waiting[2 * at]) | (names[b] ^ waiting[2 * at + 2])
        differ |= (names[c] ^ waiting[2 * at + 4]) | (names[d] ^ waiting[2 * at + 6])
        if differ or at + 4 > count:
            for each in range(at, min(at + 4, count)):
                _add_term(table, each)
        else:
            table.values[a + 1] += table.terms[at]
            table.values[b + 1] += table.terms[at + 1]
            table.values[c + 1] += table.terms[at + 2]
            table.values[d + 1] += table.terms[at + 3]


@inlined
def _queue_term(table: Entries, at: int, a: int, b: int, value: float) -> int:
    """Put a term for two levels after so many waiting ones. Return how many wait then."""
    row = min(a, b)
    column = max(a, b)
    slot = (row * table.spacing + column) & (table.slots - 1)
    prefetch(address_of(table.names + 2 * slot))
    table.waiting[2 * at] = 1 + row * table.size + column
    table.waiting[2 * at + 1] = slot
    table.terms[at] = value
    if at + 1 < WAITING:
        return at + 1
    _add_terms(table, WAITING)
    return 0


@compiled
def upper_triangle(
    groups: Groups, first: int, end: int, weights: Doubles, listed: Codes, varying: Codes, table: Entries
) -> None:
    """Sum the entries of S among some keys, or give up when they fill half of the table.

    A key that has one level in a group adds nothing there, since the group's own effect takes it up.
    """
    waiting = 0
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
                waiting = _queue_term(table, waiting, a, b, share * weights[b])
        for i in range(groups.starts[group], groups.starts[group + 1] if keys > 1 else 0):
            codes = groups.codes + i * groups.keys
            w = groups.w[i] if groups.weighted else 1.0
            for left in range(keys):
                for right in range(left):
                    waiting = _queue_term(table, waiting, codes[varying[left]], codes[varying[right]], w)
        if 2 * table.filled[0] > table.slots:
            return
    _add_terms(table, waiting)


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
