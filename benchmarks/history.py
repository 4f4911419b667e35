"""Measure some commits, and build ASV's pages from all the results recorded so far."""

import argparse
import sys

from . import commits

if __name__ == "__main__":
    parser = argparse.ArgumentParser("ci/history", description=__doc__)
    parser.add_argument(
        "commits",
        metavar="COMMIT",
        nargs="*",
        help="commits or ranges (A..B); with none, only build the pages",
    )
    arguments = commits.parse(parser)
    folder = commits.HERE / (".asv/small" if arguments.small else ".asv")
    chosen = [
        commit
        for name in arguments.commits
        for commit in commits.git("rev-list", "--no-walk", "--first-parent", name, "--").split()
    ]
    for commit in dict.fromkeys(chosen):
        commits.run(commit, folder, arguments.bench)
    if not (folder / "results").exists():
        parser.error("nothing has been measured yet: name a commit, such as HEAD")
    if commits.asv(folder, "publish", "--no-pull"):
        sys.exit(2)
    print(f"To see the pages: python -m http.server --bind 127.0.0.1 --directory {folder / 'html'}")
