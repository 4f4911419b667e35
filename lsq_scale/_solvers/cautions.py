"""The warnings that every solver shares."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

import numpy as np

from .._errors import AccuracyWarning, RankWarning, constant_columns, correct_digits, listing, warn
from .._messages import Keyword, Message
from .._numerics.norms import norm
from .._numerics.tolerances import INPUT_ROUNDING
from .._types import EPS
from .rank import Rank
from .system import TriangularSystem

Refinement: TypeAlias = Literal["done", "declined", "impossible"]

_REMEDIES: dict[Refinement, str] = {
    "done": "Refinement could not mend it: leave out a column that nearly depends on others.",
    "declined": Message("Refinement mends it: fit with ", Keyword("refine", "auto"), "."),
    "impossible": "Refinement mends it, but has to read the rows again: fit them as arrays, tables or files.",
}


def warn_of_digits(errors: Mapping[str, float], condition: float, refinement: Refinement) -> None:
    """``errors`` has the relative error of each result that falls short of its promise."""
    (first, error), *others = errors.items()
    rest = "".join(f", {name} {correct_digits(error)}" for name, error in others)
    warn(
        Message(
            f"{first.replace('the ', 'The ')} may have only {correct_digits(error)} correct digits{rest} "
            f"(condition number {condition:.1e}). ",
            _REMEDIES[refinement],
        ),
        AccuracyWarning,
    )


def warn_of_rank(rank: Rank, names: tuple[str, ...], intercept: bool, absorbed: bool = False) -> None:
    findings = []
    if len(rank.constant) and absorbed:
        spanned = listing([names[j] for j in rank.constant])
        findings.append(f"The fixed effects span these columns, which get 0: {spanned}.")
    elif len(rank.constant):
        findings.append(constant_columns([names[j] for j in rank.constant], intercept))
    if len(rank.dependent):
        findings.append(
            f"These columns depend on each other{', given the fixed effects' * absorbed}: "
            f"{listing([names[j] for j in rank.tied()])}. They get the "
            f"solution of minimum norm; leave out {len(rank.dependent):,} of them to identify the rest."
        )
    if findings:
        lead = f"X has rank {len(rank.independent):,} for {len(names):,} columns."
        warn(" ".join([lead, *findings, "Their standard errors are NaN."]), RankWarning)


def warn_of_narrow_types(system: TriangularSystem, names: tuple[str, ...]) -> None:
    """Warn of a direction that the rounding of a type narrower than float64 could have made.

    This is the rule for the rank, with that type's eps: ‖NG‖₂ > 1 for the noise N.
    """
    resolution = system.scaled.factor.moments.resolution
    if not np.count_nonzero(resolution > EPS):
        return
    used = system.rank.independent
    narrow = used[resolution[used] > EPS]
    noise = INPUT_ROUNDING / EPS * resolution[narrow] * system.scaled.raw[narrow]
    share = noise * system.row_norms[narrow]
    if norm(share) > 1 and np.linalg.norm(noise[:, None] * system.inverse_factor[narrow], 2) > 1:
        culprits = [names[j] for j in narrow[share > share.max() / 4]]
        warn(
            f"What sets {listing(culprits)} apart from the other columns, or from a constant, is no larger "
            f"than the rounding of the input's type (eps {resolution[narrow].max():.0e}). The fit is right "
            "for the values as given; store the data as float64 if they were rounded.",
            AccuracyWarning,
        )


def warn_of_narrow_fits(fits: str) -> None:
    """Do the same for so many groups or windows."""
    warn(
        f"In {fits}, what sets a column apart from the others, or from a constant, is no larger than the "
        "rounding of the input's type. The fits are right for the values as given; store the data as float64 "
        "if they were rounded.",
        AccuracyWarning,
    )
