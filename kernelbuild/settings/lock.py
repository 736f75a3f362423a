"""Reads and writes kernelbuild.lock: the schedules that `kernelbuild tune` found. docs/tuning.md gives the format."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from kernelbuild.codegen.compiler.cache import write_atomically
from kernelbuild.core.errors import BuildError
from kernelbuild.core.schedule.language import parse_action
from kernelbuild.settings.toml import Node, read_toml

NAME = "kernelbuild.lock"
VERSION = 2

Key = tuple[str, str, str, str]
"""A module, a kernel, a signature and a target."""
_KEYS = ("module", "kernel", "signature", "target")
_REMEDY = "`kernelbuild tune` writes this file: restore it, or delete it and tune again"
_EMPTY = f"# Schedules that `kernelbuild tune` found. Commit this file: builds read it.\nversion = {VERSION}\n"


@dataclass(frozen=True, kw_only=True)
class Tuned:
    source: tuple[str, ...] | None = None
    """The name and hash of each syntax tree that was tuned. If it is None, the actions apply to any source."""
    fingerprint: str | None = None
    """What an entry of format 1 has instead. It hashed the IR of its day, so nothing can be compared with it."""
    schedule: tuple[str, ...]
    unplaced: tuple[str, ...] | None = None
    """Actions of format 1 that named no loop when they were migrated. Another loop may get that name, so none apply."""
    note: str = ""
    """What was gained, and where. It is for readers alone."""


def notices(entries: Mapping[Key, Tuned], listed: Collection[Key]) -> tuple[str, ...]:
    """One for each entry that serves none of a project's kernels, and one for all those that are still to migrate."""
    found = [
        f"{NAME} has an entry for {module}.{kernel}({signature}) on {target}, which the project does not list: "
        "correct it or remove it"
        for module, kernel, signature, target in entries
        if (module, kernel, signature, target) not in listed
    ]
    if any(tuned.source is None for key, tuned in entries.items() if key in listed):
        found.append(
            f"{NAME} has entries of format 1, which an edit or an upgrade can aim at other loops: "
            "`kernelbuild tune --migrate` converts them, and times nothing"
        )
    return tuple(found)


def read_lock(root: Path) -> dict[Key, Tuned]:
    path = root / NAME
    if not path.exists():
        return {}
    top = read_toml(path).table()
    if "version" not in top:
        raise BuildError(f"{path} has no `version`", help=_REMEDY)
    if not 1 <= (version := top["version"].expect(int, _REMEDY)) <= VERSION:
        advice = "upgrade kernelbuild, or delete the file to build without tuning" if version > VERSION else _REMEDY
        message = f"{NAME} has format {version}, and this kernelbuild reads formats 1 to {VERSION}"
        raise BuildError(message, top["version"].at, help=advice)
    entries: dict[Key, Tuned] = {}
    places: dict[Key, Node] = {}
    for node in top.get("tuned", Node([])).items(_REMEDY):
        key, tuned = _read_entry(node, version)
        # Format 1 lets a later entry override an earlier one.
        if key in entries and entries[key].source is not None:
            notes = [("the first is here", places[key].at)]
            raise BuildError(f"this is a second entry for {key[1]}({key[2]})", node.at, help="keep one", notes=notes)
        entries[key], places[key] = tuned, node
    return entries


def _read_entry(node: Node, version: int) -> tuple[Key, Tuned]:
    table = node.table(_REMEDY)
    is_format_1 = version == 1 or ("fingerprint" in table and "source" not in table)
    if missing := [key for key in (*_KEYS, "fingerprint" if is_format_1 else "source", "schedule") if key not in table]:
        raise BuildError(f"this entry has no `{missing[0]}`", node.at, help=_REMEDY)
    module, kernel, signature, target = (table[key].expect(str, _REMEDY) for key in _KEYS)
    tuned = Tuned(
        source=None if is_format_1 else _read_source(table["source"]),
        fingerprint=table["fingerprint"].expect(str, _REMEDY) if is_format_1 else None,
        schedule=read_schedule(table["schedule"]),
        unplaced=read_schedule(table["unplaced"]) if "unplaced" in table else None,
        note=table.get("note", Node("")).expect(str),
    )
    return (module, kernel, signature, target), tuned


def _read_source(node: Node) -> tuple[str, ...]:
    for item in node.strings():
        if not re.fullmatch(r"\S+ [0-9a-f]{16}", item.value):
            raise BuildError("an item of `source` must be a function's name and its hash", item.at, help=_REMEDY)
    return tuple(item.value for item in node.strings())


def read_schedule(node: Node) -> tuple[str, ...]:
    for item in node.strings():
        try:
            parse_action(item.value)
        except BuildError as error:
            raise BuildError(error.message, item.at, help=error.help) from None
    return tuple(item.value for item in node.strings())


def write_entry(root: Path, key: Key, tuned: Tuned | None) -> None:
    """Add or replace one entry, or with None remove it. The rest of the file stays as it is, comments included."""
    # Not at the top, since every build imports this file and only the tuner writes.
    import tomlkit

    path = root / NAME
    # The file may have been edited during a long search, and one that cannot be read must not be written over.
    read_lock(root)
    document = tomlkit.parse(path.read_text(encoding="utf-8-sig") if path.exists() else _EMPTY)
    document["version"] = VERSION
    tables: Any = document.setdefault("tuned", tomlkit.aot())
    keys = [tuple(table[name] for name in _KEYS) for table in tables]
    places = [at for at, other in enumerate(keys) if other == key]
    if tuned is None:
        for at in reversed(places):
            _remove(tables, at)
    elif places:
        _update(tables[places[-1]], asdict(tuned))
    else:
        given = {name: value for name, value in asdict(tuned).items() if value is not None}
        tables.insert(sum(other < key for other in keys), dict(zip(_KEYS, key, strict=True)) | given)
    spaced = re.sub(r"(?m)^([^#\n].*\n)(?=\[\[tuned\]\]$)", r"\1\n", tomlkit.dumps(document))
    try:
        write_atomically(path, spaced.encode())
    except OSError as error:
        raise BuildError(f"cannot write {path}: {error.strerror}") from None


def _remove(tables: Any, at: int) -> None:
    """tomlkit counts the comments above a header as the end of the table before it, so they are handed on."""
    above = re.search(r"(?m)(^#.*\n)+\Z", tables[at].as_string())
    if above and at + 1 < len(tables):
        tables[at + 1].trivia.indent += above[0]
    del tables[at]


def _update(table: dict[str, Any], values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        if value is None:
            table.pop(name, None)
        elif table.get(name) != (list(value) if isinstance(value, tuple) else value):
            table[name] = value
