"""The progress bar."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

_PATIENCE = 2.0  # seconds of work before a bar that nobody asked for


class Progress:
    """A bar on standard error for each pass of one call."""

    def __init__(self, wanted: bool | None) -> None:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._asked = wanted is True
        self._enabled = watched if wanted is None else wanted
        self._due = time.monotonic() + (0.0 if self._asked else _PATIENCE)

    @contextmanager
    def stage(self, label: str) -> Iterator[Callable[[float, float | None], None]]:
        """Give a function that takes the work done and the total, if that is known."""
        bar: Bar | None = None

        def report(done: float, total: float | None) -> None:
            nonlocal bar
            if not self._enabled or time.monotonic() < self._due:
                return
            if bar is None:
                bar = _start(label, transient=not self._asked)
            bar.update(bar.task_ids[0], completed=done, total=total)

        try:
            yield report
        finally:
            if bar is not None:
                bar.stop()


def _start(label: str, transient: bool) -> "Bar":
    from rich.console import Console
    from rich.progress import Progress as Bar

    bar = Bar(console=Console(stderr=True), transient=transient, redirect_stdout=False, redirect_stderr=False)
    bar.add_task(label, total=None)
    bar.start()
    return bar
