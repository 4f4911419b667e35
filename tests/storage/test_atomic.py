"""A save is whole, or leaves the folder as it was."""

import errno
import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lsq_scale as lsq
from tests.storage.models import bits, model

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture
def path(tmp_path):
    model("ridge").save(tmp_path / "model.lsq")
    return tmp_path / "model.lsq"


def assert_holds(path, kind):
    assert list(path.parent.iterdir()) == [path]
    assert bits(lsq.load(path)) == bits(model(kind))


@posix
@pytest.mark.parametrize("room", [0, 100, 3000, -1])
def test_a_full_disk_leaves_the_old_file(path, room, tmp_path_factory):
    """A limit on the size of files makes the system refuse a write part of the way, as a full disk does."""
    import resource

    fit, whole = model("targets"), tmp_path_factory.mktemp("whole") / "model.lsq"
    fit.save(whole)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room % whole.stat().st_size, limits[1]))
    try:
        with pytest.raises(OSError, match=r"model\.lsq") as caught:
            fit.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert_holds(path, "ridge")


@pytest.mark.parametrize(("owner", "step"), [(np.lib.format, "write_array"), (os, "fsync"), (os, "replace")])
def test_ctrl_c_leaves_the_old_file(path, monkeypatch, owner, step):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    monkeypatch.setattr(owner, step, interrupt)
    with pytest.raises(KeyboardInterrupt):
        model("ols").save(path)
    assert_holds(path, "ridge")


def test_the_whole_file_is_on_disk_before_it_takes_the_name(path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_size, lsq.load(path).alpha)))
    model("ols").save(path)
    assert synced[0] == (path.stat().st_size, model("ridge").alpha)


def test_threads_that_save_at_once_leave_one_whole_file(path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model("ols").save, [path] * 12))
    assert_holds(path, "ols")


@posix
def test_permissions_are_those_of_an_ordinary_write(tmp_path):
    path, before = tmp_path / "new", os.umask(0o027)
    try:
        model("ols").save(path)
    finally:
        os.umask(before)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    path.chmod(0o600)
    model("ols").save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_protected_file_is_kept(path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *args: False)  # a file's mode would not stop the superuser
    with pytest.raises(PermissionError, match=r"model\.lsq"):
        model("ols").save(path)
    assert_holds(path, "ridge")


@posix
def test_a_link_is_followed(path, tmp_path_factory):
    link = tmp_path_factory.mktemp("links") / "latest"
    link.symlink_to(path)
    model("ols").save(link)
    assert link.is_symlink()
    assert_holds(path, "ols")


@posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe, loaded = tmp_path / "pipe", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: loaded.append(lsq.load(pipe)), daemon=True)
    reader.start()
    model("ols").save(pipe)
    reader.join(30)
    assert pipe.is_fifo()
    assert bits(loaded[0]) == bits(model("ols"))


def test_errors_name_the_target(tmp_path):
    for target in (tmp_path / "absent" / "model.lsq", tmp_path, f"{tmp_path}{os.sep}new{os.sep}"):
        with pytest.raises((FileNotFoundError, IsADirectoryError)) as caught:
            model("ols").save(target)
        assert caught.value.filename == str(target)
    assert not list(tmp_path.iterdir())


def test_the_longest_name_and_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    model("ols").save("~/" + "m" * 255)
    assert_holds(tmp_path / ("m" * 255), "ols")
