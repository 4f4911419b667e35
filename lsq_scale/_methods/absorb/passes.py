"""From a dataset with keys to that of its columns less their effects (Frisch, Waugh and Lovell).

One read gives the sums by level and the rows' codes, and the effects follow from those. Every later read
subtracts them, and is a usual one.

An error δ of a column's effects lies in their span, to which the exact remainders are orthogonal. So with σ
the least singular value of the remainders, δ/σ shows in residuals and robust standard errors, and only its
square in the coefficients. Where δ/σ is too large, as when the effects span a column or nearly do, a further
read sums what is left, and corrects the effects to double-double. Where the rounding of those sums is still
too large, one more takes them exactly.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import add

import numpy as np

from ..._backends import Block, backend_of, has_kernels
from ..._backends.links import Links
from ..._errors import ConvergenceWarning, warn
from ..._execution.memory import release_freed_memory
from ..._execution.merge import merge_all
from ..._execution.threads import ThreadMap
from ..._model.effects import Absorption, FixedEffects, KeyEffects, key_of
from ..._model.factor import check_width
from ..._numerics.double import exponent_of, two_sum
from ..._numerics.tolerances import INPUT_ROUNDING
from ..._reductions.gram import Gram, merge_grams, screened_gram_of, units_of
from ..._reductions.levels import labels_of
from ..._solvers.accuracy import RSS_GOAL
from ..._sources.dataset import Dataset, is_large
from ..._types import EPS, Bools, Floats, Ints
from ..direct import SMALL
from .equations import Equations, Solution
from .exact_sums import exact_sums
from .singletons import Singletons, count_rows, drop_counted_singletons, drop_singletons
from .structure import Structure, is_nested
from .sums import KeySums, Sums, SumsByLevel, Waiting
from .within import Lookup, Within

_GOAL = 1e-12
"""For δ, as a share of a column's norm. It spares the further read while σ is above a thousandth of that."""

_LOST = 1e-11  # a squared singular value that the difference of two Gram matrices cannot tell from zero
_HUGE = 2**24  # rows, from which memory comes before speed
_MAX_REFINEMENTS = 4
_LEAST_TERM = 1e-280  # of a sum, whose second float must not underflow either
_FURTHER_BITS = 36


class OnlySingletons(ValueError):
    """The effects fit every row."""


def absorb(data: Dataset, keys: Sequence[tuple[str, ...]], refine: bool = False) -> Dataset:
    """Return the rows that are no singletons, with their columns less the effects, and no intercept.

    ``keys`` has the columns of each key, which the blocks carry under the names that `key_of` gives. The
    result's `Dataset.absorbed` has the effects. With ``refine`` they are corrected in any case.
    """
    data.require_rereadable("Absorbing effects")
    data.find_levels()
    p = len(data.schema.names)
    check_width(p)
    names = {str(at): tuple(map(key_of, columns)) for at, columns in enumerate(keys)}
    first = _FirstRead(data, names)
    shift = first.gram.moments.mean.hi
    small = first.gram.moments.n * len(shift) <= SMALL

    products = _Products.of(first.gram, shift)
    solution = first.equations.solve(first.sums, products.exponent, 0.0 if small else _GOAL, p)
    products = products.without(first.singletons)
    totals = first.sums[0].sum(axis=0)
    offsets = np.ldexp(totals[1:], -products.exponent) / np.sqrt(totals[0])
    centred = np.ldexp(np.sqrt(np.maximum(products.squares - offsets**2, 0.0)), products.exponent)
    effects = np.ldexp(solution.effects, products.exponent.astype(np.int32), out=solution.effects)
    found = _Found(
        within=Within(keys=first.lookups, shift=shift, effects=effects, exactly=small),
        centred_norms=centred,
        norms=np.hypot(centred, shift * np.sqrt(totals[0]) + totals[1:] / np.sqrt(totals[0])),
        errors=np.ldexp(solution.errors, products.exponent),
        converged=solution.converged,
    )
    allowed = RSS_GOAL * products.less(solution).least_singular_value()
    if refine or first.singletons.outweighed or solution.errors.max() > allowed:
        found = _refined(data, names, first, found)
    if not found.converged:
        warn(
            "The fixed effects did not converge, so the results may have no correct digit. Their levels are "
            "linked too weakly, or the weights differ too much. Absorb fewer keys, or fit a better connected "
            "part of the data.",
            ConvergenceWarning,
        )
    absorption = Absorption(
        names=data.schema.names,
        effects=first.record(keys, found.within),
        norms=found.norms,
        centred_norms=found.centred_norms,
        errors=found.errors,
        converged=found.converged,
        nested=first.nested,
        confined=first.confined,
    )
    return replace(data.transformed(found.within), stepped_schema=None, intercept=False, absorbed=absorption)


