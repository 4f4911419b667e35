"""Names for the array types."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = Any
"""An array of any backend, wherever it lives."""

PerTarget: TypeAlias = Any
"""A float if y has one dimension, and else an array. A union would make every caller test which it is."""

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Codes: TypeAlias = NDArray[np.int32]
Bools: TypeAlias = NDArray[np.bool_]
Labels: TypeAlias = NDArray[Any]
"""Numbers, dates or durations in their own type; text and the rest as Python objects."""

EPS = 2.0**-52
