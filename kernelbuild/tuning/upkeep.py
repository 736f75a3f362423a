"""Brings the entries of the lock file up to date without timing anything: from format 1, or after an edit."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from kernelbuild.core.errors import BuildError
from kernelbuild.core.program import Loop
from kernelbuild.core.schedule.language import parse_action
from kernelbuild.core.schedule.naming import TILE
from kernelbuild.driver import stored
from kernelbuild.driver.variants import Variant
from kernelbuild.registry import installed
from kernelbuild.settings.lock import Key, Tuned, read_lock, write_entry
from kernelbuild.settings.project import Project
from kernelbuild.tuning.selection import selected_tasks
from kernelbuild.wheels.tasks import Task

Say = Callable[[str], None]


def migrate(project: Project, kernels: Collection[str], targets: Sequence[str], say: Say) -> list[BuildError]:
    """Gives the faults of the kernels whose entries stay as they were."""
    tasks = selected_tasks(project, kernels, targets)
    wanted = {key: tuned for key, tuned in read_lock(project.root).items() if tuned.source is None}
    return _revise(project, tasks, wanted, _migrated, say)


def accept(project: Project, kernels: Collection[str], targets: Sequence[str], say: Say) -> list[BuildError]:
    """Gives the faults of the kernels whose entries stay as they were."""
    tasks = selected_tasks(project, kernels, targets)
    wanted = {key: tuned for key, tuned in read_lock(project.root).items() if tuned.source is not None}
    return _revise(project, tasks, wanted, _accepted, say)


def _revise(
    project: Project,
    tasks: Sequence[Task],
    entries: Mapping[Key, Tuned],
    change: Callable[[Variant, Tuned, list[str]], Tuned],
    say: Say,
) -> list[BuildError]:
    errors = []
    for task in (task for task in tasks if task.key in entries):
        report: list[str] = []
        try:
            revised = change(task.variant(installed()), entries[task.key], report)
        except BuildError as error:
            error.at = error.at or task.kernel.at
            errors.append(error)
            continue
        if revised != entries[task.key]:
            write_entry(project.root, task.key, revised)
            say("\n  ".join([f"{task} for {task.target}: updated its entry", *report]))
    return errors


def _migrated(variant: Variant, tuned: Tuned, report: list[str]) -> Tuned:
    """An entry of format 1, with each action aimed at the construct whose loop it steers today."""
    variant = _probe(variant, tuned)
    function = variant.translate(installed())
    loops = variant.generate(function, installed()).program.loops
    constructs = {loop.name: loop.construct for loop in loops}
    schedule, unplaced = [], []
    for text in tuned.schedule:
        action = parse_action(text)
        if action.on_pass or action.on_construct:
            schedule.append(text)
        elif action.is_pattern:
            # One action for each loop that it matches would also reach the loops inside those, which it does not.
            schedule.append(text)
            report.append(f"`{text}` stays as it is, and still matches the names of loops")
        elif construct := _construct(action.subject, constructs):
            schedule.append(str(replace(action, subject=construct)))
            report.append(f"`{text}` is now `{schedule[-1]}`")
        else:
            unplaced.append(text)
            report.append(f"`{text}` names no loop, so it is kept under `unplaced`")
    unplaced += tuned.unplaced or ()
    source = function.origins.trees
    return Tuned(source=source, schedule=tuple(schedule), unplaced=tuple(unplaced) or None, note=tuned.note)


def _accepted(variant: Variant, tuned: Tuned, report: list[str]) -> Tuned:
    """An entry whose actions apply to the source as it is now. It says where each lands."""
    variant = _probe(variant, replace(tuned, source=None))
    function = variant.translate(installed())
    if not stored.changed_functions(tuned, function.origins):
        return tuned
    loops = variant.generate(function, installed()).program.loops
    for action in map(parse_action, tuned.schedule):
        if not action.on_pass:
            report.append(f"`{action}` {_landing(action.subject, loops)}")
    return replace(tuned, source=function.origins.trees)


def _probe(variant: Variant, tuned: Tuned) -> Variant:
    """A variant that has the loops which the entry meets: its `skip` and `set` can change them."""
    options = replace(variant.options, optimize=True)
    return replace(variant, options=options, instruction_sets=variant.instruction_sets[:1], tuned=tuned)


def _construct(name: str, constructs: Mapping[str, str]) -> str | None:
    if name.endswith(TILE):
        split = _construct(name.removesuffix(TILE), constructs)
        return split and split + TILE
    return constructs.get(name)


def _landing(subject: str, loops: Sequence[Loop]) -> str:
    while subject.endswith(TILE) and not any(loop.answers_to(subject) for loop in loops):
        subject = subject.removesuffix(TILE)
    places = dict.fromkeys(loop.at for loop in loops if loop.answers_to(subject))
    lines = [f"{at.file}:{at.line}" if at else "a loop that the compiler adds" for at in places]
    return f"is now aimed at {' and '.join(lines)}" if lines else "names no loop"
