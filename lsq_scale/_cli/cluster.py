"""Running a command on a Dask cluster."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager

import click

from .console import note

_PATIENCE = 5  # seconds for a scheduler to answer


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Make a scheduler the default client, whose workers then read the files. Without one, do nothing."""
    if address is None:
        yield
        return
    if not address.strip():  # Dask would start a cluster of its own
        raise click.UsageError("--scheduler needs an address, such as tcp://127.0.0.1:8786.")
    import distributed

    log = logging.getLogger("distributed")
    level = log.level
    log.setLevel(logging.CRITICAL + 1)  # it logs a traceback for each error that it also raises
    try:
        try:
            client = distributed.Client(address, timeout=_PATIENCE)
        except (OSError, ValueError) as error:
            raise click.ClickException(
                f"No Dask scheduler answers at {address} ({error}). Check --scheduler, or leave it out."
            ) from None
        with client:
            if not client.nthreads():
                note(f"The scheduler at {address} has no workers yet. Waiting for one.")
            yield
    except (distributed.KilledWorker, CancelledError) as error:
        raise click.ClickException(f"The cluster at {address} did not finish the work: {error}") from None
    finally:
        log.setLevel(level)
