"""The kinds of value in a saved file: how each is written, and checked when it is read."""

from __future__ import annotations

import math
import operator
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")

Json: TypeAlias = object
"""A part of a header. Nothing is known of one that has been read, until it is checked."""

Arrays: TypeAlias = dict[str, NDArray[np.generic]]


class Damaged(ValueError):
    """A file breaks the format."""


def unexpected(where: str, wanted: str, found: object) -> Damaged:
    shown = "missing" if found is None else reprlib.repr(found)
    return Damaged(f"{where} should be {wanted}, but is {shown}")


@dataclass(kw_only=True)
class Archive:
    """What goes beside the header: the arrays, and the sizes that they must agree on."""

    arrays: Arrays = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    vector: bool = True
    """Whether y had one dimension, so that results have no axis for the targets."""
    check_values: bool = True
    """Whether to check ranges and rules, besides types and shapes."""

    def agrees(self, size: str, found: int) -> bool:
        """Compare with a size such as "q" or "1+p". A lone name takes its value where it is first met."""
        if size == "*":  # any
            return True
        if size.isalpha():
            return self.sizes.setdefault(size, found) == found
        return found == sum(int(term) if term.isdigit() else self.sizes[term] for term in size.split("+"))


class Kind(ABC, Generic[T]):
    """``where`` is a value's place in the header, such as ``fit/line/shift``."""

    def write(self, value: T, where: str, archive: Archive) -> Json:
        return value

    @abstractmethod
    def read(self, raw: Json, where: str, archive: Archive) -> T:
        """Return the value that some JSON stands for, or raise `Damaged`."""


class Flag(Kind[bool]):
    def write(self, value: bool, where: str, archive: Archive) -> Json:
        return bool(value)

    def read(self, raw: Json, where: str, archive: Archive) -> bool:
        if not isinstance(raw, bool):
            raise unexpected(where, "true or false", raw)
        return raw


class Vector(Flag):
    """The flag that sets `Archive.vector` for all that follows."""

    def read(self, raw: Json, where: str, archive: Archive) -> bool:
        archive.vector = super().read(raw, where, archive)
        return archive.vector


class Count(Kind[int]):
    def __init__(self, least: int = 0) -> None:
        self.least = least

    def write(self, value: int, where: str, archive: Archive) -> Json:
        return int(value)

    def read(self, raw: Json, where: str, archive: Archive) -> int:
        if type(raw) is not int or not self.least <= raw < 2**63:
            raise unexpected(where, f"a count from {self.least}", raw)
        return raw


class Number(Kind[float]):
    """JSON keeps every bit of a finite float. The others are written as "nan", "inf" and "-inf"."""

    def __init__(self, wanted: str = "a number", allows: Callable[[float], bool] = lambda _: True) -> None:
        self.wanted = wanted
        self.allows = allows

    def write(self, value: float, where: str, archive: Archive) -> Json:
        if isinstance(value, int | np.integer):
            return int(value)
        return float(value) if math.isfinite(value) else str(float(value))

    def read(self, raw: Json, where: str, archive: Archive) -> float:
        value: float
        if isinstance(raw, str) and raw in ("nan", "inf", "-inf"):
            value = float(raw)
        elif type(raw) is float or (type(raw) is int and abs(raw) < 2**63):
            value = raw
        else:
            raise unexpected(where, self.wanted, raw)
        if archive.check_values and not self.allows(value):
            raise unexpected(where, self.wanted, raw)
        return value


class Text(Kind[str]):
    """Any text, or one of some choices."""

    def __init__(self, *choices: str) -> None:
        self.choices = choices

    def read(self, raw: Json, where: str, archive: Archive) -> str:
        if not isinstance(raw, str) or (self.choices and raw not in self.choices):
            raise unexpected(where, " or ".join(map(repr, self.choices)) or "text", raw)
        return raw


class Level(Kind[str | float]):
    """A value of a category."""

    def read(self, raw: Json, where: str, archive: Archive) -> str | float:
        if not isinstance(raw, str | int | float):
            raise unexpected(where, "text, a number, true or false", raw)
        return raw


class Array(Kind[NDArray[np.generic]]):
    """A member of the archive; the header holds its name.

    A last size "k?" is k, or absent for a vector. A last size "k!" is k, or absent in any case.
    """

    def __init__(self, *shape: str, types: tuple[str, ...] = ("float64",), finite: bool = False) -> None:
        self.shape = shape
        self.types = [np.dtype(name) for name in types]
        self.finite = finite

    def write(self, value: NDArray[np.generic], where: str, archive: Archive) -> Json:
        member = f"{where}.npy"
        archive.arrays[member] = value
        return member

    def read(self, raw: Json, where: str, archive: Archive) -> NDArray[np.generic]:
        member = f"{where}.npy"
        if raw != member or member not in archive.arrays:
            raise unexpected(where, "an array in the archive", raw)
        array = archive.arrays.pop(member)
        native = array.dtype.newbyteorder("=")
        if native not in self.types:
            raise unexpected(f"the type of {where}", self.types[0].name, array.dtype.name)
        absent = {"k?": archive.vector, "k!": archive.vector or array.ndim < len(self.shape)}
        shape = [size.rstrip("?!") for size in self.shape if not absent.get(size)]
        if array.ndim != len(shape) or not all(map(archive.agrees, shape, array.shape)):
            known = ", ".join(f"{name} = {size}" for name, size in archive.sizes.items())
            raise unexpected(f"the shape of {where}", f"({', '.join(shape)}) with {known}", array.shape)
        if archive.check_values and self.finite and not np.isfinite(array).all():
            raise Damaged(f"{where} holds a value that is not finite")
        view = np.asarray(array, dtype=native).view()
        view.flags.writeable = False
        return view


