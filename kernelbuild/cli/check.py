"""Report every error in a project's settings and kernels, without compiling."""

from __future__ import annotations

import argparse
import platform

from kernelbuild.cli.common import add_project, say
from kernelbuild.core.errors import BuildError, BuildErrors


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_project(parser)


def run(arguments: argparse.Namespace) -> int:
    from kernelbuild.project.settings import DEFAULT_TARGET, load_project
    from kernelbuild.project.tasks import check_task, project_tasks, run_tasks
    from kernelbuild.registry import installed

    errors: list[BuildError] = []
    project = load_project(arguments.project, installed(), errors)
    targets = (*project.targets, *project.optional_targets) or (DEFAULT_TARGET,)
    passed = list(run_tasks(check_task, project_tasks(project, targets, platform.machine()), errors))
    if errors:
        raise BuildErrors(errors)
    count = len(passed) // len(targets)
    say(f"no errors in {count} signature{'s' * (count != 1)}")
    return 0
