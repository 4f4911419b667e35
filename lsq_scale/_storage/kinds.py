"""The kinds of value in a saved file: how each is written, and checked when it is read."""

from __future__ import annotations

import math
import operator
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Damaged(ValueError):
    """A file breaks the format."""


@dataclass
class Archive:
    """What goes beside the header: the arrays, and the sizes that they must agree on."""

    arrays: MutableMapping[str, NDArray[Any]] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    vector: bool = True
    """Whether y had one dimension, so that results have no axis for the targets."""

    def agrees(self, size: str, found: int) -> bool:
        """Compare with a size such as "q" or "1+p". A lone name takes its value where it is first met."""
        if size.isalpha():
            return self.sizes.setdefault(size, found) == found
        return found == sum(int(term) if term.isdigit() else self.sizes[term] for term in size.split("+"))


class Kind(ABC):
    """``where`` is a value's place in the header, such as ``fit/line/shift``."""

    def write(self, value: Any, where: str, archive: Archive) -> Any:
        """Return the value as JSON."""
        return value

    @abstractmethod
    def read(self, raw: Any, where: str, archive: Archive) -> Any:
        """Return the value that some JSON stands for, or raise `Damaged`."""


def expect(condition: bool, where: str, wanted: str, found: Any) -> None:
    if not condition:
        shown = "missing" if found is None else reprlib.repr(found)
        raise Damaged(f"{where} should be {wanted}, but is {shown}")


class Flag(Kind):
    def write(self, value: Any, where: str, archive: Archive) -> bool:
        return bool(value)

    def read(self, raw: Any, where: str, archive: Archive) -> Any:
        expect(isinstance(raw, bool), where, "true or false", raw)
        return raw


class Vector(Flag):
    """The flag that sets `Archive.vector` for all that follows."""

    def read(self, raw: Any, where: str, archive: Archive) -> Any:
        archive.vector = super().read(raw, where, archive)
        return archive.vector


@dataclass(frozen=True)
class Count(Kind):
    least: int = 0

    def write(self, value: Any, where: str, archive: Archive) -> int:
        return int(value)

    def read(self, raw: Any, where: str, archive: Archive) -> Any:
        expect(type(raw) is int and self.least <= raw < 2**63, where, f"a count from {self.least}", raw)
        return raw


@dataclass(frozen=True)
class Number(Kind):
    """JSON keeps every bit of a finite float. The others are written as "nan", "inf" and "-inf"."""

    wanted: str = "a number"
    allows: Callable[[float], bool] = lambda value: True

    def write(self, value: Any, where: str, archive: Archive) -> Any:
        if isinstance(value, int | np.integer):
            return int(value)
        return float(value) if math.isfinite(value) else str(float(value))

    def read(self, raw: Any, where: str, archive: Archive) -> Any:
        value = float(raw) if raw in ("nan", "inf", "-inf") else raw
        numeric = type(value) is float or (type(value) is int and abs(value) < 2**63)
        expect(numeric and self.allows(value), where, self.wanted, raw)
        return value


@dataclass(frozen=True)
class Text(Kind):
    choices: tuple[str, ...] = ()

    def read(self, raw: Any, where: str, archive: Archive) -> Any:
        wanted = " or ".join(map(repr, self.choices)) or "text"
        expect(raw in self.choices if self.choices else isinstance(raw, str), where, wanted, raw)
        return raw


class Level(Kind):
    """A value of a category."""

    def read(self, raw: Any, where: str, archive: Archive) -> Any:
        expect(isinstance(raw, str | int | float), where, "text, a number, true or false", raw)
        return raw


