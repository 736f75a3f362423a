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
from kernelbuild.core.suggestions import suggest
from kernelbuild.registry import installed
from kernelbuild.settings import lock
from kernelbuild.settings.importing import import_source
from kernelbuild.settings.project import Project
from kernelbuild.tuning.examples import fitted, guessed
from kernelbuild.tuning.search import Progress, Search
from kernelbuild.wheels.tasks import Task, project_tasks


@dataclass(frozen=True)
class Tuning:
    project: Project
    beam: int
    seconds: float
    say: Callable[[str], None]
    progress: Callable[[str], Progress]

    def run(self, kernels: Collection[str], targets: Sequence[str]) -> list[BuildError]:
        """Gives the faults of the kernels that could not be tuned. The lock is written after each of the others."""
        project, errors = self.project, []
        everything = project_tasks(project, [*project.targets, *project.optional_targets], platform.machine())
        listed = {task.key for task in everything}
        entries = {key: tuned for key, tuned in lock.read_lock(project.root).items() if key in listed}
        for task in self.chosen(everything, kernels, targets):
            try:
                interrupted = self.tune(task, entries)
            except BuildError as error:
                error.at = error.at or task.kernel.at
                errors.append(error)
                continue
            lock.write_lock(project.root, entries)
            if interrupted:
                raise KeyboardInterrupt
        return errors

    def chosen(self, tasks: Sequence[Task], kernels: Collection[str], targets: Sequence[str]) -> Iterator[Task]:
        names, built = [task.kernel.name for task in tasks], dict.fromkeys(task.target for task in tasks)
        for what, wanted, known in (("kernel", kernels, names), ("target", targets, list(built))):
            for name in sorted(set(wanted) - set(known)):
                raise BuildError(f"the project has no {what} `{name}`", help=suggest(name, known))
        for name in targets or built:
            target = installed().target(name)
            if obstacle := target.cannot_build(find_toolchain()) or target.cannot_run():
                if targets:
                    raise BuildError(f"cannot tune for {name}: {obstacle.reason}", help=obstacle.remedy)
                self.say(f"notice: not tuning for {name}, because {obstacle.reason}")
                continue
            yield from (task for task in tasks if task.target == name and task.kernel.name in (kernels or names))

    def tune(self, task: Task, entries: dict[lock.Key, lock.Tuned]) -> bool:
        """Gives whether it was interrupted."""
        variant, title = task.variant(installed()), f"{task} for {task.target}"
        mark = lock.fingerprint(variant.translate(installed()), variant.options)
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
        earlier = entries[task.key].schedule if task.key in entries else ()
        search = Search(
            plain, variant.signature, variant.target, variant.options, self.beam, self.seconds, self.progress(title)
        )
        result = search.run(arguments, earlier)
        for schedule, reason in result.rejected.items():
            self.say(f"notice: {title}: dropped {list(schedule)}, because {reason}")
        if result.schedule:
            note = f"{result.speedup:.2f} times as fast, on {job_count()} cores of {platform.machine()}"
            entries[task.key] = lock.Tuned(mark, result.schedule, note)
            self.say(f"{title}: {result.speedup:.2f} times as fast with {list(result.schedule)}")
        else:
            if not result.interrupted:
                entries.pop(task.key, None)
            self.say(f"{title}: none of {result.tried} other schedules is faster")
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
