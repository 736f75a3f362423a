"""The single actions that are worth trying on a program, the most promising first."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import fields

from kernelbuild.core.program import Program
from kernelbuild.core.schedule.language import parse_action
from kernelbuild.core.transform import Pass

_LIMITS = ("budget", "reach", "period", "most", "lookback", "megabytes")
"""Options that only say where a pass gives up."""


def proposals(program: Program, passes: Iterable[Pass]) -> list[str]:
    acted = {remark.source for remark in program.remarks if remark.applied}
    tunable = {step.name: step for step in passes if step.tunable}
    outer = {loop.outer for loop in program.loops}
    depths = {None: 0, "": 0}
    for loop in program.loops:
        depths[loop.name] = depths[loop.outer] + 1
    heights = dict.fromkeys(depths, 0)
    for loop in reversed(program.loops):
        heights[loop.outer] = max(heights[loop.outer], heights[loop.name] + 1)
    # The deepest nests do the most work.
    loops = sorted(program.loops, key=lambda loop: -depths[loop.name] - (1 if loop.name in outer else 0))
    first = [f"skip {name}" for name in tunable if name in acted and name != "thread-loops"]
    later: list[str] = []
    for name, step in tunable.items():
        own = (field for field in fields(step) if field.name not in _LIMITS)
        sizes = [(field.name, getattr(step, field.name) or field.metadata.get("typical")) for field in own]
        for option, value in sizes if name in acted else ():
            if type(value) is int:
                first += [f"set {name} {option} {new}" for new in (value * 2, value // 2) if new]
                later += [f"set {name} {option} {new}" for new in (value * 4, value // 4) if new]
    for loop in loops:
        name = loop.construct
        if loop.innermost:
            first += [f"vectorise {name} 2", f"vectorise {name} 4", f"stream {name}"]
            later += [f"vectorise {name} 1", f"unroll {name} 4", f"scalar {name}", f"cache {name}"]
        else:
            first += [f"swap {name}", f"upcast {name} 4", f"vectorise {name} 2", f"tile {name} 32 256"]
            later += [f"upcast {name} 2", f"vectorise {name} 4", f"tile {name} 8 1024", f"collapse {name}"]
            later += [f"skew {name} 4", f"compute-at {name}"]
        if heights[loop.name] >= 2:
            later += [f"time-tile {name} 8", f"register-tile {name} 4", f"pack {name} 256"]
        if loop.outer is None:
            first.append(f"balance {name}")
            later += [f"privatise {name} 2", f"privatise {name} 8"]
        later += [f"thread {name}", f"serial {name}"]
    return list(dict.fromkeys([*first, *later]))


def compatible(schedule: Sequence[str], action: str) -> bool:
    """Whether an action adds to a schedule, and does not just undo part of it."""

    def topic(text: str) -> tuple[str, ...]:
        parsed = parse_action(text)
        verbs = {"scalar": "vectorise", "cache": "stream", "balance": "thread", "serial": "thread"}
        return verbs.get(parsed.verb, parsed.verb), parsed.subject, parsed.option

    skipped = {parse_action(text).subject for text in (*schedule, action) if text.startswith("skip ")}
    sets = {parse_action(text).subject for text in (*schedule, action) if text.startswith("set ")}
    return topic(action) not in map(topic, schedule) and skipped.isdisjoint(sets)
