"""The command among pipes and terminals, and what it says."""

import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

import lsq_scale as lsq
from lsq_scale.cli import main

HEAVY = {"pandas", "pyarrow", "dask", "distributed", "formulaic", "rich", "cupy", "sklearn", "matplotlib"}


def run(*arguments, **options):
    """Run a real process, and return it with the names of the packages that it imported."""
    command = [sys.executable, "-X", "importtime", "-m", "lsq_scale", *arguments]
    buffered = {**os.environ, "PYTHONUNBUFFERED": ""}
    result = subprocess.run(command, stderr=subprocess.PIPE, text=True, env=buffered, timeout=120, **options)
    imported = set(re.findall(r"^import time:.*\| +(\w+)$", result.stderr, re.M))
    result.stderr = re.sub(r"(?m)^import time:.*\n", "", result.stderr)
    return result, imported


def test_help_imports_nothing_heavy():
    result, imported = run("fit", "--help", stdout=subprocess.PIPE)
    assert result.stdout.startswith("Usage: lsq-scale fit [OPTIONS] FORMULA PATH...")
    assert result.stdout.isascii()
    assert "click" in imported
    assert not HEAVY & imported


def test_a_closed_pipe_ends_a_fit_quietly_with_its_model_saved(table):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing) as pipe:
        result, imported = run("fit", "y ~ a", "data.parquet", "--save", "model.lsq", stdout=pipe)
    assert (result.returncode, result.stderr) == (141, "")
    assert lsq.load("model.lsq").n_rows == 196
    assert HEAVY & imported <= {"pyarrow", "rich"}


def test_a_terminal_that_lacks_a_character(shell, table):
    table.rename(columns={"a": "m²", "b": "東京"}).to_parquet("data.parquet")
    printed = shell("fit", "y ~ `m²` + 東京", "data.parquet", charset="ascii").stdout
    assert "m^2" in printed
    assert r"\u6771\u4eac" in printed
    refused = shell("fit", "y ~ w + I(2 * w)", "data.parquet", "--method", "gram", code=1, charset="cp1252")
    assert "X'X cannot" in refused.stderr


def test_info_and_version(shell, monkeypatch):
    pytest.importorskip("distributed")
    assert shell("--version").stdout == f"lsq-scale, version {lsq.__version__}\n"
    monkeypatch.setitem(sys.modules, "cupy", None)
    rows = {line[:12].strip(): line[12:] for line in shell("info").stdout.splitlines()}
    assert f"numpy {sys.modules['numpy'].__version__}" in rows["CPU"]
    assert "distributed" in rows["Dask"]
    assert "lsq_scale[cuda" in rows["GPU (CuPy)"]


def test_every_flag_is_in_the_manual():
    page = (Path(__file__).parents[2] / "docs" / "cli.md").read_text(encoding="utf-8")
    options = [each for command in main.commands.values() for each in command.params]
    flags = {name for each in options if isinstance(each, click.Option) for name in each.opts}
    assert flags <= set(re.findall(r"-[\w-]+", page))
