"""Decides which actions of a stored schedule still mean what they meant, and reports the others."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from kernelbuild.core.ir.origins import Origins
from kernelbuild.core.options import Options
from kernelbuild.core.program import Remark
from kernelbuild.core.schedule.language import Action, parse_action
from kernelbuild.core.target import Capabilities
from kernelbuild.settings.lock import NAME, Tuned


def _notice(text: str) -> Remark:
    return Remark(NAME, text, None, applied=False, notice=True)


def laid_over(options: Options, schedule: Iterable[str]) -> Options:
    """A later compiler may lack one of the loops or passes, which must not stop a build."""
    actions = (str(replace(parse_action(text), tentative=True)) for text in schedule)
    return replace(options, schedule=(*options.schedule, *actions))


def admitted(
    tuned: Tuned, origins: Origins, options: Options, capabilities: Capabilities
) -> tuple[list[str], list[Remark]]:
    """The actions to hand to the passes, and notices for all the others."""
    if not options.optimize:
        return [], [_notice("its tuned schedule is left out, as `optimize` is false")]
    kept, remarks = [], []
    for text in tuned.schedule:
        action = parse_action(text)
        if action.on_pass:
            kept.append(text)
        elif capabilities.grid:
            remarks.append(action.left_out("actions on loops apply only to CPU targets"))
        elif changed := _changed(tuned, _relied_on(action, origins)):
            remarks.append(action.left_out(f"it may mean another loop after the change to {changed}"))
        else:
            kept.append(text)
    remarks += (parse_action(text).left_out("it named no loop when it was migrated") for text in tuned.unplaced or ())
    return kept, remarks


def advice(tuned: Tuned, origins: Origins, remarks: Sequence[Remark]) -> list[Remark]:
    """What to do about an entry, given all the remarks on its kernel."""
    if changed := changed_functions(tuned, origins):
        remedy = "run `kernelbuild tune`, or `kernelbuild tune --accept` if its actions still name the right loops"
        return [_notice(f"it was tuned before a change to {changed}: {remedy}")]
    stored = (*tuned.schedule, *(tuned.unplaced or ()))
    openings = tuple(parse_action(text).left_out("").text for text in stored)
    if any(remark.text.startswith(openings) for remark in remarks):
        return [_notice(f"part of its tuning is unused: run `kernelbuild tune`, or correct its entry in {NAME}")]
    return []


def changed_functions(tuned: Tuned, origins: Origins) -> str:
    """The names of those that were edited. That the compiler reaches more helpers than it did, or fewer, is no edit."""
    if tuned.source and set(tuned.source) <= set(origins.trees):
        return ""
    return _changed(tuned, origins.trees)


def _relied_on(action: Action, origins: Origins) -> Sequence[str]:
    """A construct's name is counted in the functions on its path. Any other name can shift with any function."""
    return origins.counted_in(action.subject) if action.on_construct and not action.is_pattern else origins.trees


def _changed(tuned: Tuned, trees: Iterable[str]) -> str:
    if tuned.source is None:
        return ""
    names = (tree.partition(" ")[0] for tree in trees if tree not in tuned.source)
    return " and ".join(dict.fromkeys(names))
