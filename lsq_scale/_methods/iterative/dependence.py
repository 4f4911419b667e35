"""What a descent can find out about columns that depend on each other, and the solution of minimum norm."""

from dataclasses import dataclass, replace

import numpy as np

from ..._errors import RankWarning, constant_columns, listing, warn
from ..._messages import Keyword, Message
from ..._numerics.norms import norms, unit_columns
from ..._reductions.column_stats import ColumnStats
from ..._solvers.null_space import sampled_dependence, shortened
from ..._types import EPS, Floats, Ints
from .conjugate import LEAST_ACCURACY, Probe
from .rounds import Descent
from .row_space import MAX_COUNTED, RowSpace

_MAX_PROBES = 24
_LEAST_SINGULAR = 1e-9  # a singular value that the projection of a random vector is sure to meet
_SAME_FIT = 1e-9  # how far a step along the null space may move the fitted values, beside the spread of y


@dataclass(frozen=True, kw_only=True)
class Shortest:
    b: Floats
    nullity: int | None
    """How many of the columns that vary depend on others, if that is known. One-hot sets are not counted."""
    error: float = 0.0
    """The relative error in how they share their part, where that may exceed the descent's own."""


def tied_columns(descent: Descent) -> Ints:
    """Return those that depend on each other. Ask this before any further probe is sent."""
    return descent.probes[0].dependent() if descent.probes else np.arange(0)


def shortest_solution(descent: Descent, stats: ColumnStats, tied: Ints) -> Shortest | None:
    """Return the solution of minimum norm in the user's units, or None if it is out of reach.

    Steps from 0 never enter the null space of A, so they end at the solution that is shortest in the units in
    which they are taken. A small null space is found by more probes. A large one takes LSQR on the dependent
    columns where they can be held, and else a second descent.
    """
    if not len(tied):
        return Shortest(b=descent.b, nullity=0)
    scales = descent.operator.inverse[tied]
    if np.ptp(scales) <= 64 * EPS * scales.max() and not descent.operator.exact:
        return Shortest(b=descent.b, nullity=None)
    if not descent.converged:
        return None
    held = _columns_to_hold(descent)
    if held is not None and len(held) <= MAX_COUNTED:
        found = _by_row_space(descent, stats, held) or _by_probes(descent, stats, tied)
    else:
        found = _by_probes(descent, stats, tied) or (
            None if held is None else _by_row_space(descent, stats, held)
        )
    return found or _by_descent(descent, stats, tied)


def _columns_to_hold(descent: Descent) -> Ints | None:
    """Return those that depend on others, beyond the one-hot sets. None where LSQR cannot serve."""
    operator = descent.operator
    if not operator.exact or descent.settings.alpha or not operator.data.source.in_memory:
        return None
    probe = descent.probes[0]
    b = probe.b if operator.one_hot is None else operator.one_hot.sparsest(probe.b, operator.inverse)
    columns = np.flatnonzero(np.abs(b) > probe.null_error)
    if not len(columns):
        return None
    # Scaling lowers no singular value by more than the least factor (Ostrowski).
    units = operator.inverse[columns]
    least = units.min() / units.max() / np.sqrt(descent.directions.inverse_norm)
    return columns if least > _LEAST_SINGULAR else None


def _by_row_space(descent: Descent, stats: ColumnStats, columns: Ints) -> Shortest | None:
    operator = descent.operator
    space = RowSpace(operator, columns, descent.settings.max_epochs)
    units = operator.inverse[:, None]
    sets = np.zeros((operator.p, 0)) if operator.one_hot is None else operator.one_hot.directions(operator.p)
    slopes, errors = space.shortest(descent.b * units, sets)
    if not space.converged:
        return None
    b = np.divide(slopes, units, out=np.zeros_like(slopes), where=units > 0)
    # A small effect is measured as in `Accuracy.relative`, or for wide data against a sixteenth of y.
    n = stats.moments.n
    residual = np.sqrt([search.rss for search in descent.targets])
    floor = np.where(np.abs(b) > 8 * residual / np.sqrt(n), residual / 16, 1.0)
    is_wide = np.count_nonzero(units) >= n - operator.data.intercept
    yardstick = np.maximum(np.abs(b), 1 / 16 if is_wide else floor) * units
    error = float((errors / np.maximum(yardstick, 1e-300)).max())
    return Shortest(b=b, nullity=space.nullity(), error=error) if error <= descent.settings.tol else None


