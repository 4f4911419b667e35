"""One real cluster for the whole session: two worker processes, on loopback."""

import os
import signal

import pytest

from tests.optional import optional


@pytest.fixture(scope="session")
def cluster():
    with optional("distributed").LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        # There is no dashboard, but the scheduler still serves HTTP, by default on a fixed port.
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    """Make the cluster Dask's scheduler for one test."""
    from distributed import Client

    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)
        yield client


def die_once(read, killed):
    """Return a plugin for the read of that number. The worker that dies first makes the folder ``killed``."""
    from distributed import WorkerPlugin

    class DieOnce(WorkerPlugin):
        """End one worker as it starts its third task of a read."""

        def setup(self, worker):
            self.started = {}

        def transition(self, key, start, finish, **_):
            if finish == "executing" and key[0].startswith("lsq-block"):
                self.started[key[0]] = self.started.get(key[0], 0) + 1
                if len(self.started) == read + 1 and self.started[key[0]] == 3:
                    try:
                        killed.mkdir()
                    except FileExistsError:
                        return
                    os.kill(os.getpid(), signal.SIGKILL)

    return DieOnce()