@dataclass(frozen=True)
class _Found:
    """The effects so far. The other fields are those of an `Absorption`."""

    within: Within
    norms: Floats
    centred_norms: Floats
    errors: Floats
    converged: bool


class _FirstRead:
    """Makes that read, and draws what is needed from the codes, which are large and so not kept long."""

    def __init__(self, data: Dataset, names: Mapping[str, tuple[str, ...]]) -> None:
        twins = _twins(data.source.key_columns, names)
        work = SumsByLevel(keys=names, with_rows=True, twins=twins)
        found = data.reduce(work, add, "Sums by level", first_try=work.unscreened)
        _refuse_underflow(found.gram)
        self.gram = found.gram
        self.confined = {name: support.confined for name, support in found.supports.items()}
        n = found.gram.moments.n
        shift = found.gram.moments.mean.hi
        w = np.concatenate(found.weights) if found.weights else None
        waiting: dict[str, Waiting] = dict(found.keys)
        del found

        def finished(name: str) -> KeySums:
            if n > _HUGE:
                release_freed_memory()
            return waiting.pop(name).finished(shift)

        large = is_large(n * (len(shift) + len(names)))
        threads = ThreadMap(data.threads if large else 1)
        each_key = ThreadMap(1) if n > _HUGE else threads
        others = dict(zip(list(waiting), each_key.map(finished, list(waiting)), strict=True))
        others |= {name: others[twin] for name, twin in twins.items()}
        keys = [others.pop(name) for name in names]
        if n > _HUGE:
            release_freed_memory()
        counts = [count_rows(key, weighted=w is not None) for key in keys]
        self.singletons = (drop_counted_singletons if data.frequency else drop_singletons)(keys, counts, w)
        if len(self.singletons.rows) == n:
            raise OnlySingletons(
                f"No rows are left after dropping the {n:,} singletons, each of which is alone in a level of "
                "the effects, or comes to be. Absorb a key with fewer levels."
            )
        self._kept = [each > 0 for each in counts]
        self.order = sorted(range(len(keys)), key=lambda at: -np.count_nonzero(self._kept[at]))
        groups = keys[self.order[0]].codes
        groups[self.singletons.rows] = -1
        self.nested = {
            name: frozenset(
                at
                for at, key in enumerate(keys)
                if is_nested(key.codes, len(key.levels), other.codes, groups)
            )
            for name, other in others.items()
        }
        del others

        self.sums = [keys[at].sums for at in self.order]
        bounds = np.cumsum([0, *map(len, self.sums)])
        self.lookups = tuple(
            Lookup(
                names=columns,
                levels=keys[at].levels,
                first=int(bounds[self.order.index(at)]),
                kept=None if self._kept[at].all() else self._kept[at],
            )
            for at, columns in enumerate(names.values())
        )
        links = None
        if len(keys) > 1:
            codes = [keys[at].codes for at in self.order[1:]]
            sort = _links_type(large or bool(data.large)).sorted
            links = sort(groups, counts[self.order[0]], codes, bounds[1:] - bounds[1], w, threads)
            del codes
        weights = [key.sums[:, 0] for key in keys]
        del keys, groups, w
        self._structure = Structure.of(links, self.order, self._kept)
        self.equations = Equations(links, self._structure, self.order, self._kept, counts, weights)

    def record(self, columns: Sequence[tuple[str, ...]], within: Within) -> FixedEffects:
        keys = []
        for own, lookup in zip(columns, self.lookups, strict=True):
            labels = tuple(map(labels_of, lookup.levels.labels()))
            values = within.effects[lookup.first : lookup.first + len(lookup.levels)]
            if lookup.kept is not None:
                labels = tuple(each[lookup.kept] for each in labels)
                values = values[lookup.kept]
            keys.append(KeyEffects(columns=own, levels=labels, values=values))
        return FixedEffects(
            keys=tuple(keys),
            shift=within.shift,
            components=tuple(self._structure.components.values()),
            rank=self._structure.rank,
            rank_is_exact=self._structure.rank_is_exact,
            n_singletons=len(self.singletons.rows),
        )


