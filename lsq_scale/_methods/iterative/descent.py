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
from ..._model.estimate import Estimate
from ..._numerics.norms import unit_columns
from ..._reductions.column_stats import ColumnStats, column_stats
from ..._solvers.null_space import echelon, shortened
from ..._sources.dataset import Dataset
from ..._types import EPS, Floats, Ints
from .conjugate import LEAST_ACCURACY, Directions, Probe, Search, minimise
from .operator import Operator

_CORRELATED = 4.0  # with λ_max below this, batches take more time and save no reads
_MAX_PROBES = 24
_SAME_FIT = 1e-9  # how far a step along the null space may move the fitted values, beside the spread of y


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
    spread = column_stats(data)
    operator = Operator.of(data, spread, settings.alpha)
    descent = _Descent(operator, spread, settings)
    descent.run()
    converged = descent.converged
    b, rss = _columns([s.b for s in descent.targets]), np.array([s.rss for s in descent.targets])
    tied = descent.probes[0].dependent() if descent.probes else np.arange(0)
    shortest = _shortest(descent, spread, tied, b)
    b = b if shortest is None else shortest
    _warn_of_rank(descent, data, tied, shortest is not None)
    if not converged:
        warn(_why_not(descent), ConvergenceWarning)

    # Counted back from the end, so that a loss near zero keeps its digits.
    steps = np.array([rss + operator.penalty @ b**2, *descent.falls[:0:-1]])
    history = np.cumsum(steps, axis=0)[::-1] * operator.unit * operator.unit
    columns = min(int(np.count_nonzero(operator.inverse)), spread.moments.n - data.intercept)
    estimate = Estimate(
        operator.line(b),
        spread.moments,
        data.intercept,
        "descent",
        np.sqrt(rss) * operator.total_norm,
        operator.total_norm,
        columns + data.intercept,
    )
    return estimate, history, converged


class _Descent:
    """The searches of one fit, which share their reads of the data."""

    def __init__(self, operator: Operator, spread: ColumnStats, settings: Settings) -> None:
        self.operator, self.settings = operator, settings
        batch = spread.batch if isinstance(settings.batch, str) else settings.batch
        self.batch = batch if batch is not None and batch < spread.longest else None
        self.directions = directions = Directions(operator, len(operator.unit) + 1)
        self.targets = [Search(directions, settings.tol) for _ in operator.unit]
        self.probes = [] if directions.bounded else [Probe(directions, settings.seed)]
        self.searches: list[Search] = [*self.targets, *self.probes]
        self.falls: list[list[float]] = []
        """The decrease of each target's loss in each epoch."""
        self.out_of_epochs = False

    @property
    def converged(self) -> bool:
        return all(search.converged for search in self.searches)

    def run(self) -> None:
        while unfinished := [search for search in self.searches if not search.finished]:
            self._restart()
            before = len(self.falls)
            while (active := [s for s in unfinished if not s.solved]) and self._has_epochs():
                self._epoch(active, unfinished)
            if not active:
                for probe in self.probes:
                    probe.judge()
                if all(probe.finished for probe in self.probes):  # until then, errors cannot be bounded
                    for search in self.targets:
                        if not search.finished:
                            search.judge()
            elif len(self.falls) == before:
                self.out_of_epochs = True
                for search in unfinished:
                    search.stop()

    def probed(self, count: int) -> list[Probe]:
        """Send more probes after the end, and return those that stop in the null space."""
        probes = [Probe(self.directions, (self.settings.seed, i + 1)) for i in range(count)]
        self.probes, self.searches = probes, [*self.targets, *probes]
        self.run()
        return [probe for probe in probes if probe.found]

    def _has_epochs(self) -> bool:
        return len(self.falls) < self.settings.max_epochs

    def _restart(self) -> None:
        searches = self.targets + [probe for probe in self.probes if not probe.finished]
        products, rss = self.operator.residuals(_columns([search.b for search in searches]), "Residuals")
        for t, search in enumerate(searches):
            if not search.finished:
                search.restart(products[:, t], float(rss[t]))

    def _epoch(self, active: list[Search], unfinished: list[Search]) -> None:
        rate, label = self.settings.rate, f"Epoch {len(self.falls) + 1}"
        if rate is None:
            self._accelerated(active, unfinished, label)
        elif targets := [search for search in active if search in self.targets]:
            self._plain(targets, rate, label)
        else:
            self._accelerated(active, active, label)
        self.falls.append([search.fall for search in self.targets])
        for search in self.targets:
            search.fall = 0.0
        if rate is not None:
            self._check_rate(rate)

    def _steps(self, batch: int, rate: float) -> Steps:
        return Steps(batch, float(rate), self.settings.rate is None, (self.settings.seed, len(self.falls)))

    def _accelerated(self, active: list[Search], everyone: list[Search], label: str) -> None:
        directions, operator, owners, proposals = self.directions, self.operator, [], []
        wanted = self.settings.batch != "auto" or directions.top > _CORRELATED
        if self.batch is not None and wanted and self.settings.rate is None:
            # A batch's curvature is about λ_max + trace / batch. The trace bounds λ_max until that is known.
            trace = float(operator.share @ operator.share)
            top = directions.top if self.falls else max(trace, 1.0)
            gradients = _columns([search.gradient for search in active])
            V = unit_columns(directions.conjugate(gradients))[0]
            d, found = operator.svrg_epoch(
                gradients, self._steps(self.batch, 1 / (top + trace / self.batch)), V, label
            )
            minimise(directions, active, everyone, V, *found)
            proposals = [d[:, t] for t, search in enumerate(active) if not search.solved]
            active = owners = [search for search in active if not search.solved]
        if active:
            V = unit_columns(
                directions.conjugate(_columns([search.gradient for search in active] + proposals))
            )[0]
            minimise(directions, active + owners, everyone, V, *operator.products(V, label))

    def _plain(self, active: list[Search], rate: float, label: str) -> None:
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
        """Raise if a loss has risen three times running or is far above its start, or ends above that."""
        rising = len(self.falls) >= 3 and (np.array(self.falls[-3:]) < 0).all(axis=0).any()
        if rising or not max(s.loss for s in self.targets) <= (1e6 if self._has_epochs() else 1 + 1e-9):
            raise _diverged(rate, len(self.falls))


