"""Tunes a project's kernels, and keeps the winners in its lock file."""

from __future__ import annotations

import platform
import runpy
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from kernelbuild.codegen.compiler import find_toolchain
from kernelbuild.codegen.compiler.batch import job_count
from kernelbuild.core.errors import BuildError
from kernelbuild.core.signature import spell
from kernelbuild.registry import installed
from kernelbuild.settings import lock
from kernelbuild.settings.importing import import_source
from kernelbuild.settings.project import Project
from kernelbuild.tuning.examples import fitted, guessed
from kernelbuild.tuning.search import Progress, Search
from kernelbuild.tuning.selection import selected_tasks
from kernelbuild.tuning.upkeep import migrate
from kernelbuild.wheels.tasks import Task


@dataclass(frozen=True)
class Tuning:
    project: Project
    beam: int
    seconds: float
    say: Callable[[str], None]
    progress: Callable[[str], Progress]

    def run(self, kernels: Collection[str], targets: Sequence[str]) -> list[BuildError]:
        """Gives the faults of the kernels that could not be tuned. The lock is written after each of the others."""
        chosen, errors = list(self.runnable(selected_tasks(self.project, kernels, targets), bool(targets))), []
        for error in migrate(self.project, (), (), self.say):
            self.say(f"notice: an entry of {lock.NAME} stays in format 1, because {error.message}")
        for task in chosen:
            try:
                interrupted = self.tune(task)
            except BuildError as error:
                error.at = error.at or task.kernel.at
                errors.append(error)
                continue
            if interrupted:
                raise KeyboardInterrupt
        return errors

    def runnable(self, tasks: Sequence[Task], required: bool) -> Iterator[Task]:
        for name in dict.fromkeys(task.target for task in tasks):
            target = installed().target(name)
            if obstacle := target.cannot_build(find_toolchain()) or target.cannot_run():
                if required:
                    raise BuildError(f"cannot tune for {name}: {obstacle.reason}", help=obstacle.remedy)
                self.say(f"notice: not tuning for {name}, because {obstacle.reason}")
                continue
            yield from (task for task in tasks if task.target == name)

    def tune(self, task: Task) -> bool:
        """Gives whether it was interrupted."""
        variant, title, root = task.variant(installed()), f"{task} for {task.target}", self.project.root
        source = variant.translate(installed()).origins.trees
        plain = getattr(import_source(task.module), task.kernel.name)
        plain = getattr(plain, "py_func", plain)
        if (example := self.example(task)) is None:
            self.say(f"notice: {task.kernel.name} has no `example`, so its inputs are made up")
        arguments = guessed(plain, variant.signature) if example is None else fitted(example, variant.signature)
        if arguments is None:
            if not any(fitted(example or (), other) is not None for other in task.kernel.signatures):
                advice = f"give an item for each of ({spell(variant.signature)}): a shape for an array, or a value"
                raise BuildError(f"the `example` of {task.kernel.name} fits none of its signatures", help=advice)
            self.say(f"{title}: not tuned, as the example does not fit it")
            return False
        earlier = lock.read_lock(root).get(task.key, lock.Tuned(schedule=()))
        search = Search(
            plain, variant.signature, variant.target, variant.options, self.beam, self.seconds, self.progress(title)
        )
        result = search.run(arguments, earlier.schedule)
        for schedule, reason in result.rejected.items():
            self.say(f"notice: {title}: dropped {list(schedule)}, because {reason}")
        if result.schedule:
            note = f"{result.speedup:.2f} times as fast, on {job_count()} cores of {platform.machine()}"
            lock.write_entry(root, task.key, lock.Tuned(source=source, schedule=result.schedule, note=note))
            self.say(f"{title}: {result.speedup:.2f} times as fast with {list(result.schedule)}")
        else:
            self.say(f"{title}: none of {result.tried} other schedules is faster")
            if result.interrupted:
                return True
            lock.write_entry(root, task.key, None)
        if lost := [one for one in (*earlier.schedule, *(earlier.unplaced or ())) if one not in result.schedule]:
            self.say(f"{title}: its entry no longer has {lost}")
        return result.interrupted

    def example(self, task: Task) -> Sequence[Any] | None:
        example = task.kernel.example
        if not isinstance(example, str):
            return example
        file, _, name = example.rpartition(":")
        try:
            made = runpy.run_path(str(self.project.root / file.replace("\\", "/")))[name]()
        except Exception as error:
            cause = f"it has no function `{name}`" if error.args == (name,) else f"{type(error).__name__}: {error}"
            raise BuildError(f"cannot get an example from {file}: {cause}") from None
        return made if isinstance(made, tuple) else (made,)