def _refuse_underflow(gram: Gram) -> None:
    """The sums by level are not scaled, and would lose the products w·x."""
    spreads = gram.noise[gram.noise > 0]
    if (spreads * (np.sqrt(gram.moments.weight) / gram.moments.n) < _LEAST_TERM).any():
        raise ValueError(
            "The values of a column, times any weights, are below 1e-280, which is too small for fixed "
            "effects. Use a smaller unit."
        )


def _twins(columns: Mapping[str, str], names: Mapping[str, tuple[str, ...]]) -> dict[str, str]:
    """Return the absorbed key for each other one that has the same column, as clusters often do."""
    parts = {part for own in names.values() for part in own}
    absorbed = {columns[own[0]]: name for name, own in names.items() if len(own) == 1 and own[0] in columns}
    return {
        key: absorbed[column] for key, column in columns.items() if key not in parts and column in absorbed
    }


def _links_type(large: bool) -> type[Links]:
    if not (large and has_kernels()):
        return Links
    from ..._backends.compiled.links import CompiledLinks

    return CompiledLinks


@dataclass(frozen=True)
class _Products:
    """The products of the columns of X with all, and the squares of all, in units of ``2**exponent``."""

    exponent: Ints
    products: Floats
    squares: Floats

    @staticmethod
    def of(gram: Gram, shift: Floats) -> _Products:
        """Return those about a shift, in units near the norms."""
        p = len(gram.moments.resolution)
        offsets = (gram.moments.mean - shift).hi * np.sqrt(gram.moments.weight)
        exponent = exponent_of(np.hypot(gram.norms(), offsets))
        change = units_of(gram.noise) - exponent
        offsets = np.ldexp(offsets, -exponent)
        return _Products(
            exponent=exponent,
            products=np.ldexp(gram.products[:p], change[:p, None] + change) + np.outer(offsets[:p], offsets),
            squares=np.ldexp(gram.squares, 2 * change) + offsets**2,
        )

    def without(self, singletons: Singletons) -> _Products:
        rows = np.ldexp(singletons.sums[:, 1:] / np.sqrt(singletons.sums[:, :1]), -self.exponent)
        products = self.products - rows[:, : len(self.products)].T @ rows
        return _Products(
            exponent=self.exponent, products=products, squares=self.squares - (rows * rows).sum(axis=0)
        )

    def less(self, solution: Solution) -> _Products:
        squares = self.squares - solution.explained_squares
        return _Products(exponent=self.exponent, products=self.products - solution.explained, squares=squares)

    def of_columns(self, kept: Bools) -> _Products:
        products = self.products[np.ix_(kept[: len(self.products)], kept)]
        return _Products(exponent=self.exponent[kept], products=products, squares=self.squares[kept])

    def least_singular_value(self) -> float:
        """Return about the least of X beside any one target; 0 where these products cannot tell it."""
        p = len(self.products)
        values, vectors = np.linalg.eigh(self.products[:, :p])
        if values.min(initial=1.0) < _LOST:
            return 0.0
        whitened = vectors.T @ self.products[:, p:] / np.sqrt(values)[:, None]
        slopes = whitened / np.sqrt(values)[:, None]
        left = (self.squares[p:] - (whitened**2).sum(axis=0)) / (1 + (slopes**2).sum(axis=0))
        least = min(values.min(initial=1.0), left.min(initial=1.0))
        return float(np.sqrt(least)) if least >= _LOST else 0.0


