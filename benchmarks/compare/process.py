"""An entry that is a whole process, from the start of Python to its exit."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .race import Entry


class Process(Entry):
    """``read`` finds the answer in what the command prints. ``variables`` go into its environment."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        read: Callable[[str], Any] = str,
        exact: Any = None,
        **variables: str,
    ) -> None:
        meter = [sys.executable, "-S", str(Path(__file__).with_name("programs") / "meter.py")]
        # An installed package has its bytecode, so a checkout may write its own on the first turn.
        options = {
            "cwd": Path(__file__).parents[2],
            "env": os.environ | variables | {"PYTHONDONTWRITEBYTECODE": ""},
        }
        super().__init__(name, lambda: subprocess.check_output([*meter, *command], **options), exact)
        self._read = read

    @property
    def megabytes(self) -> float:
        return float("nan") if self.memory is None else self.memory / 1e6

    def once(self) -> Any:
        seconds, memory, output = json.loads(self.call())
        self.times.append(seconds)
        self.memory = max(memory, self.memory or 0)
        return self._read(output)
