"""Every key of the saved format, beside the field that it fills. docs/format.md gives their meaning.

The keys are a promise to users: every later release reads them. Rename a field as you like, but never a key.
A new key is a `Maybe`, so that older files still load, and takes a new `VERSION`.
"""

import math

from ..._double import Double
from ..._inference.covariance import Covariance
from ..._solvers.estimate import Estimate
from ..._sources.base import Schema
from ..._summary.factor import Factor
from ..._summary.line import Line
from ..._summary.moments import Moments
from ..fit import Fit
from ..summary import Summary
from .kinds import Array, Count, Flag, Maybe, Names, Number, Record, Text

FORMAT = "lsq_scale"
VERSION = 1

_AMOUNT = Number("a finite number from 0", lambda value: 0 <= value < math.inf)
_DEVICE = Text(("cpu", "cuda"))


def _double(*shape: str, finite: bool = False) -> Record:
    array = Array(*shape, finite=finite)
    return Record(Double, {"high": ("hi", array), "low": ("lo", array)})


_COLUMNS = Record(
    Schema,
    {
        "names": ("names", Names("p")),
        "targets": ("targets", Names("k")),
        "named": ("named", Flag()),
        "vector": ("vector", Flag()),
    },
    {"a target, and no more for a vector": lambda s: len(s.targets) == 1 if s.vector else bool(s.targets)},
)

_MOMENTS = Record(
    Moments,
    {
        "n_rows": ("n", Count(1)),
        "weight_sum": ("weight", Number("a positive number", lambda value: 0 < value < math.inf)),
        "log_weight_sum": ("log_weights", Number()),
        "mean": ("mean", _double("p+k", finite=True)),
        "resolution": ("resolution", Array("p", finite=True)),
    },
)

_ESTIMATE = Record(
    Estimate,
    {
        "method": ("method", Text()),
        "intercept": ("intercept", Flag()),
        "line": (
            "line",
            Record(Line, {"shift": ("shift", Array("p+k")), "coef": ("coef", _double("1+p", "k"))}),
        ),
        "moments": ("moments", _MOMENTS),
        "residual_norm": ("residual_norm", Array("k")),
        "total_norm": ("total_norm", Array("k")),
        "model_df": ("model_df", _AMOUNT),
        "rank": ("rank", Maybe(Count())),
        "condition_number": ("condition", Maybe(Number())),
        "inverse_root": ("root", Maybe(Array("1+p", "r"))),
        "identified": ("identified", Maybe(Array("1+p", dtype="?"))),
    },
)

_COVARIANCE = Record(
    Covariance,
    {
        "kind": ("kind", Text()),
        "root": ("root", Array("t", "1+p", "q")),
        "scale": ("scale", Array("k")),
        "df": ("df", Number()),
    },
    {"one root, or one for each target": lambda c: len(c.root) in (1, len(c.scale))},
)

_FACTOR = Record(
    Factor,
    {
        "moments": ("moments", _MOMENTS),
        "triangle": ("R", Array("r", "p+k", finite=True)),
        "gram_noise": ("gram_noise", Array("p+k", finite=True)),
        "qr_noise": ("qr_noise", Array("p+k", finite=True)),
    },
    {"a triangle with no more rows than columns": lambda f: len(f.R) <= f.R.shape[1]},
)

_RUN = {
    "columns": ("_schema", _COLUMNS),
    "n_dropped": ("n_dropped", Count()),
    "device": ("device", _DEVICE),
    "passes": ("passes", Count()),
}

CONTENTS = {
    "fit": Record(
        Fit,
        {
            **_RUN,
            "estimate": ("_estimate", _ESTIMATE),
            "covariance": ("_covariance", Maybe(_COVARIANCE)),
            "alpha": ("alpha", Maybe(_AMOUNT)),
        },
    ),
    "summary": Record(Summary, {**_RUN, "intercept": ("_intercept", Flag()), "factor": ("_factor", _FACTOR)}),
}
