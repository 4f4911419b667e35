"""Applying a fit to new rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._backends import backend_of, is_instance
from .._types import Array
from .inputs import open_features

if TYPE_CHECKING:
    from .fit import Fit


def predict(fit: Fit, X: Any) -> Array:
    data = open_features(X, fit._schema, {})
    values = data.map(fit._estimate.line.predict, len(fit._schema.targets), "Predicting")
    if is_instance(values, "cupy", "ndarray") and not is_instance(X, "cupy", "ndarray"):
        values = backend_of(values).to_host(values)
    return values[:, 0] if fit._schema.vector else values
