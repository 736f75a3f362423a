"""Schedules as data: the text of an action, and what it means. docs/schedules.md is the manual."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.errors import BuildError
from kernelbuild.core.ir.origins import MARK
from kernelbuild.core.program import Remark
from kernelbuild.core.suggestions import suggest

FORMS = {
    "swap": "swap LOOP",
    "split": "split LOOP LENGTH",
    "tile": "tile LOOP HEIGHT WIDTH",
    "unroll": "unroll LOOP TIMES",
    "upcast": "upcast LOOP TIMES",
    "pad": "pad LOOP MULTIPLE",
    "collapse": "collapse LOOP",
    "skew": "skew LOOP TIMES",
    "time-tile": "time-tile LOOP STEPS",
    "pack": "pack LOOP COLUMNS",
    "register-tile": "register-tile LOOP TIMES",
    "compute-at": "compute-at LOOP",
    "privatise": "privatise LOOP COPIES",
    "thread": "thread LOOP",
    "balance": "balance LOOP",
    "serial": "serial LOOP",
    "vectorise": "vectorise LOOP VECTORS",
    "scalar": "scalar LOOP",
    "stream": "stream LOOP",
    "cache": "cache LOOP",
    "skip": "skip PASS",
    "set": "set PASS OPTION VALUE",
}

_MOST = {"TIMES": 16, "VECTORS": 8, "COPIES": 256}
_MOST_OTHERWISE = 1 << 24


@dataclass(frozen=True)
class Action:
    verb: str
    subject: str
    """A pass's name, a loop's or a construct's, which may hold the wildcards of `fnmatch`."""
    numbers: tuple[int, ...] = ()
    option: str = ""
    tentative: bool = False
    """Whether it is left out, with a remark, where it is illegal or finds no loop."""

    @property
    def on_pass(self) -> bool:
        return self.verb in ("skip", "set")

    @property
    def on_construct(self) -> bool:
        return not self.on_pass and self.subject.startswith(MARK)

    @property
    def is_pattern(self) -> bool:
        return any(wildcard in self.subject for wildcard in "*?[")

    def left_out(self, reason: str) -> Remark:
        text = f"the action `{replace(self, tentative=False)}` is left out: {reason}"
        return Remark("schedule", text, None, applied=False, notice=True)

    def __str__(self) -> str:
        words = ["try" if self.tentative else "", self.verb, self.subject, self.option, *map(str, self.numbers)]
        return " ".join(filter(None, words))


def parse_action(text: str) -> Action:
    """Raises a `BuildError`, which has no position yet."""
    words = text.split()
    tentative = words[:1] == ["try"]
    if tentative:
        del words[0]
    verb, *rest = words or [""]
    if verb not in FORMS:
        raise BuildError(f"`{text}` is not a schedule action", help=suggest(verb, FORMS))
    _, *slots = FORMS[verb].split()
    if len(rest) != len(slots):
        raise BuildError(f"the action `{text}` has the wrong form", help=f"write `{FORMS[verb]}`")
    given = dict(zip(slots[1:], rest[1:], strict=True))
    option = given.pop("OPTION", "").replace("-", "_")
    for slot, word in given.items():
        most = _MOST.get(slot, _MOST_OTHERWISE)
        if not (word.isascii() and word.isdigit() and len(word) < 10 and 1 <= int(word) <= most):
            message = f"in the action `{text}`, {slot} must be a whole number from 1 to {most}"
            raise BuildError(message, help=f"write `{FORMS[verb]}`")
    return Action(verb, rest[0], tuple(map(int, given.values())), option, tentative)
