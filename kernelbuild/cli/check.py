"""Report every error in a project's settings and kernels, and where Numba would differ, without compiling."""

from __future__ import annotations

import argparse
import platform
import sys

from kernelbuild.cli.common import add_project, say
from kernelbuild.core.errors import BuildError, BuildErrors
from kernelbuild.core.wording import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_project(parser)


def run(arguments: argparse.Namespace) -> int:
    from kernelbuild.registry import installed
    from kernelbuild.settings.defaults import DEFAULT_TARGET
    from kernelbuild.settings.project import load_project
    from kernelbuild.settings.toml import byte_order_mark
    from kernelbuild.wheels.tasks import check_task, project_tasks, run_tasks

    errors: list[BuildError] = []
    project = load_project(arguments.project, installed(), errors)
    for notice in project.notices:
        say(f"notice: {notice}")
    targets = (*project.targets, *project.optional_targets) or (DEFAULT_TARGET,)
    tasks = project_tasks(project, targets, platform.machine())
    passed = dict(run_tasks(check_task, tasks, errors))
    warnings = {(one.message, one.at): one for task in tasks for one in passed.get(task, ())}
    if mark := byte_order_mark(project.root / "pyproject.toml"):
        errors.append(mark)
    for warning in warnings.values():
        print(warning, end="\n\n", file=sys.stderr, flush=True)
    if errors:
        raise BuildErrors(errors)
    count = len(passed) // len(targets)
    warned = f", and {counted(len(warnings), 'warning')}" if warnings else ""
    say(f"no errors in {counted(count, 'signature')}{warned}")
    return 0
