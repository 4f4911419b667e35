"""Gradient descent for min Σw·r² + α‖b‖², without a p × p matrix.

An epoch proposes a direction: the gradient or, with batches, where their variance-reduced steps lead. One
read gives its product with the Hessian. With a rate of the user's, the step is taken as it is. Otherwise the
loss is minimised exactly over that direction, the gradient and the recent directions, so that it never rises:
conjugate gradients, with the batches as a preconditioner.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..._backends.descent import Steps
from ..._errors import ConvergenceWarning, RankWarning, constant_columns, listing, warn
from ..._messages import Keyword, Message, Remedy
from ..._model.estimate import Estimate
from ..._numerics.norms import norm, norms, unit_columns
from ..._reductions.column_stats import ColumnStats, column_stats
from ..._reductions.passes import reduce_to_factor
from ..._solvers.null_space import sampled_dependence, shortened
from ..._solvers.ridge import Ridge
from ..._sources.dataset import Dataset
from ..._types import EPS, Floats, Ints
from ..direct import refine_as_asked
from .conjugate import LEAST_ACCURACY, Directions, Probe, Search, minimise
from .operator import Operator

_CORRELATED = 4.0  # with λ_max below this, batches take more time and save no reads
_MAX_PROBES = 24
_MAX_QR_COLUMNS = 4096
_LEAST_CONSTANT_EPOCHS = 100
_SAME_FIT = 1e-9  # how far a step along the null space may move the fitted values, beside the spread of y

_NOT_SHORTEST = Message(
    "Gradient descent found a least-squares solution, but did not reach the one of minimum norm. Raise ",
    Keyword("max_epochs"),
    ", or give the columns that depend on each other like scales.",
)


@dataclass(frozen=True)
class Settings:
    alpha: float
    batch: int | str | None
    rate: float | None
    max_epochs: int
    tol: float
    seed: int


def descend(data: Dataset, settings: Settings) -> tuple[Estimate, Floats, bool]:
    """Return the estimate, the loss of each target after each epoch, and whether it converged."""
    data.require_rereadable("Gradient descent")
    stats = column_stats(data)
    operator = Operator.of(data, stats, settings.alpha)
    descent = _Descent(operator, stats, settings)
    descent.run()
    converged = descent.converged
    b = _columns([search.b for search in descent.targets])
    rss = np.array([search.rss for search in descent.targets])
    tied = descent.probes[0].dependent() if descent.probes else np.arange(0)
    if not converged:
        warn(_why_not(descent), ConvergenceWarning)
    shortest = _shortest(descent, stats, tied, b)
    _warn_of_rank(descent, data, tied, shortest is not None)
    if shortest is None:
        if converged:
            warn(_NOT_SHORTEST, ConvergenceWarning)
        converged = False
        shortest = _Shortest(b=b, nullity=None)
    b = shortest.b

    # The losses are added up from the last one back, so that a loss near zero keeps its digits.
    steps = np.array([rss + operator.penalty @ b**2, *descent.falls[:0:-1]])
    history = np.cumsum(steps, axis=0)[::-1] * operator.unit * operator.unit
    columns = min(int(np.count_nonzero(operator.inverse)), stats.moments.n - data.intercept)
    if shortest.nullity:
        columns = int(np.count_nonzero(operator.inverse)) - shortest.nullity
    # The trace of the hat matrix, or a rank that the searches have not shown, would take a p × p matrix.
    is_counted = not settings.alpha and shortest.nullity is not None
    spans_constant = not data.intercept and _spans_constant(descent, stats, b)
    estimate = Estimate(
        line=operator.line(b),
        moments=stats.moments,
        intercept=data.intercept,
        method="descent",
        residual_norm=np.sqrt(rss) * operator.total_norm,
        total_norm=operator.total_norm,
        model_df=columns + data.intercept,
        target_df=None if is_counted else np.full(len(rss), np.nan),
        centred_norm=stats.norms[operator.p :] if spans_constant else None,
    )
    return estimate, history, converged


class _Descent:
    """The searches of one fit, which share their reads of the data."""

    def __init__(self, operator: Operator, stats: ColumnStats, settings: Settings) -> None:
        self.operator = operator
        self.settings = settings
        batch = stats.batch if isinstance(settings.batch, str) else settings.batch
        self.batch = batch if batch is not None and batch < stats.longest else None
        self.directions = Directions(operator, len(operator.unit) + 1)
        self.targets = [Search(self.directions, settings.tol) for _ in operator.unit]
        self.probes = [Probe(self.directions, settings.seed)] if self.directions.needs_probe else []
        self.falls: list[list[float]] = []
        """The decrease of each target's loss in each epoch."""
        self.out_of_epochs = False

    @property
    def converged(self) -> bool:
        return all(search.converged for search in (*self.targets, *self.probes))

    def run(self) -> None:
        """Go through rounds until every search has finished."""
        while unfinished := [search for search in (*self.targets, *self.probes) if not search.finished]:
            self._start_round()
            epochs_before = len(self.falls)
            active = _in_round(unfinished)
            while active and self._has_epochs():
                self._epoch(active, unfinished)
                active = _in_round(unfinished)
            if not active:
                self._end_round()
            elif len(self.falls) == epochs_before:
                # The epochs ran out in the round before. This one has only measured where they led.
                self.out_of_epochs = True
                for search in unfinished:
                    search.stop()

    def null_probes(self, count: int) -> list[Probe]:
        """Send more probes after the end, and return those that stop in the null space."""
        self.probes = [Probe(self.directions, (self.settings.seed, i + 1)) for i in range(count)]
        self.run()
        return [probe for probe in self.probes if probe.is_null]

    def _has_epochs(self) -> bool:
        return len(self.falls) < self.settings.max_epochs

    def _start_round(self) -> None:
        searches = self.targets + [probe for probe in self.probes if not probe.finished]
        products, rss = self.operator.residuals(_columns([search.b for search in searches]), "Residuals")
        for t, search in enumerate(searches):
            if not search.finished:
                search.start_round(products[:, t], float(rss[t]))

    def _end_round(self) -> None:
        for probe in self.probes:
            probe.end_round()
        # Until the probes have finished, the errors of the targets have no bound.
        if all(probe.finished for probe in self.probes):
            for search in self.targets:
                if not search.finished:
                    search.end_round()

    def _epoch(self, active: list[Search], unfinished: list[Search]) -> None:
        rate = self.settings.rate
        label = f"Epoch {len(self.falls) + 1}"
        targets = [search for search in active if search in self.targets]
        if rate is None:
            self._conjugate_epoch(active, unfinished, label)
        elif targets:
            self._plain_epoch(targets, rate, label)
        else:  # Only probes are left, and the user's rate is not meant for them.
            self._conjugate_epoch(active, active, label)
        self.falls.append([search.fall for search in self.targets])
        for search in self.targets:
            search.fall = 0.0
        if rate is not None:
            self._check_rate(rate)

    def _steps(self, batch: int, rate: float) -> Steps:
        return Steps(batch, float(rate), self.settings.rate is None, (self.settings.seed, len(self.falls)))

    def _conjugate_epoch(self, active: list[Search], searches: list[Search], label: str) -> None:
        """Minimise over the gradients and, with batches, over where their steps lead."""
        directions = self.directions
        proposers: list[Search] = []
        proposals: list[Floats] = []
        wanted = self.settings.batch != "auto" or directions.largest_eigenvalue > _CORRELATED
        if self.batch is not None and wanted and self.settings.rate is None:
            gradients = _columns([search.gradient for search in active])
            V = unit_columns(directions.conjugate(gradients))[0]
            steps = self._steps(self.batch, self._batch_rate(self.batch))
            ends, sums = self.operator.svrg_epoch(gradients, steps, V, label)
            minimise(directions, active, searches, V, *sums)
            proposals = [ends[:, t] for t, search in enumerate(active) if not search.round_over]
            active = _in_round(active)
            proposers = active
        if active:
            candidates = _columns([search.gradient for search in active] + proposals)
            V = unit_columns(directions.conjugate(candidates))[0]
            minimise(directions, active + proposers, searches, V, *self.operator.products(V, label))

    def _batch_rate(self, batch: int) -> float:
        """Return one over a batch's curvature, which is about λ_max + trace / batch."""
        trace = float(self.operator.share @ self.operator.share)
        # The trace bounds λ_max until the first epoch has given an estimate.
        largest = self.directions.largest_eigenvalue if self.falls else max(trace, 1.0)
        return 1 / (largest + trace / batch)

    def _plain_epoch(self, active: list[Search], rate: float, label: str) -> None:
        """Take the step that the user's rate gives."""
        gradients = _columns([search.gradient for search in active])
        d = rate * gradients
        if self.batch is not None:
            d = self.operator.svrg_epoch(gradients, self._steps(self.batch, rate), gradients[:, :0], label)[0]
        if not np.abs(d).max() < 1e100:
            raise _diverged(rate, len(self.falls) + 1)
        V, lengths = unit_columns(d)
        products, squares = self.operator.products(V, label)
        for search, v, product, square, length in zip(active, V.T, products.T, squares, lengths, strict=True):
            image, curvature = self.directions.curvature(v, product, square)
            search.move(length * v, length * image, length * (2 * search.gradient @ v - length * curvature))

    def _check_rate(self, rate: float) -> None:
        """Raise if a loss has risen three times running, is far above its start of 1, or ends above that."""
        rising = len(self.falls) >= 3 and (np.array(self.falls[-3:]) < 0).all(axis=0).any()
        limit = 1e6 if self._has_epochs() else 1 + 1e-9
        if rising or not max(search.loss for search in self.targets) <= limit:
            raise _diverged(rate, len(self.falls))


