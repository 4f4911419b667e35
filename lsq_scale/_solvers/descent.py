"""Gradient descent for min Σw·r² + α‖b‖², without a p × p matrix.

An epoch proposes a direction: the gradient or, with batches, where their variance-reduced steps lead. One
read gives its product with the Hessian. With a rate of the user's, the step is taken as it is. Otherwise the
loss is minimised exactly over that direction, the gradient and the recent directions, so that it never rises:
conjugate gradients, with the batches as a preconditioner.
"""

from dataclasses import dataclass

import numpy as np

from .._backends.descent import Steps
from .._double import norms
from .._errors import ConvergenceWarning, warn
from .._sources.dataset import Dataset
from .._summary.operator import Operator
from .._summary.spread import spread_pass
from .._types import Floats
from .estimate import Estimate
from .search import Search

_MEMORY_VALUES = 2**21
_MOST_DIRECTIONS = 256
_CORRELATED = 4.0  # with λ_max below this, batches take more time and save no reads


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
    spread = spread_pass(data)
    operator = Operator.of(data, spread, settings.alpha)
    batch = spread.batch if isinstance(settings.batch, str) else settings.batch
    batch = batch if batch is not None and batch < spread.longest else None
    k = len(operator.unit)
    memory = int(np.clip(_MEMORY_VALUES // max(operator.p * k, 1), 2, _MOST_DIRECTIONS))
    searches = [Search(operator, settings.tol, memory) for _ in range(k)]

    falls: list[list[float]] = []
    while unfinished := [search for search in searches if not search.finished]:
        products, rss = operator.residuals(_solution(searches), "Residuals")
        for t, search in enumerate(searches):
            if not search.finished:
                search.restart(products[:, t], float(rss[t]))
        while len(falls) < settings.max_epochs and (active := [s for s in unfinished if not s.solved]):
            if settings.rate is None:
                _accelerated_epoch(operator, active, batch, settings, len(falls))
            else:
                _plain_epoch(operator, active, batch, settings.rate, settings.seed, len(falls))
            falls.append([search.fall for search in searches])
            for search in searches:
                search.fall = 0.0
            if settings.rate is not None:
                _check_rate(settings.rate, searches, falls, last=len(falls) == settings.max_epochs)
        for search in unfinished:
            search.judge()

    converged = all(search.converged for search in searches)
    if not converged:
        warn(_why_not(searches, settings), ConvergenceWarning)
    b, rss = _solution(searches), np.array([search.rss for search in searches])
    # Counted back from the end, so that a loss near zero keeps its digits.
    steps = np.array([rss + operator.penalty @ b**2, *falls[:0:-1]])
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


def _solution(searches: list[Search]) -> Floats:
    return np.column_stack([search.b for search in searches])


def _unit(V: Floats) -> tuple[Floats, Floats]:
    lengths = norms(V, 0)
    return V / np.where(lengths > 0, lengths, 1.0), lengths


def _conjugate(active: list[Search], proposals: list[Floats]) -> Floats:
    """Return the targets' proposals side by side, each without what its search has covered."""
    return _unit(np.column_stack([s.conjugate(d[:, t]) for t, s in enumerate(active) for d in proposals]))[0]


def _minimise(active: list[Search], V: Floats, found: tuple[Floats, ...]) -> None:
    parts = (np.split(array, len(active), axis=-1) for array in (V, *found))
    for search, *own in zip(active, *parts, strict=True):
        search.minimise(*own)


def _gradients(active: list[Search]) -> Floats:
    return np.column_stack([search.gradient for search in active])


def _accelerated_epoch(
    operator: Operator, active: list[Search], batch: int | None, settings: Settings, done: int
) -> None:
    label, top, proposals = f"Epoch {done + 1}", max(search.top for search in active), []
    if batch is not None and (settings.batch != "auto" or top > _CORRELATED):
        # A batch's curvature is about λ_max + trace / batch. The trace bounds λ_max until that is known.
        trace = float(operator.share @ operator.share)
        steps = Steps(
            batch, 1 / ((top if done else max(trace, top)) + trace / batch), True, (settings.seed, done)
        )
        gradients = _gradients(active)
        V = _conjugate(active, [gradients])
        d, found = operator.walk(gradients, steps, V, label)
        _minimise(active, V, found)
        going = [t for t, search in enumerate(active) if not search.solved]
        active, proposals = [active[t] for t in going], [d[:, going]]
    if active:
        V = _conjugate(active, [_gradients(active), *proposals])
        _minimise(active, V, operator.products(V, label))


def _plain_epoch(
    operator: Operator, active: list[Search], batch: int | None, rate: float, seed: int, done: int
) -> None:
    label, gradients = f"Epoch {done + 1}", _gradients(active)
    d = rate * gradients
    if batch is not None:
        d = operator.walk(gradients, Steps(batch, rate, False, (seed, done)), gradients[:, :0], label)[0]
    if not np.abs(d).max() < 1e100:
        raise _diverged(rate, done + 1)
    V, lengths = _unit(d)
    products, squares = operator.products(V, label)
    for t, search in enumerate(active):
        search.follow(V[:, t], products[:, t], float(squares[t]), float(lengths[t]))


def _check_rate(rate: float, searches: list[Search], falls: list[list[float]], last: bool) -> None:
    """Raise if a loss has risen three times running or is far above its start of 1, or ends above that."""
    rising = len(falls) >= 3 and (np.array(falls[-3:]) < 0).all(axis=0).any()
    if rising or not max(search.loss for search in searches) <= (1 + 1e-9 if last else 1e6):
        raise _diverged(rate, len(falls))


def _diverged(rate: float, epoch: int) -> ValueError:
    return ValueError(
        f"Gradient descent diverged with learning_rate={rate!r}: the loss was rising in epoch {epoch}. "
        'Lower it, or pass learning_rate="auto".'
    )


def _why_not(searches: list[Search], settings: Settings) -> str:
    error = max(search.error for search in searches)
    if error < np.inf:
        return (
            f"Gradient descent stopped with a relative error of up to {error:.0e}, since the columns are "
            "nearly dependent. Use ols or ridge, or give alpha a positive value."
        )
    remedy = "use ols or ridge" if settings.rate is None else 'pass learning_rate="auto"'
    return (
        f"Gradient descent did not reach tol={settings.tol:g} in max_epochs={settings.max_epochs}. "
        f"Raise either, or {remedy}."
    )
