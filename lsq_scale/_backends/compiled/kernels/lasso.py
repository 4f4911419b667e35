"""Coordinate descent on a Gram matrix H, for as many problems at once as two vectors have lanes.

Each minimises ½bᵀHb - productsᵀb + Σ (½·ridgeⱼ·bⱼ² + φⱼ(bⱼ)), where φⱼ has the slope ``left`` below zero and
``right`` above. An entry of H is read once for all of them, and only where some problem's coefficient is not
zero. Every gradient is summed afresh, so rounding errors do not build up.
"""

from typing import NamedTuple

from .pointers import Doubles, Integers, compiled, inlined
from .vectors import (
    BAND,
    LANES,
    add_products,
    broadcast,
    fma,
    load,
    load_each,
    store,
    store_each,
    total,
    where_less,
    zeros,
)

_WIDTH = 2 * LANES
_PATCH = 2 * BAND
_INNER = 12  # sweeps over the coefficients in use, between two over all


class Problems(NamedTuple):
    """The arrays but H have a row for each coefficient, and a column for each problem."""

    p: int
    H: Doubles
    products: Doubles
    left: Doubles
    right: Doubles
    inverse: Doubles
    """1/(Hⱼⱼ + ridgeⱼ), or 0 to hold a coefficient at zero."""
    b: Doubles


class Room(NamedTuple):
    order: Integers
    """The coefficients to visit, with room for a further band."""
    used: Integers
    """Those that are not zero in every problem."""
    listed: Integers
    """For each coefficient, whether it is among them."""
    size: Integers
    """One number: how many they are."""
    sums: Doubles
    """A band of Hb."""


@inlined
def _list_if_used(b: Doubles, j: int, room: Room) -> None:
    first, second = load_each(b + j * _WIDTH, LANES, 2)
    if not room.listed[j] and total(fma(first, first, second * second)) > 0:
        room.used[room.size[0]] = j
        room.size[0] += 1
        room.listed[j] = 1


@compiled
def _list_used(problems: Problems, room: Room) -> None:
    room.size[0] = 0
    for j in range(problems.p):
        room.listed[j] = 0
        _list_if_used(problems.b, j, room)


@compiled
def _sweep(problems: Problems, room: Room, count: int) -> float:
    """Minimise over each of the first coefficients in ``room.order``. Return Σstep²."""
    p = problems.p
    H = problems.H
    b = problems.b
    order = room.order
    zero = broadcast(0.0)
    squares = zero
    for place in range(count, count + BAND if count else 0):  # a second visit does no harm
        order[place] = order[count - 1]
    for first in range(0, count, BAND):
        rows = (
            H + order[first] * p,
            H + order[first + 1] * p,
            H + order[first + 2] * p,
            H + order[first + 3] * p,
        )
        sums = zeros(_PATCH)
        for place in range(room.size[0]):
            i = room.used[place]
            entries = (
                broadcast(rows[0][i]),
                broadcast(rows[1][i]),
                broadcast(rows[2][i]),
                broadcast(rows[3][i]),
            )
            sums = add_products(sums, entries, load_each(b + i * _WIDTH, LANES, 2))
        store_each(room.sums, LANES, sums)
        for turn in range(BAND):
            j = order[first + turn]
            for half in range(0, _WIDTH, LANES):
                at = j * _WIDTH + half
                old = load(b, at)
                descent = load(problems.products, at) - load(room.sums, turn * _WIDTH + half)
                pull = fma(broadcast(H[j * p + j]), old, descent)
                left = load(problems.left, at)
                right = load(problems.right, at)
                excess = where_less(right, pull, pull - right, where_less(pull, left, pull - left, zero))
                new = excess * load(problems.inverse, at)
                store(b, at, new)
                step = new - old
                squares = fma(step, step, squares)
                for later in range(turn + 1, BAND):
                    entry = broadcast(H[order[first + later] * p + j])
                    place = later * _WIDTH + half
                    store(room.sums, place, fma(entry, step, load(room.sums, place)))
            _list_if_used(b, j, room)
    return float(total(squares))


@compiled
def _shuffle(order: Integers, count: int, state: int) -> int:
    """Fisher and Yates' shuffle, by the minimal standard generator. Return its state."""
    for last in range(count - 1, 0, -1):
        state = state * 48271 % 2147483647
        other = state % (last + 1)
        moved = order[last]
        order[last] = order[other]
        order[other] = moved
    return state


@compiled
def descend(problems: Problems, room: Room, goal: float, sweeps: int, ordered: int) -> None:
    """Sweep until the squares of the steps over all coefficients add up to at most a goal.

    After the first ``ordered`` sweeps, those over the coefficients in use take them in random order.
    """
    done = 0
    state = 1
    while done < sweeps:
        _list_used(problems, room)
        for j in range(problems.p):
            room.order[j] = j
        if _sweep(problems, room, problems.p) <= goal:
            return
        done += 1
        _list_used(problems, room)
        count = room.size[0]
        for place in range(count):
            room.order[place] = room.used[place]
        for _ in range(_INNER):
            if done >= ordered:
                state = _shuffle(room.order, count, state)
            done += 1
            if _sweep(problems, room, count) <= goal:
                break
