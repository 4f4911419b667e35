"""The index of a pandas frame, and what its reader keeps from one read to the next."""

import numpy as np
import pandas as pd
import pytest

import lsq_scale as lsq
from lsq_scale._sources.tables import kept
from lsq_scale._sources.tables.decode import Decoder
from tests.optional import optional
from tests.samples import assert_same_fit, sample

dd = optional("dask.dataframe")


def test_the_levels_of_an_index_serve_as_columns():
    flat = sample()[["y", "x", "a", "i"]]
    panel = flat.set_index(["a", "i"])
    fit = lsq.ols("y ~ x + i | a", panel, cluster="i", where="a != 'no such level'")
    assert_same_fit(fit, lsq.ols("y ~ x + i | a", flat, cluster="i"))
    np.testing.assert_array_equal(fit.predict(panel), fit.predict(flat))
    assert_same_fit(lsq.ols("y ~ x + a", iter([panel[:90], panel[90:]])), lsq.ols("y ~ x + a", flat))
    assert lsq.ols("y ~ .", panel).names == ["x"]


def test_a_column_comes_before_an_index_of_its_name():
    flat = sample()[["y", "x", "z"]]
    shadowed = flat.set_index("z").rename_axis("x")
    assert_same_fit(lsq.ols("y ~ x", shadowed), lsq.ols("y ~ x", flat))


def test_the_index_of_a_dask_frame_is_no_column():
    lazy = dd.from_pandas(sample()[["y", "x", "z"]].set_index("z"), npartitions=2)
    assert lsq.ols("y ~ .", lazy).names == ["x"]
    with pytest.raises(ValueError, match="no column 'z'"):
        lsq.ols("y ~ z", lazy)


def test_keys_are_converted_once_if_they_alone_have_room(monkeypatch):
    n = 600
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((n, 6)), columns=list("yabcde"))
    frame["firm"] = [f"firm {each}" for each in rng.integers(20, size=n)]
    decoded = []
    decode = Decoder.decode
    monkeypatch.setattr(Decoder, "decode", lambda *given: decoded.append(given[1].n) or decode(*given))

    def fitted(room):
        monkeypatch.setattr(kept, "_MAX_BYTES", 8 * room)
        monkeypatch.setattr(kept, "_MAX_VALUES", 2 * room)
        decoded.clear()
        return lsq.ols("y ~ a + b + c + d + e | firm", frame, cluster="firm")

    once = fitted(room=n)
    assert sum(decoded) == n
    again = fitted(room=n - 1)
    assert sum(decoded) == again.passes * n > n
    np.testing.assert_array_equal(once.stderr, again.stderr)
