import pytest

from lsq_scale._sources.tables import csv
from tests.servers import web  # noqa: F401  (a fixture)


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def small_batches(monkeypatch):
    """Make a file of some kilobytes behave as one of many megabytes does."""
    monkeypatch.setattr(csv, "_BATCH", 700)
    monkeypatch.setattr(csv, "_SAMPLE", 500)
