"""kernelbuild.lock: the schedules that `kernelbuild tune` found. docs/tuning.md describes the format."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from kernelbuild.codegen.compiler.cache import digest, write_atomically
from kernelbuild.core.errors import BuildError
from kernelbuild.core.ir import Function, format_ir
from kernelbuild.core.options import Options
from kernelbuild.core.program import Remark
from kernelbuild.core.schedule.language import parse_action
from kernelbuild.settings.toml import Node, read_toml

NAME = "kernelbuild.lock"
VERSION = 1

Key = tuple[str, str, str, str]
"""A module, a kernel, a signature and a target."""
_KEYS = ("module", "kernel", "signature", "target")
_REMEDY = "`kernelbuild tune` writes this file: restore it, or delete it and tune again"

IDLE = Remark(NAME, "its tuned schedule is left out, as `optimize` is false", None, applied=False, notice=True)


@dataclass(frozen=True)
class Tuned:
    fingerprint: str
    """Of the kernel that was tuned. Builds ignore it: actions are checked, so a stale one costs only speed."""
    schedule: tuple[str, ...]
    note: str = ""
    """What was gained, and where. It is for readers alone."""

    def laid_over(self, options: Options) -> Options:
        """A later compiler may lack one of the loops or passes, which must not stop a build."""
        actions = (str(replace(parse_action(text), tentative=True)) for text in self.schedule)
        return replace(options, schedule=(*options.schedule, *actions))


def fingerprint(function: Function, options: Options) -> str:
    """Of the frontend's IR, which has every helper and constant in it, and no comments or line numbers."""
    steering = (options.math, options.parallel, options.optimize, options.schedule, options.cpu)
    return digest([format_ir(replace(function, name="kernel")), repr(steering)])[:16]


def strays(entries: Iterable[Key], listed: Collection[Key]) -> tuple[str, ...]:
    """A notice for each entry that serves none of a project's kernels."""
    return tuple(
        f"{NAME} has an entry for {module}.{kernel}({signature}) on {target}, which the project does not list: "
        "remove it, or run `kernelbuild tune`"
        for module, kernel, signature, target in entries
        if (module, kernel, signature, target) not in listed
    )


def read_lock(root: Path) -> dict[Key, Tuned]:
    path = root / NAME
    if not path.exists():
        return {}
    top = read_toml(path).table()
    if "version" not in top:
        raise BuildError(f"{path} has no `version`", help=_REMEDY)
    if (version := top["version"].expect(int, _REMEDY)) != VERSION:
        advice = "upgrade kernelbuild, or delete the file to build without tuning" if version > VERSION else _REMEDY
        message = f"{NAME} has format {version}, and this kernelbuild reads format {VERSION}"
        raise BuildError(message, top["version"].at, help=advice)
    entries = {}
    for node in top.get("tuned", Node([])).items(_REMEDY):
        table = node.table(_REMEDY)
        if missing := [key for key in (*_KEYS, "fingerprint", "schedule") if key not in table]:
            raise BuildError(f"this entry has no `{missing[0]}`", node.at, help=_REMEDY)
        module, kernel, signature, target, mark = (table[key].expect(str, _REMEDY) for key in (*_KEYS, "fingerprint"))
        schedule = read_schedule(table["schedule"])
        entries[module, kernel, signature, target] = Tuned(mark, schedule, table.get("note", Node("")).expect(str))
    return entries


def read_schedule(node: Node) -> tuple[str, ...]:
    for item in node.strings():
        try:
            parse_action(item.value)
        except BuildError as error:
            raise BuildError(error.message, item.at, help=error.help) from None
    return tuple(item.value for item in node.strings())


def write_lock(root: Path, entries: Mapping[Key, Tuned]) -> None:
    # Not at the top, since every build imports this file and only the tuner writes.
    import tomlkit

    tuned = [{**dict(zip(_KEYS, key, strict=True)), **vars(entries[key])} for key in sorted(entries)]
    text = tomlkit.dumps({"version": VERSION, "tuned": tuned} if tuned else {"version": VERSION})
    head = "# Schedules that `kernelbuild tune` found. Commit this file: builds read it.\n"
    write_atomically(root / NAME, (head + text).encode())