@dataclass(frozen=True)
class _Remainders:
    """The sums by level of the columns less their effects, and the Gram matrix of the columns as given."""

    sums: Sums
    given: Gram

    def __add__(self, other: _Remainders) -> _Remainders:
        return _Remainders(self.sums + other.sums, merge_grams(self.given, other.given))


@dataclass(frozen=True)
class _RemaindersOf:
    within: Within
    sums: SumsByLevel

    def __call__(self, block: Block) -> _Remainders | None:
        return merge_all(map(self._of_piece, backend_of(block).pieces(block)), add)

    def _of_piece(self, piece: Block) -> _Remainders | None:
        piece = self.within.without_singletons(piece)
        if not piece.n:
            return None
        sums = self.sums(self.within(piece))
        given = screened_gram_of(piece)
        assert sums is not None and given is not None
        return _Remainders(sums, given)


def _refined(data: Dataset, names: Mapping[str, tuple[str, ...]], first: _FirstRead, found: _Found) -> _Found:
    """Correct the effects from what they leave, until that is mostly the true remainder, or mere rounding."""
    within = replace(found.within, exactly=True)
    zero = np.zeros(len(within.shift))
    for _ in range(_MAX_REFINEMENTS):
        read = data.reduce(
            _RemaindersOf(within, SumsByLevel(names, with_rows=False)), add, "Refining effects"
        )
        sums = [_by_level(read.sums.keys[str(at)], first.lookups[at], zero) for at in first.order]
        products = _Products.of(read.sums.gram, zero)
        solution = first.equations.solve(sums, products.exponent, 0.0, rows=len(products.products))
        step = np.ldexp(solution.effects, products.exponent)
        effects = two_sum(within.effects, step if within.low is None else within.low + step)

        moments = read.given.moments
        centred = read.given.norms()
        norms = np.hypot(centred, moments.mean.hi * np.sqrt(moments.weight))
        left = np.maximum(products.squares - solution.explained_squares, 0.0)
        # That difference is good to a few eps of the squares before it.
        bound = np.ldexp(np.sqrt(left + _LOST * products.squares), products.exponent)
        rounded: Bools = np.append(
            moments.resolution > 0, np.zeros(len(zero) - len(moments.resolution), bool)
        )
        spanned = (bound <= INPUT_ROUNDING * norms * rounded + EPS * centred) | (centred == 0)
        within = replace(within, effects=effects.hi, low=effects.lo)
        found = _Found(
            within=replace(within, spanned=spanned if spanned.any() else None),
            norms=norms,
            centred_norms=centred,
            errors=np.ldexp(solution.errors, products.exponent) * ~spanned,
            converged=solution.converged,
        )
        if not solution.converged:
            return found
        if (spanned | (16 * left >= products.squares)).all():
            least = products.less(solution).of_columns(~spanned).least_singular_value()
            if solution.errors[~spanned].max(initial=0.0) <= RSS_GOAL * least:
                return found
            return _polished(data, first, found, products.exponent)
    return replace(found, converged=False)


def _polished(data: Dataset, first: _FirstRead, found: _Found, exponent: Ints) -> _Found:
    """Correct the effects beyond eps of what they leave, whose norms are about ``2**exponent``."""
    within = found.within
    weight = first.sums[0][:, 0].sum()
    exact = exact_sums(data, within, np.ldexp(np.sqrt(weight), exponent))
    sums = [np.column_stack([own[:, 0], exact[at]]) for own, at in zip(first.sums, first.order, strict=True)]
    # The iteration ends at eps of the unit that it is given.
    exponent = exponent - _FURTHER_BITS
    solution = first.equations.solve(sums, exponent, 0.0, rows=0)
    if not solution.converged:
        return found
    assert within.low is not None
    effects = two_sum(within.effects, within.low + np.ldexp(solution.effects, exponent))
    return replace(
        found,
        within=replace(within, effects=effects.hi, low=effects.lo),
        errors=np.minimum(found.errors, np.ldexp(solution.errors, exponent)),
    )


def _by_level(waiting: Waiting, lookup: Lookup, shift: Floats) -> Floats:
    found = waiting.finished(shift)
    sums = np.zeros((len(lookup.levels), found.sums.shape[1]))
    sums[lookup.levels.find(found.levels.labels())] = found.sums
    return sums