@dataclass(frozen=True, kw_only=True)
class _Shortest:
    b: Floats
    nullity: int | None
    """How many of the columns that vary depend on others, if that is known."""


def _shortest(descent: _Descent, stats: ColumnStats, tied: Ints, b: Floats) -> _Shortest | None:
    """Return the solution of minimum norm in the user's units, or None if it is out of reach.

    Steps from 0 never enter the null space of A, so they end at the solution that is shortest in the units in
    which they are taken. A small null space is found by more probes, and a large one takes a second descent.
    Units that are too far apart for either take QR.
    """
    if not len(tied):
        return _Shortest(b=b, nullity=0)
    scales = descent.operator.inverse[tied]
    if np.ptp(scales) <= 64 * EPS * scales.max():
        return _Shortest(b=b, nullity=None)
    if not descent.converged:
        return None
    return (
        _shortest_by_probes(descent, stats, tied, b)
        or _shortest_by_descent(descent, stats, tied)
        or _shortest_by_qr(descent.operator, descent.settings.alpha)
    )


def _shortest_by_probes(descent: _Descent, stats: ColumnStats, tied: Ints, b: Floats) -> _Shortest | None:
    operator = descent.operator
    count = min(len(tied) + 1, descent.directions.max_searches, _MAX_PROBES)
    least_nullity = np.count_nonzero(operator.inverse) - stats.moments.n
    probes = descent.null_probes(count) if least_nullity < count else []
    if not probes:
        return None
    error = float(np.hypot.reduce([probe.null_error for probe in probes]))
    dependence = sampled_dependence(np.array([probe.b for probe in probes]), error)
    if dependence is None:
        return None
    shortest = shortened(b, dependence, operator.inverse)
    V, lengths = unit_columns(shortest - b)
    change_of_fit = np.sqrt(operator.products(V, "Residuals")[1]) * lengths
    if not (change_of_fit <= _SAME_FIT).all():
        return None
    return _Shortest(b=shortest, nullity=len(dependence.dependent))


