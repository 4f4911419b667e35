"""``python -m lsq_scale`` is the ``lsq-scale`` command."""

from .cli import main

if __name__ == "__main__":
    main(prog_name="lsq-scale")
