"""scikit-learn's conventions for X, y and the weights, without copying or moving them."""

import numbers
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import DTypeLike
from sklearn.utils import check_array

from .._api.arguments import Options
from .._api.inputs import open_data
from .._backends import backend_of, is_instance
from .._backends.exact_columns import EXACT
from .._sources.dataset import Dataset
from .._types import Array, Floats


@dataclass(frozen=True, kw_only=True)
class Rows:
    """The arguments of ``fit``, as the library's functions take them."""

    X: Array
    y: Array
    options: Options

    @property
    def p(self) -> int:
        return int(self.X.shape[1])

    @property
    def n(self) -> int | None:
        """None where Dask has not counted them."""
        return self.X.shape[0] if isinstance(self.X.shape[0], int) else None

    def open(self) -> Dataset:
        return open_data(self.X, self.y, self.options)

    def host_weights(self) -> Floats | None:
        weights = self.options["weights"]
        return None if weights is None else np.asarray(on_host(weights), dtype=np.float64)


def converted(value: Array, name: str) -> Array:
    """Check what scikit-learn can check without copying, moving or unmasking it, and leave the rest."""
    is_pandas = is_instance(value, "pandas", "DataFrame", "Series")
    if is_pandas:
        as_it_is = all(dtype.kind in "biuf" for dtype in np.atleast_1d(value.dtypes))
    elif isinstance(value, np.ndarray):
        usual = value.dtype.kind == "f" and value.size and value.ndim == (2 if name == "X" else 1)
        as_it_is = (usual and type(value) is np.ndarray) or np.ma.isMaskedArray(value)
    else:
        as_it_is = hasattr(value, "shape") and not scipy.sparse.issparse(value)
    if as_it_is:
        return value
    array = check_array(
        value,
        accept_sparse=("csr", "csc"),
        dtype=np.float64 if is_pandas else "numeric",
        ensure_all_finite=False,  # the fit finds such values without a read of its own
        ensure_2d=name == "X",
        input_name=name,
    )
    if isinstance(value, list | tuple) and array.dtype == np.float64 and (np.abs(array) >= EXACT).any():
        return np.array(value, dtype=np.longdouble)  # in which integers beside floats keep their digits
    return array


def weights_for(y: Array, weights: Array) -> Array:
    """Return ``sample_weight`` with a value for each row, or None."""
    if weights is None:
        return None
    if isinstance(weights, numbers.Real):
        if not isinstance(y.shape[0], int):
            raise TypeError(
                "sample_weight must have a value for each row where the number of rows is unknown."
            )
        return np.broadcast_to(float(weights), y.shape[0])
    weights = converted(weights, "sample_weight")
    if len(weights.shape) != 1:
        raise ValueError(f"Sample weights must be 1D array or scalar, but their shape is {weights.shape}.")
    return weights


def is_on_host(value: Array) -> bool:
    """Tell whether scikit-learn's splitters and scorers can work on a value as it is."""
    frames = is_instance(value, "pandas", "DataFrame", "Series") or is_instance(
        value, "polars", "DataFrame", "Series"
    )
    return isinstance(value, np.ndarray) or scipy.sparse.issparse(value) or frames


def on_host(values: Array) -> Array:
    """Bring a vector, or a few columns, to NumPy."""
    if hasattr(values, "compute"):
        values = values.compute()
    if is_on_host(values) or not (
        is_instance(values, "cupy", "ndarray") or hasattr(values, "__array_namespace__")
    ):
        return np.asarray(values)
    return backend_of(values).to_host(values)


def result_dtype(X: Array) -> DTypeLike:
    """Return float32 if scikit-learn would work in that on X, and else float64."""
    types = set(X.dtypes) if hasattr(X, "dtypes") else {getattr(X, "dtype", None)}
    names = {str(dtype).rpartition(".")[2].lower() for dtype in types}
    narrow = {"float32", "float16", "int16", "uint16", "int8", "uint8", "bool"}
    return np.float32 if "float32" in names and names <= narrow else np.float64


def as_float32(values: Array) -> Array:
    if hasattr(values, "astype"):
        return values.astype(np.float32)
    xp = backend_of(values).xp
    return xp.astype(values, xp.float32)
