"""A TOML file as values that know where they were written.

The parser is tomllib, as in pip and the build backends, so that a file which passes here passes there.
"""

from __future__ import annotations

import codecs
import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernelbuild.core.errors import BuildError, Position

Keys = tuple[str | int, ...]

_STRING = r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?\'{3,5}|"(?:\\.|[^"\\])*"|'[^']*\''''
_TOKEN = re.compile(rf"""\#[^\n]*|({_STRING}|[\[\]{{}}=,.\n]|[^\s\[\]{{}}=,.\#"']+)""", re.DOTALL)
_KINDS = {
    dict: "a table",
    list: "a list",
    str: "a string",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
}


@dataclass(frozen=True)
class Node:
    """A value, with the places of its key and of itself. Values from elsewhere than a file have none."""

    value: Any
    keys: Keys = ()
    places: dict[Keys, tuple[Position, Position]] = field(default_factory=dict, repr=False)

    @property
    def name(self) -> str:
        return next((key for key in reversed(self.keys) if isinstance(key, str)), "")

    @property
    def key_at(self) -> Position | None:
        return self.places[self.keys][0] if self.keys in self.places else None

    @property
    def at(self) -> Position | None:
        return self.places[self.keys][1] if self.keys in self.places else None

    def expect(self, kind: type, help: str | None = None) -> Any:
        if type(self.value) is not kind:
            what = f"an item of `{self.name}`" if self.keys and isinstance(self.keys[-1], int) else f"`{self.name}`"
            raise BuildError(f"{what} must be {_KINDS[kind]}", self.at, help=help)
        return self.value

    def table(self, help: str | None = None) -> dict[str, Node]:
        return {key: Node(value, (*self.keys, key), self.places) for key, value in self.expect(dict, help).items()}

    def items(self, help: str | None = None) -> list[Node]:
        values = self.value if isinstance(self.value, tuple) else self.expect(list, help)
        return [Node(value, (*self.keys, index), self.places) for index, value in enumerate(values)]

    def strings(self) -> list[Node]:
        """A list of strings, where one string stands for a list of one."""
        nodes = [self] if isinstance(self.value, str) else self.items("write a string, or a list of strings")
        for node in nodes:
            node.expect(str)
        return nodes


def read_toml(path: Path) -> Node:
    try:
        text = path.read_bytes().decode("utf-8-sig").replace("\r\n", "\n")
        value = tomllib.loads(text)
    except OSError as error:
        raise BuildError(f"cannot read {path}: {error.strerror}", help="name the project's directory") from None
    except UnicodeDecodeError:
        raise BuildError(f"{path} is not UTF-8", help="save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise _invalid(path, text, error) from None
    return Node(value, (), _Locator(path, text).places)


def toml_line(key: str, value: Any) -> str:
    """`key = value`, with tables inline and without their items that are None."""
    # Not at the top, since every build imports this file and few write TOML.
    import tomlkit

    def inline(item: Any) -> Any:
        if not isinstance(item, Mapping):
            return item
        table = tomlkit.inline_table()
        table.update({name: inline(one) for name, one in item.items() if one is not None})
        return table

    return tomlkit.dumps({key: inline(value)}).rstrip()


def _invalid(path: Path, text: str, error: tomllib.TOMLDecodeError) -> BuildError:
    # Before Python 3.14, the message alone has the place.
    message, _, place = str(error).rpartition(" (at ")
    offset = len(text)
    if numbers := re.findall(r"\d+", place):
        line, column = map(int, numbers)
        offset = sum(len(before) + 1 for before in text.split("\n")[: line - 1]) + column - 1
    advice, culprit = "write paths with `/`" if "\\" in message else None, text[offset : offset + 1]
    if culprit == "\r":
        advice = "end lines with LF or CRLF, and not with CR alone"
    elif not culprit.isascii():
        advice = f"this is U+{ord(culprit):04X} {unicodedata.name(culprit, '')}, and TOML's own syntax is ASCII"
    elif culprit in ("\n", "#", "}") and re.search("inline table|key part", message):
        advice = "in TOML 1.0, an inline table is on one line and has no last comma; a long one can have a [header]"
    return BuildError(f"invalid TOML: {message}", _position(path, text, offset, offset), help=advice)


def byte_order_mark(path: Path) -> BuildError | None:
    """We read past one. pip and scikit-build-core do not, and their errors do not name it."""
    if not path.read_bytes().startswith(codecs.BOM_UTF8):
        return None
    return BuildError(f"{path} starts with a byte-order mark", help="save it as UTF-8 without one, as TOML demands")


def _position(path: Path, text: str, start: int, end: int) -> Position:
    first = text.rfind("\n", 0, start) + 1
    line = text[first:].partition("\n")[0]
    return Position(str(path), text.count("\n", 0, start) + 1, start - first, min(end - first, len(line)), line)


class _Locator:
    """Finds each key and value in text that is known to be valid, since tomllib keeps no positions."""

    def __init__(self, path: Path, text: str) -> None:
        self.path, self.text = path, text
        self.tokens = [match for match in _TOKEN.finditer(text + "\n") if match[1]][::-1]
        self.places: dict[Keys, tuple[Position, Position]] = {}
        self.lengths: Counter[Keys] = Counter()
        table: Keys = ()
        while self.tokens:
            if self.accept("["):
                repeated = self.accept("[")
                table, at = self.key((), repeated)
                self.places[table] = at, at
                while self.accept("]"):
                    pass
            elif not self.accept("\n"):
                self.pair(table)

    def accept(self, *texts: str) -> bool:
        return self.tokens[-1][0] in texts and bool(self.tokens.pop())

    def key(self, keys: Keys, repeated: bool = False) -> tuple[Keys, Position]:
        while True:
            token = self.tokens.pop()
            keys = (*keys, *tomllib.loads(f"{token[0]} = 0"))
            at = _position(self.path, self.text, *token.span())
            self.places.setdefault(keys, (at, at))
            last = not self.accept(".")
            if last and repeated:
                self.lengths[keys] += 1
            if keys in self.lengths:
                keys = (*keys, self.lengths[keys] - 1)
            if last:
                return keys, at

    def pair(self, table: Keys) -> None:
        keys, at = self.key(table)
        self.accept("=")
        self.value(keys, at)

    def value(self, keys: Keys, key_at: Position | None) -> None:
        first = last = self.tokens.pop()
        if closer := {"[": "]", "{": "}"}.get(first[0]):
            index = 0
            while self.tokens[-1][0] != closer:
                if self.accept(",", "\n"):
                    continue
                if closer == "}":
                    self.pair(keys)
                else:
                    self.value((*keys, index), None)
                    index += 1
            last = self.tokens.pop()
        while self.tokens[-1][0] not in (",", "]", "}", "\n"):
            last = self.tokens.pop()
        at = _position(self.path, self.text, first.start(), last.end())
        self.places[keys] = key_at or at, at
