"""Reading ranges of rows from every kind of array and frame, never the whole at once."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._backends import backend_of, is_instance, is_sparse
from .._backends.exact_columns import EXACT
from .._errors import require
from .._numerics.double import Double
from .._types import Array
from .long_numbers import lost_by_integers
from .values import (
    Values,
    as_values,
    check_type,
    extended_values,
    is_read_as_it_is,
    join,
    refuse_type,
    sparse_values,
)

_DLPACK_CUDA = (2, 13)  # device memory and managed memory


@dataclass(frozen=True)
class Operand:
    """X, y or the weights, as the user gave them."""

    shape: tuple[int, ...]
    read: Callable[[int, int], Values]
    names: tuple[str, ...] | None = None
    grain: int = 1
    """The rows that are stored together, and are best read together."""
    density: float = 1.0
    """The share of the values that is stored."""
    in_place: bool = False
    """Whether reading gives views, so that any number of rows can be read at once."""
    array: Array | None = None
    """The matrix of which those are views, if there is just one."""
    for_products: Callable[[], Operand] | None = None
    """For a sparse matrix: gives it as `Source.for_products` describes."""

    @property
    def width(self) -> int:
        return 1 if len(self.shape) == 1 else self.shape[1]


def operand(what: str, data: Any) -> Operand:
    """Wrap an array, a list, a frame or a column. ``what`` names it in messages."""
    if (type(data) is np.ndarray or is_instance(data, "cupy", "ndarray")) and data.dtype.isbuiltin == 1:
        check_shape(what, data.shape)  # the usual case, which is spared the tests for all the others
        return _array(what, data)
    if is_instance(data, "pandas", "DataFrame") or is_instance(data, "polars", "DataFrame"):
        return _frame(what, data)
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        return _table(what, [str(name) for name in data.column_names], data.columns, len(data))
    if is_column(data):
        name = getattr(data, "name", None)
        return replace(_column(what, data), names=None if name in (None, "") else (str(name),))
    if is_sparse(data):
        return _sparse(what, data)
    if isinstance(data, list | tuple | range):
        return _nested(what, data)
    if isinstance(data, memoryview):
        return operand(what, np.asarray(data))
    if not hasattr(data, "shape") or not hasattr(data, "__getitem__"):
        if (
            hasattr(data, "__array__")
            or hasattr(data, "__dlpack__")
            or hasattr(data, "__cuda_array_interface__")
        ):
            return operand(what, native(data))
        raise TypeError(f"{what} must be an array, a list or a data frame, not {type(data).__name__}.")
    check_shape(what, tuple(data.shape))
    if is_instance(data, "torch", "Tensor"):
        return _tensor(what, data)
    dtype = getattr(data, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.type.__module__ == "ml_dtypes" and "complex" not in dtype.name:
        # The narrow types of JAX, which a NumPy array may have too.
        eps = 0.0 if "int" in dtype.name else importlib.import_module("ml_dtypes").finfo(dtype).eps
        return _widened(what, data, lambda rows: rows.astype("float32"), float(eps))
    return _array(what, native(data) if is_instance(data, "jax", "Array") else data)


def side_by_side(parts: list[Operand]) -> Operand:
    """Join operands with the same rows into one, which copies only what is read."""
    shape = (parts[0].shape[0], sum(part.width for part in parts))
    in_place = all(part.in_place and isinstance(part.read(0, 0).array, np.ndarray) for part in parts)
    return Operand(
        shape, lambda start, stop: join([part.read(start, stop) for part in parts]), in_place=in_place
    )


def is_column(data: Any) -> bool:
    return (
        is_instance(data, "pandas", "Series", "Index")
        or is_instance(data, "pandas.api.extensions", "ExtensionArray")
        or is_instance(data, "polars", "Series")
        or is_instance(data, "pyarrow", "Array", "ChunkedArray")
    )


def native(data: Any) -> Array:
    """Return an array that a backend knows, sharing memory where the type allows."""
    if isinstance(data, np.ndarray) or is_instance(data, "cupy", "ndarray"):
        return data
    tensor = is_instance(data, "torch", "Tensor")
    if tensor:
        # torch exports no tensor that requires a gradient, and a lazily negated one without its sign.
        data = data.detach().resolve_conj().resolve_neg()
    if hasattr(data, "__dlpack_device__") and not hasattr(data, "null_count"):
        if int(data.__dlpack_device__()[0]) in _DLPACK_CUDA:
            return require("cupy", "cuda13").from_dlpack(data)
        if hasattr(data, "__array_namespace__") and not is_instance(data, "jax", "Array"):
            return data
        return np.from_dlpack(data.cpu() if tensor else data)
    if hasattr(data, "__cuda_array_interface__"):
        return require("cupy", "cuda13").asarray(data)
    return np.asanyarray(data)


def _native_temporary(rows: Any) -> Array:
    """Do as `native` does, for rows that may be freed as soon as our kernels are queued.

    Only CuPy's allocator waits its turn in CuPy's stream, so another library's GPU memory is copied.
    """
    array = native(rows)
    if array is rows or not is_instance(array, "cupy", "ndarray") or not array.size:
        return array
    with backend_of(array).on_device_of(array):
        copy = array.copy(order="K")
        require("cupy", "cuda13").cuda.get_current_stream().synchronize()
    return copy


def check_shape(what: str, shape: tuple[int, ...]) -> None:
    if len(shape) not in (1, 2):
        raise ValueError(f"{what} must have one or two dimensions, but its shape is {shape}.")


def _array(what: str, data: Any) -> Operand:
    """Arrays in memory, memory maps, and arrays that are read when sliced, such as Zarr's and HDF5's."""
    view = native(data[0:0, ...])
    check_type(what, view)
    if type(view) is type(data) and not np.ma.isMaskedArray(data) and is_read_as_it_is(data):
        whole = as_values(what, data, as_it_is=True)

        def read_view(start: int, stop: int) -> Values:
            return Values(whole.array[start:stop, :], whole.resolution)

        return Operand(tuple(data.shape), read_view, in_place=True, array=whole.array)

    def read(start: int, stop: int) -> Values:
        return as_values(what, _native_temporary(data[start:stop, ...]))

    chunks = getattr(data, "chunks", None)
    grain = chunks[0] if isinstance(chunks, tuple) and isinstance(chunks[0], int) else 1
    return Operand(tuple(data.shape), read, grain=grain)


def _tensor(what: str, data: Any) -> Operand:
    if str(data.layout) != "torch.strided":
        raise TypeError(f"{what} is a sparse torch tensor. Pass a dense one, or a SciPy sparse matrix.")
    if not any(name in str(data.dtype) for name in ("bfloat16", "float8")):
        return _array(what, native(data))
    return _widened(
        what, data, lambda rows: rows.float(), importlib.import_module("torch").finfo(data.dtype).eps
    )


def _widened(what: str, data: Any, widen: Callable[[Any], Any], eps: float) -> Operand:
    """Arrays of a type that NumPy cannot compute with, so that their own library converts each slice."""

    def read(start: int, stop: int) -> Values:
        values = as_values(what, _native_temporary(widen(data[start:stop])))
        return replace(values, resolution=np.full_like(values.resolution, eps))

    return Operand(tuple(data.shape), read)


def _nested(what: str, data: Any) -> Operand:
    shape = (len(data), *(np.shape(data[0]) if len(data) else ()))
    check_shape(what, shape)

    @functools.lru_cache(1)  # A list of one block is converted once, however many passes there are.
    def read(start: int, stop: int) -> Values:
        rows = data[start:stop]
        has_arrays = any(issubclass(kind, np.ndarray) for kind in set(map(type, rows)))
        try:
            masked = has_arrays and any(map(np.ma.is_masked, rows))
            array = (np.ma.array(rows) if masked else np.array(rows)).reshape(len(rows), *shape[1:])
        except ValueError:
            raise ValueError(
                f"The rows of {what} differ in length. Each must be as long as the first."
            ) from None
        values = as_values(what, array)
        return _with_integers(values, rows, len(shape)) if array.dtype == np.float64 else values

    return Operand(shape, read)


def _with_integers(values: Values, rows: Any, ndim: int) -> Values:
    """Give back the last digits of the integers in a list, which has floats too and so became floats."""
    long = np.flatnonzero((np.abs(values.array) >= EXACT).any(axis=0))
    if not len(long):
        return values
    given = Double.of(values.array)
    for j in long.tolist():
        column = rows if ndim == 1 else [row[j] for row in rows]
        given.lo[:, j] = lost_by_integers(column, given.hi[:, j])
    return extended_values(given)


def _frame(what: str, frame: Any) -> Operand:
    names = [str(name) for name in frame.columns]
    if is_instance(frame, "polars", "DataFrame"):
        return _table(what, names, frame.get_columns(), len(frame))
    first = frame.dtypes.iloc[0] if names else None
    if isinstance(first, np.dtype) and first.kind == "f" and (frame.dtypes == first).all():
        head = frame.iloc[:1].to_numpy()
        if np.may_share_memory(head, frame.iloc[:1, 0].to_numpy()):  # one array already
            return replace(_array(what, frame.to_numpy()), names=tuple(names))
    return _table(what, names, [column for _, column in frame.items()], len(frame))


def _table(what: str, names: list[str], columns: list[Any], n: int) -> Operand:
    if not names:
        return _array(what, np.empty((n, 0)))
    parts = [
        _column(f"Column {name!r} of {what}", column) for name, column in zip(names, columns, strict=True)
    ]
    return replace(side_by_side(parts), names=tuple(names))


def _column(what: str, column: Any) -> Operand:
    if is_instance(column, "polars", "Series"):
        if not (column.dtype.is_numeric() or str(column.dtype) == "Boolean"):
            raise refuse_type(what, column.dtype)
        if str(column.dtype).endswith("Int128"):
            raise TypeError(f"{what} holds 128-bit integers. Cast it to Int64 or Float64.")
        return Operand((len(column),), lambda start, stop: arrow_values(what, column[start:stop].to_arrow()))
    if is_instance(column, "pyarrow", "Array", "ChunkedArray"):
        arrow_values(what, column[:0])
        return Operand((len(column),), lambda start, stop: arrow_values(what, column[start:stop]))
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return _array(what, column.to_numpy())
    array = getattr(column, "array", column)
    if hasattr(dtype, "pyarrow_dtype"):
        return _column(what, array.__arrow_array__())
    if dtype.kind not in "biuf":
        raise refuse_type(what, dtype, dtype.kind)

    def read(start: int, stop: int) -> Values:
        rows = array[start:stop]
        plain = rows.to_numpy(dtype=np.dtype(dtype.type), na_value=0)
        return as_values(what, np.ma.array(plain, mask=np.asarray(rows.isna())))

    return Operand((len(column),), read)


def arrow_values(what: str, column: Any) -> Values:
    """Convert an Arrow column of numbers; a null is a missing value."""
    import pyarrow as pa

    from .buffers import as_one_array, exact_values_and_nulls

    types = pa.types
    tests = (types.is_integer, types.is_floating, types.is_boolean, types.is_decimal, types.is_null)
    if not any(test(column.type) for test in tests):
        raise refuse_type(what, column.type)
    values, nulls = exact_values_and_nulls(as_one_array(column))
    if isinstance(values, Double):
        return extended_values(values[:, None], resolution=0.0)
    if nulls is None:
        return as_values(what, values)
    if values.dtype.kind == "f":
        return as_values(what, np.where(nulls, np.nan, values))
    return as_values(what, np.ma.array(np.where(nulls, False, values), mask=nulls))


def _sparse(what: str, matrix: Any) -> Operand:
    from scipy import sparse

    check_shape(what, matrix.shape)
    check_type(what, matrix)
    shape = matrix.shape
    matrix = matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix
    by_column = matrix.format == "csc" and matrix.has_sorted_indices
    matrix = matrix if by_column else matrix.tocsr()

    def read(start: int, stop: int) -> Values:
        rows = (
            sparse.csr_array(_csc_rows(matrix, start, stop)) if by_column else _csr_rows(matrix, start, stop)
        )
        # SciPy keeps the answer for the whole matrix, so that no read need scan its rows again.
        if matrix.has_canonical_format:
            rows.has_canonical_format = True
        elif not rows.has_canonical_format:
            rows = rows.copy()
            rows.sum_duplicates()
        return sparse_values(rows) if what == "X" else as_values(what, rows.toarray())

    density = matrix.nnz / max(matrix.shape[0] * matrix.shape[1], 1)

    def for_products() -> Operand:
        whole = matrix.tocsr()
        # Repeated entries add up in the matrix's own type, and so in a product only if that is float64.
        if whole.dtype != np.float64 and not whole.has_canonical_format:
            whole = whole.copy()
            whole.sum_duplicates()

        @functools.cache
        def view(start: int, stop: int) -> Values:
            rows = _csr_rows(whole, start, stop)
            if max(rows.nnz, rows.shape[1]) < 2**31:  # The kernels would convert them at each pass.
                rows.indptr = rows.indptr.astype(np.int32, copy=False)
                rows.indices = rows.indices.astype(np.int32, copy=False)
            return sparse_values(rows)

        return Operand(shape, view, density=density, in_place=True)

    return Operand(shape, read, density=density, for_products=for_products)


def _csr_rows(matrix: Any, start: int, stop: int) -> Any:
    """Return a read-only view of some rows. SciPy's slices and its constructor would copy them."""
    from scipy import sparse

    stored = slice(matrix.indptr[start], matrix.indptr[stop])
    rows = sparse.csr_array((stop - start, matrix.shape[1]), dtype=matrix.dtype)
    rows.indptr = matrix.indptr[start : stop + 1] - matrix.indptr[start]
    rows.indices = matrix.indices[stored]
    rows.data = matrix.data[stored]
    rows.indices.flags.writeable = False
    rows.data.flags.writeable = False
    return rows


def _csc_rows(matrix: Any, start: int, stop: int) -> Any:
    """Cut rows from a CSC matrix by bisection in every column; SciPy would scan all of it each time."""
    from scipy import sparse

    def first_at(row: int) -> Any:
        low, high = matrix.indptr[:-1].astype(np.int64), matrix.indptr[1:].astype(np.int64)
        while (open_ := np.flatnonzero(low < high)).size:
            middle = (low[open_] + high[open_]) // 2
            before = matrix.indices[middle] < row
            low[open_[before]], high[open_[~before]] = middle[before] + 1, middle[~before]
        return low

    begin = first_at(start)
    counts = first_at(stop) - begin
    indptr = np.r_[0, np.cumsum(counts)]
    at = np.arange(indptr[-1]) + np.repeat(begin - indptr[:-1], counts)
    return sparse.csc_array(
        (matrix.data[at], matrix.indices[at] - start, indptr), (stop - start, len(counts))
    )
