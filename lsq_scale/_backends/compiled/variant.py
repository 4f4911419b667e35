"""What names one piece of machine code."""

from typing import NamedTuple

ENTRY = "entry"
"""The name of a kernel's C function, ``void entry(int64 *arguments)``."""

WAITING = 256
"""The terms that a kernel collects before it adds them to a table. Its caller gives it room for them."""


class Variant(NamedTuple):
    """A function in `kernels`, and what it is compiled for."""

    module: str
    function: str
    dtype: str = ""
    """The type of the user's values, for a kernel that reads them."""
    checked: bool = False
    """Whether every access to memory is checked against its array's bounds."""
