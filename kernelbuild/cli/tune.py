"""Time other schedules for a project's kernels, and keep the winners in kernelbuild.lock."""

from __future__ import annotations

import argparse
import shutil
import sys
from collections.abc import Callable

from kernelbuild.cli import common
from kernelbuild.core.errors import BuildError, BuildErrors

_BAR = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_project(parser)
    parser.add_argument("--kernel", action="append", default=[], metavar="NAME", help="by default, all")
    parser.add_argument("--target", action="append", default=[], metavar="NAME", help="by default, all that run here")
    parser.add_argument("--beam", type=int, default=2, help="how many schedules to extend; by default, %(default)s")
    parser.add_argument("--seconds", type=float, default=60, help="for each signature; by default, %(default)s")
    untimed = parser.add_mutually_exclusive_group()
    untimed.add_argument("--migrate", action="store_true", help="time nothing: convert the entries of format 1")
    untimed.add_argument("--accept", action="store_true", help="time nothing: keep the actions of edited kernels")


def _say(text: str) -> None:
    if sys.stderr.isatty():
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)
    common.say(text)


def _bar(title: str) -> Callable[[float, int, float], None]:
    """On a terminal, one line that is drawn again. In a log, a line for each quarter."""
    shown = set[int]()

    def draw(spent: float, tried: int, best: float) -> None:
        text = f"[{'#' * round(spent * _BAR):{_BAR}}] {tried} tried, best {best:.2f}x  {title}"
        if sys.stderr.isatty():
            print(f"\r\x1b[K{text[: shutil.get_terminal_size().columns - 1]}", end="", file=sys.stderr, flush=True)
        elif int(spent * 4) not in shown:
            shown.add(int(spent * 4))
            print(text, file=sys.stderr, flush=True)

    return draw


def run(arguments: argparse.Namespace) -> int:
    from kernelbuild.registry import installed
    from kernelbuild.settings.lock import read_lock
    from kernelbuild.settings.project import load_project
    from kernelbuild.tuning import upkeep
    from kernelbuild.tuning.projects import Tuning

    if arguments.beam < 1 or not arguments.seconds > 0:
        raise BuildError("--beam must be at least 1, and --seconds above 0")
    project = load_project(arguments.project, installed())
    if arguments.migrate or arguments.accept:
        before = read_lock(project.root)
        revise = upkeep.migrate if arguments.migrate else upkeep.accept
        errors = revise(project, arguments.kernel, arguments.target, _say)
        if not errors and read_lock(project.root) == before:
            _say("no entry needs that")
    else:
        errors = Tuning(project, arguments.beam, arguments.seconds, _say, _bar).run(arguments.kernel, arguments.target)
    if errors:
        raise BuildErrors(errors)
    return 0
