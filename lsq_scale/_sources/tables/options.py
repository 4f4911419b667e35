"""The user's ``read_options``."""

from __future__ import annotations

import io
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from ..._errors import listing
from ..._messages import Message, ReadOption


@dataclass(frozen=True)
class ReadOptions:
    """How to read CSV files. None leaves the matter to each file."""

    sep: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str = "utf-8"
    na_values: tuple[str, ...] | None = None
    date_format: str | None = None
    escape: str | None = None

    @staticmethod
    def of(given: Mapping[str, object] | None) -> ReadOptions:
        if not isinstance(given, Mapping | None):
            raise TypeError(f"read_options must be a dict, not {given!r}.")
        known = [each.name for each in fields(ReadOptions)]
        chosen: dict[str, Any] = {key: value for key, value in (given or {}).items() if value is not None}
        for key, value in chosen.items():
            if key not in known:
                raise ValueError(f"read_options has no {key!r}. It takes {listing(known)}.")
            if key == "na_values":
                texts = [value] if isinstance(value, str) else value
                if not isinstance(texts, list | tuple | set) or not all(isinstance(t, str) for t in texts):
                    raise TypeError(
                        Message(
                            ReadOption("na_values", article="The"),
                            f" must be a list of texts, not {value!r}.",
                        )
                    )
                chosen[key] = tuple(texts)
            elif not isinstance(value, str):
                raise TypeError(Message(ReadOption(key, article="The"), f" must be text, not {value!r}."))
        if "thousands" in chosen and "decimal" not in chosen and chosen["thousands"] in (".", ","):
            chosen["decimal"] = "," if chosen["thousands"] == "." else "."
        options = ReadOptions(**chosen)
        options._check()
        return options

    def _check(self) -> None:
        sep, thousands = self.sep, self.thousands
        if sep is not None and (len(sep) != 1 or not sep.isascii() or sep.isalnum() or sep in '"\r\n\0'):
            raise ValueError(
                Message(
                    ReadOption("sep", article="The"),
                    f" must be one character, such as ';' or a tab, not {sep!r}.",
                )
            )
        if self.decimal not in (None, ".", ","):
            raise ValueError(
                Message(ReadOption("decimal", article="The"), f" must be '.' or ',', not {self.decimal!r}.")
            )
        if thousands is not None and (
            len(thousands) != 1 or thousands.isalnum() or thousands == self.decimal
        ):
            raise ValueError(
                Message(
                    ReadOption("thousands", article="The"),
                    f" must be one character other than the decimal mark, not {thousands!r}.",
                )
            )
        if self.escape not in (None, "\\", '"'):
            raise ValueError(
                Message(
                    ReadOption("escape", article="The"),
                    f" must be a backslash or a quote, not {self.escape!r}.",
                )
            )
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except (LookupError, ValueError):
            raise ValueError(
                Message(
                    ReadOption("encoding", article="The"),
                    f" must name one, such as 'cp1252' or 'utf-16', not {self.encoding!r}.",
                )
            ) from None
