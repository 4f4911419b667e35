"""Running a command for a limited time, and leaving nothing of it behind."""

import contextlib
import math
import os
import signal
import subprocess
from collections.abc import Sequence
from typing import IO

from .stages import ROOT

_GRACE = 2.0  # seconds for a process to end after each signal


def run(command: Sequence[str], seconds: float, log: IO[bytes]) -> int | None:
    """Return the exit status, or None if the time ran out."""
    process = subprocess.Popen(
        command,
        cwd=ROOT,  # where Python finds the package, which need not be installed
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        process_group=0,
        # The alarm outlasts exec, and ends the process even if this one is killed first.
        preexec_fn=lambda: signal.alarm(math.ceil(max(seconds, 0) + 5 * _GRACE)),
    )
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        return None
    finally:
        # The first signal lets a stage print where it was. One stuck in the driver may ignore both.
        for number in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, number)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE)
