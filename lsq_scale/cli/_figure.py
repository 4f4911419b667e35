"""The figure of ``--plot``. It is drawn without pyplot, so it needs no display."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import click

from .. import Fit
from .._errors import require
from .._storage.atomic import replacing

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
_READING = ("where", "weights", "device", "threads", "read_options", "progress")


def _format(path: str) -> str:
    return os.path.splitext(path)[1][1:].lower()


def check(path: str) -> None:
    """Refuse a figure that could not be drawn."""
    if _format(path) not in _FORMATS:
        raise click.UsageError(f"--plot {path} must end in .png, .svg, .pdf or .jpg, which sets its format.")
    require("matplotlib.figure", "plot")


def draw(fit: Fit, paths: Sequence[str], keywords: Mapping[str, Any], path: str) -> None:
    """Draw every plot that applies. ``keywords`` are those with which the fit was made."""
    from matplotlib.figure import Figure

    from ..plot import overview

    reading = {name: keywords[name] for name in _READING if name in keywords}
    figure = overview(fit, list(paths), figure=Figure(), **reading)
    with replacing(path) as file:
        figure.savefig(file, format=_format(path), dpi=120)
