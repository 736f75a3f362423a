"""The files that a source distribution must hold, for a project's kernels to be built from it."""

from __future__ import annotations

import os
import platform
from collections.abc import Sequence
from pathlib import Path

from kernelbuild.core.errors import BuildError, BuildErrors
from kernelbuild.settings import lock
from kernelbuild.settings.project import Project
from kernelbuild.wheels.tasks import Task, project_tasks, run_tasks, translate_task


def files_for_sdist(project: Project) -> list[Path]:
    """From the project's directory. Only the frontend can tell which helpers the kernels reach."""
    errors: list[BuildError] = []
    tasks = project_tasks(project, (*project.targets, *project.optional_targets), platform.machine())
    read = {path for _, files in run_tasks(_files_of, tasks, errors) for path in files}
    if errors:
        raise BuildErrors(errors)
    found = {Path("pyproject.toml"), Path(lock.NAME)}
    for path in sorted(read):
        if not Path(os.path.abspath(path)).is_relative_to(os.path.abspath(project.root)):
            message = f"an sdist cannot hold {path}, which the kernels read, as it is outside the project"
            raise BuildError(message, help="move it into the project's directory, or link to it from there")
        inside = Path(os.path.relpath(path, project.root))
        # These decide the names by which it is imported.
        found |= {inside, *(directory / "__init__.py" for directory in inside.parents)}
    return sorted(path for path in found if (project.root / path).is_file())


def _files_of(task: Task) -> Sequence[Path]:
    return translate_task(task)[2].files
