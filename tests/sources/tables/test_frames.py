"""What the reader of a frame keeps from one read to the next."""

import numpy as np
import pandas as pd

import lsq_scale as lsq
from lsq_scale._sources.tables import kept
from lsq_scale._sources.tables.decode import Decoder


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
