"""Records for the results of a fitting function, to be made after its last pass over the data."""

from .._methods.absorb.effects import with_effects
from .._model.basis import PolynomialBasis
from .._model.covariance import classical
from .._model.estimate import Estimate
from .._model.records import FitRecord, ResultRecord
from .._sources.dataset import Dataset
from .._types import Floats


def fit_record(
    estimate: Estimate,
    data: Dataset | ResultRecord,
    *,
    alpha: float | Floats | None = None,
    l1_ratio: float | None = None,
    converged: bool | None = None,
    history: Floats | None = None,
    basis: PolynomialBasis | None = None,
) -> FitRecord:
    """Give an estimate its classical covariance, and the facts of the data or summary that it came from."""
    log = data.log if isinstance(data, Dataset) else data
    weights_name = data.column_names.get("weights") if isinstance(data, Dataset) else data.weights_name
    if isinstance(data, Dataset) and data.frequency:
        estimate = estimate.expanded()
    effects = None
    if isinstance(data, Dataset) and data.absorbed is not None:
        estimate, effects = with_effects(estimate, data.absorbed, data.schema.names)
        converged = data.absorbed.converged and converged is not False
    return FitRecord(
        schema=data.schema,
        n_dropped=log.n_dropped,
        device=log.device,
        passes=data.passes,
        weights_name=weights_name,
        estimate=estimate,
        covariance=classical(estimate),
        alpha=alpha,
        l1_ratio=l1_ratio,
        converged=converged,
        history=history,
        basis=basis,
        effects=effects,
    )
