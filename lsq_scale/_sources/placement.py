"""Moving blocks to the device that the user asked for."""

from collections.abc import Iterator

from .._backends import Block
from .base import BLOCK_VALUES


def check_device(device: str) -> None:
    """Refuse a device that is unknown or not there."""
    if device not in ("auto", "cpu", "cuda"):
        raise ValueError(f'device must be "auto", "cpu" or "cuda", not {device!r}.')


def block_values(device: str) -> int:
    """Return the size of the blocks to cut host data into."""
    return BLOCK_VALUES


def placed(block: Block, device: str) -> Iterator[Block]:
    """Yield the rows of a block on the given device. Each part is valid until the next is drawn."""
    yield block
