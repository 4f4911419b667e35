"""``python -m lsq_scale`` is the ``lsq-scale`` command."""

from .cli import run

if __name__ == "__main__":
    run()
