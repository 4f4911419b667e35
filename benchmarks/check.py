"""Run every case of the ASV suite at tiny sizes, and fail if any of them does."""

import sys
import tempfile
from pathlib import Path

from . import commits
from .suite.problems import make_small

# The memory benchmarks make the very call that is timed, so one class is enough to try them.
_SELECTED = r"^direct\.Gram\.|^(?!.*\.(peakmem_fit|track_extra_memory)\()"

if __name__ == "__main__":
    make_small()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        options = ["--python=same", "--quick", "--dry-run", "--show-stderr", f"--bench={_SELECTED}"]
        if commits.asv(folder, "run", *options, quiet=True):
            sys.exit((folder / "asv.log").read_text() + "A benchmark of the ASV suite failed.")
    print("The ASV suite runs.")