class Array(Kind):
    """A member of the archive; the header holds its name. A last size "k?" is k, or absent for a vector."""

    def __init__(self, *shape: str, types: tuple[str, ...] = ("float64",), finite: bool = False) -> None:
        self.shape, self.types, self.finite = shape, types, finite

    def write(self, value: Any, where: str, archive: Archive) -> str:
        archive.arrays[f"{where}.npy"] = value
        return f"{where}.npy"

    def read(self, raw: Any, where: str, archive: Archive) -> NDArray[Any]:
        expect(raw == f"{where}.npy" and raw in archive.arrays, where, "an array in the archive", raw)
        array = archive.arrays.pop(raw)
        expect(array.dtype.name in self.types, f"the type of {where}", self.types[0], array.dtype.name)
        shape = [size.rstrip("?") for size in self.shape if not (size == "k?" and archive.vector)]
        fits = array.ndim == len(shape) and all(map(archive.agrees, shape, array.shape))
        known = ", ".join(f"{name} = {size}" for name, size in archive.sizes.items())
        expect(fits, f"the shape of {where}", f"({', '.join(shape)}) with {known}", array.shape)
        if self.finite and not np.isfinite(array).all():
            raise Damaged(f"{where} holds a value that is not finite")
        array = array.astype(array.dtype.name, copy=False).view()  # in this machine's byte order
        array.flags.writeable = False
        return array


class PerTarget(Kind):
    """A number for a vector, and else an array with one for each target."""

    def write(self, value: Any, where: str, archive: Archive) -> Any:
        return (Array("k") if np.ndim(value) else Number()).write(value, where, archive)

    def read(self, raw: Any, where: str, archive: Archive) -> Any:
        return (Number() if archive.vector else Array("k")).read(raw, where, archive)


@dataclass(frozen=True)
class Each(Kind):
    """A tuple or a list, as a JSON list."""

    kind: Kind
    length: str | None = None
    holds: type = tuple

    def write(self, value: Any, where: str, archive: Archive) -> list[Any]:
        return [self.kind.write(item, f"{where}/{i}", archive) for i, item in enumerate(value)]

    def read(self, raw: Any, where: str, archive: Archive) -> Any:
        expect(isinstance(raw, list), where, "a list", raw)
        if self.length is not None:
            expect(archive.agrees(self.length, len(raw)), where, f"of length {self.length}", raw)
        return self.holds(self.kind.read(item, f"{where}/{i}", archive) for i, item in enumerate(raw))


@dataclass(frozen=True)
class ByName(Kind):
    """A dict whose keys are the user's own names."""

    kind: Kind

    def write(self, value: Any, where: str, archive: Archive) -> dict[str, Any]:
        return {name: self.kind.write(item, f"{where}/{name!r}", archive) for name, item in value.items()}

    def read(self, raw: Any, where: str, archive: Archive) -> dict[str, Any]:
        expect(isinstance(raw, dict), where, "an object", raw)
        return {name: self.kind.read(item, f"{where}/{name!r}", archive) for name, item in raw.items()}


@dataclass(frozen=True)
class Maybe(Kind):
    """A value or None, for which the key is left out."""

    kind: Kind

    def write(self, value: Any, where: str, archive: Archive) -> Any:
        return None if value is None else self.kind.write(value, where, archive)

    def read(self, raw: Any, where: str, archive: Archive) -> Any:
        return None if raw is None else self.kind.read(raw, where, archive)


@dataclass(frozen=True)
class Record(Kind):
    """A dataclass, or a dict with fixed keys, as a JSON object."""

    holds: type
    keys: Mapping[str, tuple[str, Kind]]
    """For each key in the file, the field that it fills and its kind. They are read in this order."""
    rules: Mapping[str, Callable[[Any], object]] = field(default_factory=dict)
    """What must hold between the fields: in words, and as a test."""

    def write(self, value: Any, where: str, archive: Archive) -> dict[str, Any]:
        get = operator.getitem if self.holds is dict else getattr
        written = {
            key: kind.write(get(value, name), f"{where}/{key}", archive)
            for key, (name, kind) in self.keys.items()
        }
        return {key: raw for key, raw in written.items() if raw is not None}

    def read(self, raw: Any, where: str, archive: Archive) -> Any:
        expect(isinstance(raw, dict), where, "an object", raw)
        if unknown := sorted(raw.keys() - self.keys.keys()):
            raise Damaged(f"{where} has the unknown key {reprlib.repr(unknown[0])}")
        fields = {
            name: kind.read(raw.get(key), f"{where}/{key}", archive)
            for key, (name, kind) in self.keys.items()
        }
        value = self.holds(**fields)
        for rule, holds in self.rules.items():
            if not holds(value):
                raise Damaged(f"{where} should have {rule}")
        return value
