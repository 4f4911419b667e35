"""How a command talks: results on standard output, and all else as short lines on standard error."""

import codecs
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, NoReturn

import click

from .._errors import AccuracyWarning, ConvergenceWarning, RankWarning
from .._startup import stop_at_once
from ._wording import in_flags

_PLAIN = {"²": "^2", "ᵀ": "'", "…": "...", "–": "-", "×": "x", "·": "*", "κ": "kappa", "α": "alpha"}


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    """Stand in for what a terminal's encoding lacks. An escape keeps different names different."""
    assert isinstance(error, UnicodeEncodeError)
    lacking = error.object[error.start : error.end]
    return "".join(_PLAIN.get(char) or ascii(char)[1:-1] for char in lacking), error.end


codecs.register_error("lsq_scale", _spell_out)


@contextmanager
def standard_output() -> Iterator[BinaryIO]:
    """Give standard output, and flush it while a failure can still be reported."""
    if sys.stdout is None:
        raise click.ClickException("Standard output is closed.")
    try:
        yield sys.stdout.buffer
        sys.stdout.flush()
    except OSError as error:
        with suppress(OSError), open(os.devnull, "wb") as nowhere:  # or Python would try again at exit
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        raise OSError(error.errno, error.strerror, error.filename or "standard output") from None


def result(text: str) -> None:
    with standard_output():
        print(text)


def note(text: str) -> None:
    if sys.stderr is not None:
        with suppress(OSError):
            print(text, file=sys.stderr, flush=True)


def _show_warning(message: Warning | str, *origin: object, **more: object) -> None:
    note(f"Warning: {in_flags(message)}")


@contextmanager
def _unwinding_signals() -> Iterator[None]:
    """Make Ctrl-C, `kill` and a closed terminal unwind the stack, so that no draft file is left."""

    def stop(number: int, frame: object) -> NoReturn:
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    on_main = threading.current_thread() is threading.main_thread()
    abrupt = [number for number in numbers if signal.getsignal(number) in (signal.SIG_DFL, stop_at_once)]
    before = {number: signal.signal(number, stop) for number in abrupt if on_main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def reporting() -> Iterator[None]:
    """Turn what bad input or the surroundings can cause into a message and an exit code."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="lsq_scale")
    try:
        with warnings.catch_warnings(), _unwinding_signals():
            warnings.showwarning = _show_warning
            for category in (AccuracyWarning, ConvergenceWarning, RankWarning):
                warnings.simplefilter("default", category, append=True)
            yield
    except KeyboardInterrupt:
        note("Interrupted.")
        sys.exit(130)
    except BrokenPipeError:  # the reader has what it wants, as with `head`
        sys.exit(141)
    except MemoryError as error:
        cause = f" ({in_flags(error)})" if str(error) else ""
        raise click.ClickException(
            f"Out of memory{cause}. Try fewer --threads, or for very many columns --method descent."
        ) from None
    except OSError as error:
        named = error.filename is not None and error.strerror
        raise click.ClickException(f"{error.filename}: {error.strerror}." if named else str(error)) from None
    except (ValueError, TypeError, ImportError, RuntimeError) as error:
        raise click.ClickException(in_flags(error)) from None
