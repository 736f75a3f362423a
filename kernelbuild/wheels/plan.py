"""What every kind of build shares: a project's tasks, their programs, and the Python files that go with them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from kernelbuild.codegen.compiler import Cache
from kernelbuild.codegen.extension import Entry, Overload, stub
from kernelbuild.codegen.extension.ufuncs import as_ufunc
from kernelbuild.core.errors import BuildError, BuildErrors
from kernelbuild.core.frontend import layout_of
from kernelbuild.core.frontend.source.portraits import Globals
from kernelbuild.core.program import Program
from kernelbuild.driver.transport import unpack
from kernelbuild.driver.variants import Generated, compiling
from kernelbuild.hooks import InstructionSet, Obstacle
from kernelbuild.registry import installed
from kernelbuild.settings import lock
from kernelbuild.settings.project import ModuleSettings, Project
from kernelbuild.wheels.package import Kind, package_files
from kernelbuild.wheels.tasks import (
    Report,
    Task,
    compiler_fingerprint,
    generate_task,
    load_kernel,
    project_tasks,
    run_tasks,
)


class Plan:
    def __init__(self, project: Project, targets: Sequence[str], skipped: Mapping[str, Obstacle], machine: str) -> None:
        self.targets, self.skipped, self.machine = targets, skipped, machine
        self.tasks, self.notices = project_tasks(project, targets, machine), project.notices
        self.programs: dict[Task, Program] = {}
        self._warned: set[object] = set()
        self._globals: dict[Task, Globals] = {}
        self.inputs = {project.root / "pyproject.toml", *project.root.glob(lock.NAME)}
        """The files of the project that have been read."""

    def add(self, task: Task, program: Program, report: Report, say: Callable[[str], None]) -> None:
        self.programs[task], self._globals[task] = program, report.globals
        self.inputs.update(report.files)
        for warning in report.warnings:
            if (warning.message, warning.at) not in self._warned:
                self._warned.add((warning.message, warning.at))
                say(str(warning))

    def generate(self, store: Cache, say: Callable[[str], None]) -> Iterator[tuple[Task, Generated]]:
        """Each task's code as it comes. Faults are raised together at the end."""
        for notice in self.notices:
            say(f"notice: {notice}")
        errors: list[BuildError] = []
        work = partial(generate_task, store=store, fingerprint=compiler_fingerprint(installed()))
        for task, (path, report) in run_tasks(work, self.tasks, errors):
            with compiling(str(task)):
                generated: Generated = unpack(path.read_bytes())
            self.add(task, generated.program, report, say)
            for remark in generated.program.remarks:
                if remark.notice:
                    say(f"notice: {task} for {task.target}: {remark.text}")
            yield task, generated
            say(f"[{len(self.programs)}/{len(self.tasks)}] {task.module.name}.{task} for {task.target}")
        if errors:
            raise BuildErrors(errors)

    def group(self, module: ModuleSettings, target: str) -> list[Task]:
        """The tasks of one extension."""
        return [task for task in self.tasks if task.module is module and task.target == target]

    def threads(self, target: str) -> bool:
        wanted = any(task.kernel.options[target].parallel for task in self.tasks)
        return wanted and installed().target(target).capabilities.threads

    def instruction_sets(self, module: ModuleSettings, target: str) -> list[InstructionSet]:
        wanted = {one for task in self.group(module, target) for one in self.programs[task].kernels}
        return [one for one in installed().target(target).instruction_sets(self.machine) if one.name in wanted]

    def entries(self, module: ModuleSettings, target: str) -> list[Entry]:
        entries, tasks = [], self.group(module, target)
        for kernel in module.kernels:
            function = load_kernel(module, kernel)
            own = (
                Overload(kernel.signatures[t.index], self.programs[t], self._globals[t])
                for t in tasks
                if t.kernel is kernel
            )
            entry = Entry(kernel.name, function.docstring, function.parameters, tuple(own))
            entries.append(as_ufunc(entry, layout_of(function, kernel.options[target])))
        return entries

    def python_files(self, module: ModuleSettings, kind: Kind = "native") -> dict[str, str]:
        stubs = {}
        for target in self.targets:
            on_device = kind == "native" and installed().runtime(installed().target(target)) is not None
            with compiling(f"the stub of {module.name}"):
                stubs[target] = stub(self.entries(module, target), device=on_device)
        return package_files(module.name, [kernel.name for kernel in module.kernels], stubs, self.skipped, kind)