def _shortest_by_descent(descent: _Descent, stats: ColumnStats, tied: Ints) -> _Shortest | None:
    """Descend again, with the dependent columns in one unit."""
    operator = descent.operator
    epochs_left = descent.settings.max_epochs - len(descent.falls)
    if not epochs_left:
        return None
    settings = replace(descent.settings, rate=None, max_epochs=epochs_left)
    second = _Descent(operator.in_one_unit(tied), stats, settings)
    second.run()
    descent.falls += [[0.0] * len(descent.targets)] * len(second.falls)
    # Rounding adds about eps / λ_min along the null space, where no gradient shows it.
    if not (second.converged and EPS * second.directions.inverse_norm < LEAST_ACCURACY / 100):
        return None
    ratio = np.divide(
        second.operator.inverse, operator.inverse, out=np.ones(operator.p), where=operator.inverse > 0
    )
    return _Shortest(b=_columns([search.b * ratio for search in second.targets]), nullity=None)


def _shortest_by_qr(operator: Operator, alpha: float) -> _Shortest | None:
    if operator.p + len(operator.unit) > _MAX_QR_COLUMNS:
        return None
    data = replace(operator.data, matrix_free=False)
    solution = refine_as_asked(Ridge(alpha)(reduce_to_factor(data, "tsqr"), data.intercept), data, "auto")
    scale = np.outer(operator.inverse, operator.unit)
    b = np.divide(solution.slopes(), scale, out=np.zeros_like(scale), where=scale > 0)
    return _Shortest(b=b, nullity=len(solution.system.rank.dependent))


