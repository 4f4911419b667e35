"""One real cluster for the whole session: two worker processes, on loopback."""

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
