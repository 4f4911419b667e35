"""Ctrl-C while the command loads.

Both ``lsq-scale`` and ``python -m lsq_scale`` import the whole package before a line of the command runs. So
the package imports this module first. It does nothing in any other program.
"""

import os
import signal
import sys


def stop_at_once(number: int, frame: object) -> None:
    """End a command that has nothing to clean up. An import could swallow an exception, or replace it."""
    try:
        os.write(2, b"Interrupted.\n")
    finally:
        os._exit(128 + number)


def _is_the_command() -> bool:
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # Python is still looking for the module, whose name precedes the arguments.
        return sys.orig_argv[-len(sys.argv)] in ("lsq_scale", "-mlsq_scale")
    return os.path.basename(program) in ("lsq-scale", "lsq-scale.exe")


# A job in the background inherits a SIGINT that is ignored, and stays deaf to it.
if _is_the_command() and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, stop_at_once)
