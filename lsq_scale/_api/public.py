"""Making the public classes known by their public names."""

import inspect

from .._storage.old_pickles import register_old_names


def publish(package: str, *classes: type) -> None:
    """Give the package its classes, and let the pickles of release 0.1.0 find them."""
    adopt(package, *classes)
    register_old_names(package, {cls.__name__: cls for cls in classes})


def adopt(package: str, *classes: type) -> None:
    """Make the package the home of some classes, so that a pickle names none of its private modules."""
    for cls in classes:
        cls.__module__ = package
        # doctest skips a method whose module is not that of its class.
        for method in filter(inspect.isfunction, vars(cls).values()):
            method.__module__ = package
