"""Source positions, and the one exception that users meet when a build cannot go on."""

from __future__ import annotations

import traceback
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Position:
    """A span on one line of a file. Lines count from 1; columns count characters from 0."""

    file: str
    line: int
    column: int = 0
    end_column: int = 0
    text: str = ""


class BuildError(Exception):
    """A fault in the user's input. `str()` of it is the whole report, to be shown with no traceback."""

    label = "error"

    def __init__(
        self,
        message: str,
        at: Position | None = None,
        *,
        help: str | None = None,
        within: str | None = None,
        notes: Sequence[tuple[str, Position | None]] = (),
    ) -> None:
        super().__init__(message)
        self.message = message
        self.at = at
        self.help = help
        self.within = within
        self.notes = list(notes)

    def __str__(self) -> str:
        lines = [f"{self.label}: {self.message}", *_excerpt(self.at, self.within)]
        for note, at in self.notes:
            lines += [f"note: {note}", *_excerpt(at, None)]
        if self.help:
            lines.append(f"help: {self.help}")
        return "\n".join(lines)


class BuildWarning(BuildError):
    """Something that builds, but may not be what its author means. It is shown, and never raised."""

    label = "warning"


class DecoratorWarning(BuildWarning):
    """A decorator asks for a meaning that the kernel does not have."""


class InternalError(BuildError):
    """A fault in kernelbuild or a plugin, met while compiling the user's code."""

    @classmethod
    def of(cls, fault: Exception, what: str) -> InternalError:
        frames = traceback.extract_tb(fault.__traceback__)[-3:]
        error = cls(
            f"internal error while compiling {what}: {type(fault).__name__}: {fault}",
            notes=[(f"in {frame.name}, at {frame.filename}:{frame.lineno}", None) for frame in reversed(frames)],
            help="this is a bug in kernelbuild or a plugin: please report it",
        )
        error.__cause__ = fault
        return error


class BuildErrors(BuildError):
    """Several independent faults, reported in one run."""

    def __init__(self, errors: Sequence[BuildError]) -> None:
        first = errors[0]
        super().__init__(first.message, first.at, help=first.help, within=first.within, notes=first.notes)
        self.errors = list(errors)

    def __reduce__(self) -> tuple[type[BuildErrors], tuple[list[BuildError]]]:
        return BuildErrors, (self.errors,)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.errors))


def _excerpt(at: Position | None, within: str | None) -> list[str]:
    if at is None:
        return [f"  --> in {within}"] if within else []
    lines = [f"  --> {at.file}:{at.line}:{at.column + 1}" + (f", in {within}" if within else "")]
    if at.text:
        start = len(at.text[: at.column].expandtabs(4))
        width = max(len(at.text[: at.end_column].expandtabs(4)) - start, 1)
        lines.append(f"{at.line} | {at.text.expandtabs(4).rstrip()}")
        lines.append(f"{' ' * len(str(at.line))} | {' ' * start}{'^' * width}")
    return lines
