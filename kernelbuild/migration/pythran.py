"""Pythran's `export` lines, as signatures."""

from __future__ import annotations

import io
import re
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass

from kernelbuild.core.errors import BuildError

_TOKEN = re.compile(r"order\s*\(\s*[CF]\s*\)|\w+|\S")
_CONTAINERS = ("list", "set", "dict", ":", "*", "pkg")


@dataclass(frozen=True)
class Export:
    name: str
    arguments: str | None
    """What stands between the parentheses. An exported variable has none."""
    line: int


def comments(text: str) -> Iterator[tuple[int, str]]:
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.type == tokenize.COMMENT:
            yield token.start[0], token.string[1:].strip()


def exports(lines: Iterator[tuple[int, str]]) -> Iterator[Export]:
    """From a file's comments. An export goes on over further lines until its parentheses close."""
    for line, text in lines:
        if not (found := re.match(r"pythran\s+export\s+(capsule\s+|ufunc\s+)?(.*)", text)):
            continue
        rest = found[2].partition("#")[0].strip()
        while (rest.count("(") > rest.count(")") or rest.endswith(",")) and (more := next(lines, None)):
            rest += " " + more[1].partition("#")[0].strip()
        for item in _split(rest):
            name, bracket, arguments = item.partition("(")
            yield Export((found[1] or "") + name.strip(), arguments.removesuffix(")") if bracket else None, line)


def _split(text: str) -> list[str]:
    """At the commas that are outside all brackets."""
    items, depth = [""], 0
    for character in text:
        if character in "([":
            depth += 1
        elif character in ")]":
            depth -= 1
        if character == "," and not depth:
            items.append("")
        else:
            items[-1] += character
    return [item.strip() for item in items if item.strip()]


def signatures(arguments: str) -> list[str]:
    """One for each number of optional arguments. Arrays take any strides, which covers both of Pythran's orders."""
    given = _split(arguments)
    required = next((at for at, item in enumerate(given) if item.endswith("?")), len(given))
    spelt = [_union(_TOKEN.findall(item.removesuffix("?"))) for item in given]
    return [", ".join(spelt[:count]) for count in range(len(given), required - 1, -1)]


def _union(tokens: list[str]) -> str:
    text = ""
    while tokens:
        token = tokens.pop(0)
        if token == "[":
            axes = []
            while token == "[":
                if "]" not in tokens:
                    raise BuildError("a `[` is never closed")
                inside, tokens = "".join(tokens[: tokens.index("]")]), tokens[tokens.index("]") + 1 :]
                axes += [axis if axis.isdigit() else ":" for axis in inside.split(",")]
                token = tokens.pop(0) if tokens[:1] == ["["] else ""
            text += f"[{', '.join(axes)}]"
        elif token in _CONTAINERS:
            what = {":": "dict", "*": "pointer", "pkg": "module"}.get(token, token)
            raise BuildError(
                f"a kernel cannot take a {what}", help="take an array; `convert = true` lets callers pass lists"
            )
        elif not token.startswith("order"):
            text += {"or": " | ", ",": ", "}.get(token, token)
    return text
