"""What each of CuPy's own operations asks of the card, after the source of CuPy 14.2."""

import numpy as np

from . import cuda
from .counters import count

_JOINS = {"column_stack", "concatenate", "hstack", "stack", "vstack"}
_PRODUCTS = {"dot", "matmul", "__matmul__", "__rmatmul__", "tensordot"}
# Launches, and scalars that the host waits for, where an operation is not one kernel.
_COMPOSITE = {
    "allclose": (2, 0),
    "array_equal": (2, 0),
    "bincount": (5, 2),
    "lstsq": (12, 2),
    "nonzero": (3, 1),
    "norm": (3, 0),
    "std": (3, 0),
    "unique": (9, 1),
    "var": (2, 0),
}


def _arrays(value):
    if isinstance(value, list | tuple):
        return [array for part in value for array in _arrays(part)]
    return [value] if isinstance(value, np.ndarray) else []


def charge_scalar(size=4):
    """The host needs a number from the card, such as the length of a result."""
    count(downloaded=size)
    cuda.get_current_stream().synchronize()


def charge_call(name, arguments, options, result):
    """Count an operation, given the NumPy arrays that stood in for its operands and its result."""
    inputs = _arrays(arguments)
    outputs = _arrays(np.asarray(result) if isinstance(result, np.generic) else result)
    in_place = (name.startswith("__i") and name != "__invert__") or options.get("out") is not None
    views = (any(np.may_share_memory(output, given) for given in inputs) for output in outputs)
    if not in_place and all(views):
        return
    if name == "where" and len(arguments) == 1:
        name = "nonzero"
    launches, scalars = _COMPOSITE.get(name, (1, 0))
    if name in _JOINS and len(inputs) <= 8:
        launches = sum(array.size > 0 for array in inputs)
    elif name in _PRODUCTS:
        launches += sum(_is_copied_for_cublas(array, inputs) for array in inputs)
    elif name == "repeat" and len(inputs) > 1:
        scalars = 2
    if any(array.size for array in (inputs if scalars else outputs)):
        cuda.launched(f"cupy.{name.strip('_')}", launches)
        for _ in range(scalars):
            charge_scalar()


def _is_copied_for_cublas(array, operands):
    batched = any(operand.ndim > 2 for operand in operands)
    packed = array.flags.c_contiguous if batched else array.flags.forc
    return not packed or array.dtype != np.result_type(*operands)


def charge_indexing(name, key, size):
    """Count reading or writing so many values by an index that holds arrays."""
    if any(array.dtype == bool and array.size for array in _arrays(key)):
        cuda.launched("cupy.scan")
        charge_scalar()
    if size:
        cuda.launched(f"cupy.{name}")
