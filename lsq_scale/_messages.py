"""Messages that carry their remedy as data.

A message is text for a user of Python, and any exception or warning takes it as such. It also keeps the parts
that name a keyword or a function, so that the command line and the estimators can put their own in place.

>>> error = ValueError(Message("Read the data with ", Keyword("method", "tsqr"), "."))
>>> print(error)
Read the data with method="tsqr".
>>> Message(error).parts[1].value
'tsqr'
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Self


@dataclass(frozen=True)
class Keyword:
    """An argument of the library, alone or with a value."""

    name: str
    value: str | float | None = None
    spec: str = ""
    """The format of a number."""

    def __str__(self) -> str:
        if self.value is None:
            return self.name
        if isinstance(self.value, str):
            return f'{self.name}="{self.value}"'
        return f"{self.name}={self.value:{self.spec}}"


@dataclass(frozen=True)
class ReadOption:
    """A key of ``read_options``."""

    name: str
    article: str = "the"

    def __str__(self) -> str:
        return f"{self.article} read option {self.name}"


class Remedy(Enum):
    """Advice that takes more than another keyword to give elsewhere. The value is the wording for Python."""

    DROP_MISSING = 'Pass missing="drop" to leave out such rows.'
    PLAIN_FIT = "Use ols."
    DIRECT_METHOD = "ols or ridge"
    DESCENT = "gradient_descent"
    RIDGE = "ridge"
    CLUSTER = "cluster="
    NEW_WEIGHTS = "weights= for the new rows: one for each, or one number for all"
    QQ_PLOT = "plot.qq"

    def __str__(self) -> str:
        return self.value


Part = str | Keyword | ReadOption | Remedy


class Message(str):
    """The parts joined. To extend one, put it in another: ``+`` and f-strings would leave plain text."""

    parts: tuple[Part, ...]

    def __new__(cls, *given: Part | BaseException) -> Self:
        parts = tuple(part for each in given for part in _parts_of(each))
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = parts
        return message

    @staticmethod
    def joined(sentences: Iterable[str]) -> Message:
        """Put spaces between some sentences."""
        return Message(*[part for sentence in sentences for part in (" ", sentence)][1:])

    def worded(self, wording: Callable[[Part], str]) -> str:
        return "".join(map(wording, self.parts))


def _parts_of(given: Part | BaseException) -> tuple[Part, ...]:
    if isinstance(given, BaseException):
        carried = [argument for argument in given.args if isinstance(argument, Message)]
        return carried[0].parts if carried == [str(given)] else (str(given),)
    return given.parts if isinstance(given, Message) else (given,)