def _by_probes(descent: Descent, stats: ColumnStats, tied: Ints) -> Shortest | None:
    operator = descent.operator
    most = min(len(tied) + 1, _MAX_PROBES)
    # A probe ends at the projection of a standard normal vector, whose square is about the nullity.
    likely_nullity = float(descent.probes[0].b @ descent.probes[0].b)
    if max(int(np.count_nonzero(operator.inverse)) - stats.moments.n, likely_nullity / 2) >= most:
        return None
    probes: list[Probe] = []
    dependence = None
    while dependence is None:
        count = min(most - len(probes), descent.directions.max_searches)
        found = descent.null_probes(count) if count else []
        if not found:
            return None
        probes += found
        samples = np.array([probe.b for probe in probes])
        error = float(np.hypot.reduce([probe.null_error for probe in probes]))
        dependence = sampled_dependence(samples, error)

    b = descent.b
    shortest = shortened(b, dependence, operator.inverse)
    V, lengths = unit_columns(shortest - b)
    change_of_fit = np.sqrt(operator.products(V, "Residuals")[1]) * lengths
    if not (change_of_fit <= _SAME_FIT).all():
        return None
    if operator.exact and not _is_firm(descent, probes, error, shortest):
        return None
    return Shortest(b=shortest, nullity=len(dependence.dependent))


def _is_firm(descent: Descent, probes: list[Probe], error: float, shortest: Floats) -> bool:
    """Tell whether the solution keeps its digits when each probe is moved by as much as it may be off."""
    samples = np.array([probe.b for probe in probes])
    noise = unit_columns(np.random.default_rng(0).standard_normal(samples.shape[::-1]))[0]
    dependence = sampled_dependence(samples + (noise * [probe.likely_error for probe in probes]).T, error)
    if dependence is None:
        return False
    change = norms(shortened(descent.b, dependence, descent.operator.inverse) - shortest, 0)
    return bool((change <= [search.allowed_error for search in descent.targets]).all())


def _by_descent(descent: Descent, stats: ColumnStats, tied: Ints) -> Shortest | None:
    """Descend again, with the dependent columns in one unit."""
    operator = descent.operator
    epochs_left = descent.settings.max_epochs - len(descent.falls)
    if not epochs_left:
        return None
    settings = replace(descent.settings, rate=None, max_epochs=epochs_left)
    rescaled = operator.in_one_unit(tied)
    ratio = np.divide(rescaled.inverse, operator.inverse, out=np.ones(operator.p), where=operator.inverse > 0)
    # Scaling the columns lowers no eigenvalue by more than the least factor's square (Ostrowski). That spares
    # an exact descent the probe, whose last directions lean into the null space and would make it drift.
    bound = descent.directions.inverse_norm / ratio.min() ** 2 if operator.exact else None
    second = Descent(rescaled, stats, settings, bound)
    second.run()
    descent.falls += [[0.0] * len(descent.targets)] * len(second.falls)
    # Rounding adds about eps / λ_min along the null space, where no gradient shows it.
    drift = EPS * min(second.directions.inverse_trace, second.directions.inverse_norm)
    if not (second.converged and drift < LEAST_ACCURACY / 100):
        return None
    return Shortest(b=second.b * ratio[:, None], nullity=None, error=drift)


def warn_of_rank(descent: Descent, tied: Ints, shortest: bool) -> None:
    data = descent.operator.data
    one_hot = descent.operator.one_hot
    if one_hot is not None and not descent.settings.alpha:
        tied = np.union1d(tied, one_hot.columns)
    names = data.schema.names
    constant = np.flatnonzero(descent.operator.inverse == 0)
    findings = []
    if len(constant) and not descent.settings.alpha:
        findings.append(constant_columns([names[j] for j in constant], data.intercept))
    if len(tied):
        outcome = " They get the solution of minimum norm." if shortest else ""
        findings.append(
            Message(
                f"These columns depend on each other: {listing([names[j] for j in tied])}.{outcome} Leave "
                "some out, or raise ",
                Keyword("alpha"),
                ".",
            )
        )
    if findings:
        warn(Message.joined(findings), RankWarning)
