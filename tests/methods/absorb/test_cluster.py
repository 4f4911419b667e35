"""Fixed effects on a cluster of real worker processes."""

import numpy as np
import pytest

import lsq_scale as lsq
from lsq_scale._methods.absorb.within import Within
from tests.cluster import die_once
from tests.methods.absorb.panels import KEYS, Dummies, panel

FORMULA = "y ~ a + b | person + firm + year"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("lsq_scale._methods.direct.SMALL", 0)
    monkeypatch.setattr("lsq_scale._sources.tables.parts.SMALL_PART", 0)
    (tmp_path / "data").mkdir()
    frame = panel(islands=2)
    for number, rows in enumerate(np.split(frame.index, 10)):
        frame.loc[rows].to_parquet(tmp_path / "data" / f"{number}.parquet", index=False)
    return tmp_path / "data"


@pytest.mark.parametrize("read", [0, 1])
def test_a_killed_worker_changes_no_bit(read, client, folder, tmp_path):
    killed = tmp_path / "killed"

    expected = lsq.ols(FORMULA, folder, weights="w")
    client.register_plugin(die_once(read, killed), name="die-once")
    try:
        fit = lsq.ols(FORMULA, folder, weights="w")
        client.wait_for_workers(2, timeout=60)
    finally:
        client.unregister_worker_plugin("die-once")
    assert killed.exists() and fit.passes == 2
    Dummies.of(panel(islands=2), KEYS, weights="w").check(fit)
    assert (fit.coef.tobytes(), fit.stderr.tobytes()) == (expected.coef.tobytes(), expected.stderr.tobytes())
    assert all(fit.effects[key].equals(expected.effects[key]) for key in KEYS)


def test_the_effects_are_not_sent_with_each_task(client, folder, monkeypatch):
    """The scheduler runs in this process, and pickles each task apart for its worker."""
    pickled = []
    monkeypatch.setattr(Within, "__getstate__", lambda self: pickled.append(1) or vars(self), raising=False)
    assert lsq.ols(FORMULA, folder).passes == 2
    assert 1 <= len(pickled) <= 4  # of ten tasks
