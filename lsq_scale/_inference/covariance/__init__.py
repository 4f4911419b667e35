"""The covariances that come from the residuals, one to a file."""

from collections.abc import Collection
from typing import Any

from ..._messages import Message, Remedy
from .base import Sandwich
from .cluster import Clustered
from .heteroskedastic import Heteroskedastic

SANDWICHES: tuple[type[Sandwich[Any]], ...] = (Clustered, Heteroskedastic)
"""The first that takes a call's arguments is used."""


def sandwich_for(cov: object, keys: Collection[str]) -> Sandwich[Any] | None:
    """Return the covariance that ``cov`` and the keys that were given ask for; None for the classical one."""
    names = ["classical", *(name for each in SANDWICHES for name in each.names)]
    if not isinstance(cov, str) or cov not in names:
        *others, last = (f'"{name}"' for name in names)
        raise ValueError(
            Message(
                f"cov must be {', '.join(others)} or {last}, not {cov!r}. For clustered standard errors, "
                "pass the labels as ",
                Remedy.CLUSTER,
                ".",
            )
        )
    return next((found for each in SANDWICHES if (found := each.of(cov, keys))), None)