def _spans_constant(descent: _Descent, stats: ColumnStats, b: Floats) -> bool:
    """Tell whether X spans a constant: whether its centred columns cancel along a c with mean·c ≠ 0."""
    operator = descent.operator
    p = operator.p
    mean = stats.moments.mean.hi
    centred = Operator.of(replace(operator.data, intercept=True), stats, 0.0)
    if mean[:p][centred.inverse == 0].any():
        return True
    # Least squares leaves residuals of mean zero, if it can fit a constant.
    mean_residual = mean[p:] / operator.unit - (mean[:p] * operator.inverse) @ b
    tolerance = 100 * max(descent.settings.tol, LEAST_ACCURACY) * (1 + norms(b, 0))
    if not descent.settings.alpha and descent.converged and (np.abs(mean_residual) > tolerance).any():
        return False
    epochs = max(2 * len(descent.falls), _LEAST_CONSTANT_EPOCHS)
    search = _Descent(centred, stats, replace(descent.settings, rate=None, max_epochs=epochs))
    for target in search.targets:
        target.finished = True
    level = mean[:p] * centred.inverse
    return any(abs(level @ probe.b) > norm(level) * probe.null_error for probe in search.null_probes(1))


def _in_round(searches: list[Search]) -> list[Search]:
    return [search for search in searches if not search.round_over]


def _columns(vectors: list[Floats]) -> Floats:
    return np.array(vectors).T


def _diverged(rate: float, epoch: int) -> ValueError:
    return ValueError(
        Message(
            "Gradient descent diverged with ",
            Keyword("learning_rate", rate),
            f": the loss was rising in epoch {epoch}. Lower it, or pass ",
            Keyword("learning_rate", "auto"),
            ".",
        )
    )


def _warn_of_rank(descent: _Descent, data: Dataset, tied: Ints, shortest: bool) -> None:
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


def _why_not(descent: _Descent) -> str:
    settings = descent.settings
    if not descent.out_of_epochs:
        return Message(
            "Gradient descent stopped short, since the columns are nearly dependent: the coefficients "
            f"may be off by more than {max(settings.tol, LEAST_ACCURACY):g}. Use ",
            Remedy.DIRECT_METHOD,
            ", or raise ",
            Keyword("alpha"),
            ".",
        )
    remedy = (
        Message("use ", Remedy.DIRECT_METHOD)
        if settings.rate is None
        else Message("pass ", Keyword("learning_rate", "auto"))
    )
    return Message(
        "Gradient descent did not reach ",
        Keyword("tol", settings.tol, spec="g"),
        " in ",
        Keyword("max_epochs", settings.max_epochs),
        ". Raise either, or ",
        remedy,
        ".",
    )
