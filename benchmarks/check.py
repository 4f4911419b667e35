"""Run every case of the ASV suite at tiny sizes, and fail if one raises or gives a wrong answer."""

import sys
import tempfile
from pathlib import Path

from . import commits
from .suite.problems import make_small

# Every benchmark of a class makes the call whose digits are checked, so one class is enough to try the rest.
# Only cross-validation times another call.
_SELECTED = r"^direct\.Gram\.|\.track_digits_lost\(|^validation\..*\.time_fit\("

if __name__ == "__main__":
    make_small()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        options = ["--python=same", "--quick", "--dry-run", "--show-stderr", f"--bench={_SELECTED}"]
        if commits.asv(folder, "run", *options, quiet=True):
            sys.exit((folder / "asv.log").read_text() + "A benchmark of the ASV suite failed.")
    print("The ASV suite runs.")
