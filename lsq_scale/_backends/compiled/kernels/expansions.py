"""`_numerics.expansion` on vectors: an expansion is a tuple of them, of a length fixed when compiling."""

from typing import TypeAlias

from llvmlite import ir
from numba.core import types
from numba.core.typing import Context as TypingContext
from numba.extending import intrinsic

from .pointers import Intrinsic, inlined
from .vectors import Vector, _call, _emitting, _gather, _load, _places, broadcast, fma, vector, zeros

Wide: TypeAlias = tuple[Vector, ...]


def _two_sum(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> tuple[ir.Value, ir.Value]:
    total = builder.fadd(a, b)
    part = builder.fsub(total, a)
    return total, builder.fadd(builder.fsub(a, builder.fsub(total, part)), builder.fsub(b, part))


def _collected(builder: ir.IRBuilder, orders: list[list[ir.Value]]) -> list[ir.Value]:
    parts = []
    for i, terms in enumerate(orders):
        total = terms[0]
        for term in terms[1:]:
            if i == len(orders) - 1:
                total = builder.fadd(total, term)
            else:
                total, error = _two_sum(builder, total, term)
                orders[i + 1].append(error)
        parts.append(total)
    if len(parts) == 2:  # Dekker's shorter sum is inexact only after cancellation, by eps² of the operands.
        total = builder.fadd(*parts)
        return [total, builder.fsub(parts[1], builder.fsub(total, parts[0]))]
    for _ in parts[1:]:
        for i in reversed(range(len(parts) - 1)):
            parts[i], parts[i + 1] = _two_sum(builder, parts[i], parts[i + 1])
    return parts


def _with_product(
    builder: ir.IRBuilder, orders: list[list[ir.Value]], left: list[ir.Value], right: list[ir.Value]
) -> list[ir.Value]:
    last = orders[-1]
    for i, a in enumerate(left):
        for j, b in enumerate(right[: len(orders) - i]):
            if i + j == len(orders) - 1:
                last.append(_call(builder, "fma", a, b, last.pop()) if last else builder.fmul(a, b))
                continue
            product = builder.fmul(a, b)
            orders[i + j].append(product)
            orders[i + j + 1].append(_call(builder, "fma", a, b, builder.fneg(product)))
    return _collected(builder, orders)


@intrinsic
def plus(_: TypingContext, a: types.Type, b: types.Type) -> Intrinsic:
    """Return a + b, with the parts of a."""

    def emit(builder: ir.IRBuilder, left: list[ir.Value], right: list[ir.Value]) -> list[ir.Value]:
        return _collected(builder, [[part, *right[i : i + 1]] for i, part in enumerate(left)])

    return _emitting(a(a, b), emit)


@intrinsic
def times(_: TypingContext, a: types.Type, b: types.Type) -> Intrinsic:
    """Return a·b, with the parts of a."""

    def emit(builder: ir.IRBuilder, left: list[ir.Value], right: list[ir.Value]) -> list[ir.Value]:
        return _with_product(builder, [[] for _ in left], left, right)

    return _emitting(a(a, b), emit)


@intrinsic
def plus_product(_: TypingContext, total: types.Type, a: types.Type, b: types.Type) -> Intrinsic:
    """Return total + a·b."""

    def emit(
        builder: ir.IRBuilder, start: list[ir.Value], left: list[ir.Value], right: list[ir.Value]
    ) -> list[ir.Value]:
        return _with_product(builder, [[part] for part in start], left, right)

    return _emitting(total(total, a, b), emit)


@intrinsic
def negated(_: TypingContext, a: types.Type) -> Intrinsic:
    return _emitting(a(a), lambda builder, parts: [builder.fneg(part) for part in parts])


@intrinsic
def widen(_: TypingContext, a: types.Type, zero: types.Type) -> Intrinsic:
    """Give an expansion as many parts as another, which is zero. It may lose its last ones."""
    return _emitting(zero(a, zero), lambda _, parts, rest: [*parts, *rest][: len(rest)])


@intrinsic
def above(_: TypingContext, a: types.Type, bound: types.Type, value: types.Type) -> Intrinsic:
    """Return the value in the lanes where a > bound, and zero in the others."""

    def emit(builder: ir.IRBuilder, left: ir.Value, right: ir.Value, parts: list[ir.Value]) -> list[ir.Value]:
        chosen = builder.fcmp_ordered(">", left, right)
        return [builder.select(chosen, part, part.type(None)) for part in parts]

    return _emitting(value(vector, vector, value), emit)


@intrinsic
def load_wide(_: TypingContext, pointer: types.Type, stride: types.Type, like: types.Type) -> Intrinsic:
    """Load the parts of an expansion, a stride apart. `vectors.store_each` stores them."""

    def emit(builder: ir.IRBuilder, start: ir.Value, step: ir.Value, parts: list[ir.Value]) -> list[ir.Value]:
        return [_load(builder, pointer, start, place) for place in _places(builder, step, len(parts))]

    return _emitting(like(pointer, types.int64, like), emit)


@intrinsic
def gather_wide(
    _: TypingContext, pointer: types.Type, stride: types.Type, offsets: types.Type, like: types.Type
) -> Intrinsic:
    """Gather the parts of an expansion, a stride apart."""

    def emit(
        builder: ir.IRBuilder, start: ir.Value, step: ir.Value, places: list[ir.Value], parts: list[ir.Value]
    ) -> list[ir.Value]:
        return [
            _gather(builder, pointer, start, [builder.add(shift, place) for place in places])
            for shift in _places(builder, step, len(parts))
        ]

    return _emitting(like(pointer, types.int64, offsets, like), emit)


@inlined
def reciprocal(a: Wide, zero: Wide) -> Wide:
    """Refine 1/a by Newton's method. For two parts, its residual 1 - a·x needs only one."""
    first = broadcast(1.0) / a[0]
    high, low = widen(a, zeros(2))
    x: Wide = widen((first, first * fma(-low, first, fma(-high, first, broadcast(1.0)))), zero)
    if len(a) > 2:
        x = plus_product(x, x, plus_product(widen((broadcast(1.0),), zero), negated(a), x))
    return x
