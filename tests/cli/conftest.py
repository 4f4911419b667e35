import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from lsq_scale.cli import main


def _no_constant(name):
    raise AssertionError(f"{name} is not JSON")


class Shell:
    """Runs the command in this process. An exception that would be a traceback fails the test."""

    def __call__(self, *arguments, code=0, **runner):
        result = CliRunner(**runner).invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.stderr
        return result

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout, parse_constant=_no_constant)

    def error(self, *arguments, code=1):
        result = self(*arguments, code=code)
        assert result.stdout == ""
        return result.stderr


@pytest.fixture
def shell():
    return Shell()


@pytest.fixture
def table(tmp_path, monkeypatch):
    """Work in a folder that holds this table as data.parquet. Rows 0, 7, 8 and 199 lack a."""
    rng = np.random.default_rng(5)
    frame = pd.DataFrame(
        {"a": rng.normal(size=200), "b": rng.normal(50, 9, 200), "w": rng.uniform(1, 3, 200)}
    )
    frame["c"], frame["g"] = rng.choice(["x", "y", "z"], 200), np.arange(200) % 10
    frame["y"] = 1 + 2 * frame.a + (frame.c == "z") + rng.normal(size=200) * np.exp(frame.a / 2)
    frame.loc[[0, 7, 8, 199], "a"] = np.nan
    monkeypatch.chdir(tmp_path)
    frame.to_parquet("data.parquet")
    return frame
