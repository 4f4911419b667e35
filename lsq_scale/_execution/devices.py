"""Moving blocks to the device that the user asked for."""

from collections.abc import Generator
from typing import Any

from .._backends import Block, backend_of, is_instance
from .._backends.matrices import stored_width
from .._errors import require
from .._messages import Keyword, Message
from .run import BLOCK_VALUES


def check_device(device: str) -> None:
    """Refuse a device that is unknown or not there."""
    if device not in ("auto", "cpu", "cuda"):
        raise ValueError(f'device must be "auto", "cpu" or "cuda", not {device!r}.')
    if device == "cuda" and (reason := _why_no_gpu(require("cupy", "cuda13"))):
        raise ValueError(
            Message(
                Keyword("device", "cuda"),
                f" needs a GPU, but {reason}. Pass ",
                Keyword("device", "auto"),
                " to use the CPU.",
            )
        )


def describe_gpus() -> list[str]:
    """Return a line on each GPU that can be used, or one line on why there is none."""
    try:
        cupy = require("cupy", "cuda13")
    except ImportError as error:
        return [f"none. {error}"]
    if reason := _why_no_gpu(cupy):
        return [f"none: {reason}"]
    runtime = cupy.cuda.runtime
    cards = map(runtime.getDeviceProperties, range(runtime.getDeviceCount()))
    return [
        f"{card['name'].decode()}, {card['totalGlobalMem'] / 2**30:.0f} GiB, "
        f"compute capability {card['major']}.{card['minor']}"
        for card in cards
    ]


def _why_no_gpu(cupy: Any) -> str | None:
    try:
        return None if cupy.cuda.runtime.getDeviceCount() else "CuPy finds no GPU"
    except cupy.cuda.runtime.CUDARuntimeError as error:
        return f"CuPy finds no GPU ({error})"


def block_values(device: str) -> int:
    """Return the size of the blocks to cut host data into. A GPU is done with a small one too soon."""
    return 4 * BLOCK_VALUES if device == "cuda" else BLOCK_VALUES


def placed(block: Block, device: str) -> Generator[Block, None, None]:
    """Yield the rows of a block on the given device. Each part is valid until the next is drawn.

    Until the generator ends, it may hold transfer buffers, and have changed this thread's current GPU and
    stream. So close it on the same thread, also after an error: ``with closing(placed(...))``.
    """
    on_gpu = is_instance(block.y, "cupy", "ndarray")
    if not on_gpu and device != "cuda":
        yield block
        return
    if on_gpu and device != "cpu":
        with backend_of(block).on_device_of(block.y):
            yield block
        return
    from .._backends.cuda import transfer

    if on_gpu:
        rows = max(BLOCK_VALUES // (1 + stored_width(block.X) + block.k), 1024)
        yield from map(transfer.downloaded, block.split(rows))
    else:
        yield from transfer.uploaded(block)
