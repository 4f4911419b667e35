"""Libraries that GPU images often lack. A test that uses an absent one skips, and the others run."""

import importlib
from importlib.util import find_spec

import pytest


class _Absent:
    def __init__(self, library):
        self._library = library

    def __getattr__(self, name):
        if name.startswith("_"):  # pytest and doctest look over every name in a test file
            raise AttributeError(name)
        pytest.skip(f"this needs {self._library}", allow_module_level=True)


def optional(module):
    """Import a module, or return a stand-in that skips the test that uses it.

    A use outside any test, as in a list of parameters, skips the whole file.
    """
    library = module.partition(".")[0]
    return importlib.import_module(module) if find_spec(library) else _Absent(library)
