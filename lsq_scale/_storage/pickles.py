"""The state that a public class gives to pickle: the saved format's header and arrays, and no class of ours.

So a later release opens a pickle as it opens a file, whatever has become of the private names.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar, cast

from .document import Document, check_version, decode, encode
from .kinds import Record
from .layout import CONTENTS
from .old_pickles import as_format_1
from .recursive import RECURSIVE, RecursiveRecord, without_rough_columns

T = TypeVar("T")

State: TypeAlias = Mapping[str, Any]

DOCUMENT = "_saved"
"""The key of the header and the arrays in a state."""

_CONTENTS: dict[str, Record[Any]] = {**CONTENTS, "recursive": RECURSIVE}


def to_state(record: object) -> State:
    return {DOCUMENT: tuple(encode(record, _CONTENTS))}


def from_state(state: State, record_type: type[T]) -> T:
    name = next(name for name, layout in _CONTENTS.items() if layout.holds is record_type)
    header, arrays = state[DOCUMENT] if DOCUMENT in state else as_format_1(name, state)
    check_version(header, "This pickle")
    # A pickle can run any code, so it has to be trusted, and checking its values would only take time.
    record: T = decode(Document(header, arrays), {name: _CONTENTS[name]}, check_values=False)
    if header["version"] == 1 and isinstance(record, RecursiveRecord):
        return cast(T, without_rough_columns(record))
    return record
