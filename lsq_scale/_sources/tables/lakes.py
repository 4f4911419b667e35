"""Delta, Hudi and Iceberg tables, whose folders keep the files of deleted rows beside the current ones."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

from .storage import FileSystem, LocalDisk, unreadable

_Action: TypeAlias = Mapping[str, Any]

_LOG_ENTRY = re.compile(r"(\d{20})\.(?:json|(checkpoint)\..*(?:parquet|json))")
_ICEBERG = re.compile(r"[/\\](v?\d+(-[\w-]+)?(\.gz)?\.metadata\.json(\.gz)?|version-hint\.text)$")
_REMEDIES = {
    "Delta": "Pass a list of its current files, or the table that the package deltalake reads.",
    "Hudi": "Pass the table that the package hudi reads, or export its rows as Parquet.",
    "Iceberg": "Pass the table that the package pyiceberg reads, or export its rows as Parquet.",
}


def refuse_deleted_rows(system: FileSystem, listed: Collection[str], named: Collection[str]) -> None:
    """Refuse the files of such a table, unless the user has ``named`` each, and its log has it as current."""
    local = isinstance(system, LocalDisk)
    folders = set(map(os.path.dirname, [*listed, *named]))
    real = {folder: Path(os.path.realpath(folder) if local else folder) for folder in folders}
    for root in sorted({above for folder in real.values() for above in (folder, *folder.parents)}):
        kind = _kind_of_table(system, str(root))
        if kind is None:
            continue
        within = {name for name, folder in real.items() if folder.is_relative_to(root)}
        if kind != "Delta" or any(os.path.dirname(path) in within for path in listed):
            raise ValueError(
                f"{str(root)!r} is {'an' if kind == 'Iceberg' else 'a'} {kind} table, whose folder also "
                f"holds deleted rows. {_REMEDIES[kind]}"
            )
        places = (os.path.split(path) for path in named)
        _require_current(root, [real[folder] / name for folder, name in places if folder in within])


def _kind_of_table(system: FileSystem, folder: str) -> str | None:
    if system.exists(os.path.join(folder, "_delta_log")):
        return "Delta"
    if system.exists(os.path.join(folder, ".hoodie")):
        return "Hudi"
    try:
        described = any(map(_ICEBERG.search, system.ls(os.path.join(folder, "metadata"), detail=False)))
    except OSError:
        return None
    return "Iceberg" if described else None


def _require_current(root: Path, files: Sequence[Path]) -> None:
    log = root / "_delta_log"
    try:
        added, removed = _replayed(root, _commits(log))
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"The log of a Delta table, {unreadable(str(log), error)}") from error
    for file in files:
        if file in added and added[file].get("deletionVector"):
            raise ValueError(
                f"The Delta table {str(root)!r} has deleted rows within {file.name!r}. Pass the table "
                "that the package deltalake reads."
            )
        if file not in added and (added or file in removed):
            raise ValueError(
                f"{str(file)!r} is not among the current files of the Delta table {str(root)!r}, so its "
                f"rows were deleted or replaced. {_REMEDIES['Delta']}"
            )


def _replayed(root: Path, commits: Iterable[list[_Action]]) -> tuple[dict[Path, _Action], set[Path]]:
    """Return the current files with their entries, and those that were removed at some time."""
    added: dict[Path, _Action] = {}
    removed: set[Path] = set()

    def place(entry: _Action) -> Path:
        return root / unquote(entry["path"]).removeprefix("file://")

    for actions in commits:
        # A commit that deletes rows within a file both removes and adds it, in either order.
        for gone in (place(action["remove"]) for action in actions if action.get("remove")):
            removed.add(gone)
            added.pop(gone, None)
        added.update((place(action["add"]), action["add"]) for action in actions if action.get("add"))
    return added, removed


def _commits(log: Path) -> Iterator[list[_Action]]:
    """Yield the actions of the latest checkpoint, and of each version after it."""
    entries = [entry for name in sorted(os.listdir(log)) if (entry := _LOG_ENTRY.fullmatch(name))]
    latest = max((entry[1] for entry in entries if entry[2]), default="")
    checkpoint = [entry[0] for entry in entries if entry[2] and entry[1] == latest]
    yield [action for name in checkpoint for action in _actions(log / name)]
    for entry in entries:
        if entry[1] > latest:
            yield _actions(log / entry[0])


def _actions(path: Path) -> list[_Action]:
    if path.suffix == ".json":
        actions = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
    else:
        import pyarrow.parquet as pq

        with pq.ParquetFile(path) as file:
            wanted = ["add.path", "add.deletionVector", "remove.path", "sidecar.path"]
            actions = file.read(wanted).to_pylist()
    sidecars = [action["sidecar"]["path"] for action in actions if action.get("sidecar")]
    return actions + [each for name in sidecars for each in _actions(path.parent / "_sidecars" / name)]
