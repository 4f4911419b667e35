"""The axes of plots whose values span many decades."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import lsq_scale as lsq
from lsq_scale import plot

X = np.linspace(0, 1, 20)


def test_an_alpha_of_zero_has_a_place_and_errors_take_a_log_scale():
    ax = plot.cv(lsq.ridge_cv(X, X + np.sin(40 * X) / 1000, [0.0, 1.0, 100.0]), Figure().add_subplot())
    assert (ax.get_xscale(), ax.get_yscale()) == ("symlog", "log")


def test_values_too_far_apart_to_draw():
    with pytest.raises(ValueError, match="values to plot exceed 1e308"):
        plot.fitted(lsq.ols(X, X), [0.0, 1.0], [-1e308, 1e308], Figure().add_subplot())