def _shortest(descent: _Descent, spread: ColumnStats, tied: Ints, b: Floats) -> Floats | None:
    """Return the solution of minimum norm in the user's units, or None if it is out of reach.

    Steps from 0 never enter the null space of A, so they end at the solution that is shortest in the units in
    which they are taken. A small null space is found by more probes, and a large one takes a second descent.
    """
    operator, settings = descent.operator, descent.settings
    if not len(tied) or np.ptp(operator.inverse[tied]) <= 64 * EPS * operator.inverse[tied].max():
        return b
    if not descent.converged:
        return None
    count = min(len(tied) + 1, descent.directions.room, _MAX_PROBES)
    if np.count_nonzero(operator.inverse) - spread.moments.n < count and (found := descent.probed(count)):
        blur = float(np.hypot.reduce([probe.blur for probe in found]))
        if (null := echelon(np.array([probe.b for probe in found]), blur)) is not None:
            short = shortened(b, null, operator.inverse)
            V, lengths = unit_columns(short - b)
            if (np.sqrt(operator.products(V, "Residuals")[1]) * lengths <= _SAME_FIT).all():
                return short
    if not (left := settings.max_epochs - len(descent.falls)):
        return None
    second = _Descent(operator.in_one_unit(tied), spread, replace(settings, rate=None, max_epochs=left))
    second.run()
    descent.falls += [[0.0] * len(descent.targets)] * len(second.falls)
    # No search sees what rounding adds along the null space, which is about eps / λ_min.
    if not (second.converged and EPS * second.directions.gain < LEAST_ACCURACY / 100):
        return None
    ratio = np.divide(
        second.operator.inverse, operator.inverse, out=np.ones(operator.p), where=operator.inverse > 0
    )
    return _columns([search.b * ratio for search in second.targets])


def _columns(vectors: list[Floats]) -> Floats:
    return np.array(vectors).T


def _diverged(rate: float, epoch: int) -> ValueError:
    return ValueError(
        f"Gradient descent diverged with learning_rate={rate!r}: the loss was rising in epoch {epoch}. "
        'Lower it, or pass learning_rate="auto".'
    )


def _warn_of_rank(descent: _Descent, data: Dataset, tied: Ints, shortest: bool) -> None:
    names, findings = data.schema.names, []
    if not descent.settings.alpha and len(constant := np.flatnonzero(descent.operator.inverse == 0)):
        findings.append(constant_columns([names[j] for j in constant], data.intercept))
    if len(tied):
        units = "" if shortest else " in standardised units, as that in their own was not reached"
        findings.append(
            f"These columns depend on each other: {listing([names[j] for j in tied])}. They get the solution "
            f"of minimum norm{units}. Leave some out, or raise alpha."
        )
    if findings:
        warn(" ".join(findings), RankWarning)


def _why_not(descent: _Descent) -> str:
    settings = descent.settings
    if not descent.out_of_epochs:
        return (
            "Gradient descent stopped short, since the columns are nearly dependent: the coefficients may "
            f"be off by more than {max(settings.tol, LEAST_ACCURACY):g}. Use ols or ridge, or raise alpha."
        )
    remedy = "use ols or ridge" if settings.rate is None else 'pass learning_rate="auto"'
    return (
        f"Gradient descent did not reach tol={settings.tol:g} in max_epochs={settings.max_epochs}. "
        f"Raise either, or {remedy}."
    )
