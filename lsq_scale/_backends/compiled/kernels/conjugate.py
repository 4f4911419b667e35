"""Conjugate gradients on a CSR matrix. The notation is that of `Operator`.

Each array over the columns is padded with zeros to whole vectors.
"""

from typing import NamedTuple

from .pointers import Codes, Doubles, compiled, inlined
from .sparse import Rows, row_product
from .vectors import LANES, broadcast, fma, load, store, total


class Columns(NamedTuple):
    """A is √w·(X - rest)·diag(scale)."""

    p: int
    scale: Doubles
    rest: Doubles
    penalty: Doubles


class Sets(NamedTuple):
    """The projection v - push∘θ[code], where θ is the sums of pull∘v by code, less share times their sum."""

    size: int
    code: Codes
    pull: Doubles
    push: Doubles
    share: Doubles
    theta: Doubles


class Search(NamedTuple):
    step: Doubles
    gradient: Doubles
    direction: Doubles
    numbers: Doubles
    """The square of the gradient that the direction was made from; the fall of the loss; Σ ‖d‖²/dᵀHd over
    the directions d; and their count."""


@inlined
def _project(p: int, sets: Sets, gradient: Doubles, out: Doubles) -> None:
    for k in range(sets.size):
        sets.theta[k] = 0.0
    summed = 0.0
    for j in range(p):
        pulled = sets.pull[j] * gradient[j]
        sets.theta[sets.code[j]] += pulled
        summed += pulled
    for k in range(sets.size):
        sets.theta[k] -= sets.share[k] * summed
    for j in range(p):
        out[j] = gradient[j] - sets.push[j] * sets.theta[sets.code[j]]


@inlined
def sweep(
    rows: Rows, w: Doubles, w_step: int, level: float, slopes: Doubles, products: Doubles
) -> tuple[float, float]:
    """Add XᵀWf to ``products``, and return Σw·f and Σw·f², for f = X·slopes - level."""
    summed = squares = 0.0
    end = rows.starts[0]
    for i in range(rows.n):
        start = end
        end = rows.starts[i + 1]
        fitted = row_product(rows, start, end, slopes, 1) - level
        weighted = w[i * w_step] * fitted
        summed += weighted
        squares += weighted * fitted
        # A load may wait for the addresses of earlier stores, so four indices are read before any store.
        place = start
        while place + 4 <= end:
            indices = rows.indices + place
            columns = (indices[0], indices[1], indices[2], indices[3])
            for j in range(4):
                products[columns[j]] += rows.values[place + j] * weighted
            place += 4
        if place + 2 <= end:
            first = rows.indices[place]
            second = rows.indices[place + 1]
            products[first] += rows.values[place] * weighted
            products[second] += rows.values[place + 1] * weighted
            place += 2
        if place < end:
            products[rows.indices[place]] += rows.values[place] * weighted
    return summed, squares


@compiled
def steps(
    rows: Rows,
    w: Doubles,
    w_step: int,
    columns: Columns,
    sets: Sets,
    search: Search,
    work: Doubles,
    goal: float,
    most: int,
) -> None:
    """Take steps until the gradient's square is at most a goal. ``work`` is room for two vectors."""
    p = columns.p
    slopes = work
    products = work + p
    numbers = search.numbers
    zero = broadcast(0.0)
    squares = zero
    for j in range(0, p, LANES):
        squares = fma(load(search.gradient, j), load(search.gradient, j), squares)
    for _ in range(most):
        square = total(squares)
        if not square > goal:
            return
        projected = search.gradient
        if sets.size:
            projected = slopes
            _project(p, sets, search.gradient, projected)
        kept = broadcast(square / numbers[0])
        numbers[0] = square
        level = length = penalised = zero
        for j in range(0, p, LANES):
            d = fma(kept, load(search.direction, j), load(projected, j))
            slope = load(columns.scale, j) * d
            store(search.direction, j, d)
            store(slopes, j, slope)
            store(products, j, zero)
            level = fma(load(columns.rest, j), slope, level)
            length = fma(d, d, length)
            penalised = fma(load(columns.penalty, j) * d, d, penalised)
        summed, of_rows = sweep(rows, w, w_step, total(level), slopes, products)

        curvature = of_rows + total(penalised)
        size = square / curvature
        numbers[1] += size * square
        numbers[2] += total(length) / curvature
        numbers[3] += 1.0
        squares = zero
        for j in range(0, p, LANES):
            d = load(search.direction, j)
            centred = fma(load(columns.rest, j), broadcast(-summed), load(products, j))
            image = fma(load(columns.scale, j), centred, load(columns.penalty, j) * d)
            gradient = fma(broadcast(-size), image, load(search.gradient, j))
            store(search.step, j, fma(broadcast(size), d, load(search.step, j)))
            store(search.gradient, j, gradient)
            squares = fma(gradient, gradient, squares)