class PerTarget(Kind[float | NDArray[np.generic]]):
    """A number for a vector, and else an array with one for each target."""

    _number = Number()
    _array = Array("k")

    def write(self, value: float | NDArray[np.generic], where: str, archive: Archive) -> Json:
        if isinstance(value, np.ndarray):
            return self._array.write(value, where, archive)
        return self._number.write(value, where, archive)

    def read(self, raw: Json, where: str, archive: Archive) -> float | NDArray[np.generic]:
        return (self._number if archive.vector else self._array).read(raw, where, archive)


class SharedOrEach(PerTarget):
    """One number for all targets, or an array with one for each."""

    _array = Array("k", finite=True)

    def __init__(self, number: Number) -> None:
        self._number = number

    def read(self, raw: Json, where: str, archive: Archive) -> float | NDArray[np.generic]:
        return (self._array if raw == f"{where}.npy" else self._number).read(raw, where, archive)


class Each(Kind[Iterable[T]]):
    """A tuple or a list, as a JSON list."""

    def __init__(
        self, kind: Kind[T], length: str | None = None, holds: Callable[[list[T]], Iterable[T]] = tuple
    ) -> None:
        self.kind = kind
        self.length = length
        self.holds = holds

    def write(self, value: Iterable[T], where: str, archive: Archive) -> Json:
        return [self.kind.write(item, f"{where}/{i}", archive) for i, item in enumerate(value)]

    def read(self, raw: Json, where: str, archive: Archive) -> Iterable[T]:
        if not isinstance(raw, list):
            raise unexpected(where, "a list", raw)
        if self.length is not None and not archive.agrees(self.length, len(raw)):
            raise unexpected(where, f"of length {self.length}", raw)
        return self.holds([self.kind.read(item, f"{where}/{i}", archive) for i, item in enumerate(raw)])


class ByName(Kind[Mapping[str, T]]):
    """A dict whose keys are the user's own names."""

    def __init__(self, kind: Kind[T]) -> None:
        self.kind = kind

    def write(self, value: Mapping[str, T], where: str, archive: Archive) -> Json:
        return {name: self.kind.write(item, f"{where}/{name!r}", archive) for name, item in value.items()}

    def read(self, raw: Json, where: str, archive: Archive) -> Mapping[str, T]:
        if not isinstance(raw, dict):
            raise unexpected(where, "an object", raw)
        return {name: self.kind.read(item, f"{where}/{name!r}", archive) for name, item in raw.items()}


class Maybe(Kind[T | None]):
    """A value or None, for which the key is left out."""

    def __init__(self, kind: Kind[T]) -> None:
        self.kind = kind

    def write(self, value: T | None, where: str, archive: Archive) -> Json:
        return None if value is None else self.kind.write(value, where, archive)

    def read(self, raw: Json, where: str, archive: Archive) -> T | None:
        return None if raw is None else self.kind.read(raw, where, archive)


Keys: TypeAlias = Mapping[str, tuple[str, Kind[Any]]]
"""For each key in the file, the field that it fills and its kind. They are read in this order."""


class Record(Kind[T]):
    """A dataclass, or a dict with fixed keys, as a JSON object."""

    def __init__(
        self, holds: type[T], keys: Keys, rules: Mapping[str, Callable[[T], object]] | None = None
    ) -> None:
        """``rules`` says what must hold between the fields: in words, and as a test."""
        self.holds = holds
        self.keys = keys
        self.rules = rules or {}

    def write(self, value: T, where: str, archive: Archive) -> Json:
        get: Callable[..., object] = operator.getitem if self.holds is dict else getattr
        written = {}
        for key, (name, kind) in self.keys.items():
            raw = kind.write(get(value, name), f"{where}/{key}", archive)
            if raw is not None:
                written[key] = raw
        return written

    def read(self, raw: Json, where: str, archive: Archive) -> T:
        if not isinstance(raw, dict):
            raise unexpected(where, "an object", raw)
        unknown = raw.keys() - self.keys.keys()
        if unknown:
            raise Damaged(f"{where} has the unknown key {reprlib.repr(min(unknown))}")
        fields = {}
        for key, (name, kind) in self.keys.items():
            fields[name] = kind.read(raw.get(key), f"{where}/{key}", archive)
        value = self.holds(**fields)
        if archive.check_values:
            for rule, test in self.rules.items():
                if not test(value):
                    raise Damaged(f"{where} should have {rule}")
        return value
