"""The overloads that `kernelbuild tune --kernel` and `--target` select."""

from __future__ import annotations

import platform
from collections.abc import Collection, Sequence

from kernelbuild.core.errors import BuildError
from kernelbuild.core.suggestions import suggest
from kernelbuild.settings.project import Project
from kernelbuild.wheels.tasks import Task, project_tasks


def selected_tasks(project: Project, kernels: Collection[str], targets: Sequence[str]) -> list[Task]:
    """No kernels means all of them, and so does no targets."""
    built = [*project.targets, *project.optional_targets]
    tasks = project_tasks(project, built, platform.machine())
    names = [task.kernel.name for task in tasks]
    for what, wanted, known in (("kernel", kernels, names), ("target", targets, built)):
        for name in sorted(set(wanted) - set(known)):
            raise BuildError(f"the project has no {what} `{name}`", help=suggest(name, known))
    return [task for task in tasks if task.target in (targets or built) and task.kernel.name in (kernels or names)]
