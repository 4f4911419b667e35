"""Running a command on a Dask cluster."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager

import click

from ._console import note

_PATIENCE = 5  # seconds for a scheduler to answer


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Compute on a scheduler, whose workers then read the files. Without one, do nothing."""
    if address is None:
        yield
        return
    if not address.strip():  # Dask would start a cluster of its own
        raise click.UsageError("--scheduler needs an address, such as tcp://127.0.0.1:8786.")
    import dask
    import distributed
    from distributed.comm.core import CommClosedError

    with ExitStack() as stack:
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()  # Dask logs a traceback for each error that it also raises
        try:
            client = distributed.Client(address, timeout=_PATIENCE, set_as_default=False)
        except (OSError, ValueError) as error:
            raise click.ClickException(
                f"No Dask scheduler answers at {address} ({error}). Check --scheduler, or leave it out."
            ) from None
        stack.callback(client.close)
        stack.enter_context(dask.config.set(scheduler=client))
        try:
            if not client.nthreads():
                note(f"The scheduler at {address} has no workers yet. Waiting for one.")
            yield
        except distributed.KilledWorker:
            raise click.ClickException(
                f"Workers at {address} keep dying. See their logs: they may be short of memory."
            ) from None
        except Exception as error:
            # What a lost connection raises depends on the call that meets it.
            if client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
                raise
            raise click.ClickException(
                f"The scheduler at {address} went away, or cancelled the fit."
            ) from None
