"""The default number of threads under a container's CPU quota."""

import os

import pytest

from lsq_scale._api.inputs import open_data
from lsq_scale._execution import quota, threads

V1 = "5:cpuacct:/\n4:cpu,cpuacct:/docker/abc\n3:cpuset:/other\n0::/\n"
PERIOD = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/\n", {"cpu.max": "1000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "9900000 100000\n"}, 64),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 64),
        ("0::/pod/a:b\n", {"pod/cpu.max": "200000 50000\n", "pod/a:b/cpu.max": "600000 100000\n"}, 4),
        ("0::/pod/ours\n", {"pod/theirs/cpu.max": "100000 100000\n"}, 64),
        (V1, {"cpu/cpu.cfs_quota_us": "300000\n", **PERIOD}, 3),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", **PERIOD}, 64),
        (V1, {"cpu/docker/abc/cpu.cfs_quota_us": "50\n", "cpu/docker/abc/cpu.cfs_period_us": "10\n"}, 5),
        (None, {}, 64),
    ],
)
def test_threads_on_a_host_of_64_cores(membership, files, expected, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    if membership is not None:
        (tmp_path / "membership").write_text(membership)
    monkeypatch.setattr(quota, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(quota, "_GROUPS", tmp_path)
    monkeypatch.setattr(threads, "cpu_quota", quota.cpu_quota.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert open_data([1, 2], [3, 4], {}).threads == expected
    assert open_data([1, 2], [3, 4], {"threads": 7}).threads == 7
