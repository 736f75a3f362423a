"""Check saved IR, or compare a built project with its plain functions on generated inputs."""

from __future__ import annotations

import argparse
from pathlib import Path

from kernelbuild.cli.common import say
from kernelbuild.core.errors import BuildError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", nargs="?", type=Path, default=Path(), help="a project's directory, a file of IR, or -")
    saved, built = parser.add_argument_group("for IR"), parser.add_argument_group("for a project")
    saved.add_argument("--level", choices=("array", "loops", "kernels", "linear"), help="by default, any will do")
    built.add_argument("--kernel", action="append", metavar="NAME", help="by default, all")
    built.add_argument("--count", type=int, default=20, help="inputs for each signature; by default, %(default)s")
    built.add_argument("--seed", type=int, default=0)
    built.add_argument("--rtol", type=float, help="relative error allowed; by default, what suits each dtype")
    built.add_argument("--seconds", type=int, default=10, help="skip an input that plain Python takes longer over")


def run(arguments: argparse.Namespace) -> int:
    if arguments.path.is_dir() or arguments.path.name == "pyproject.toml":
        return _project(arguments.path if arguments.path.is_dir() else arguments.path.parent, arguments)
    from kernelbuild.cli.saved import LEVELS, read_ir

    _, levels = read_ir(arguments.path, [arguments.level] if arguments.level else LEVELS)
    say(f"{arguments.path} is legal IR at level {', '.join(levels)}")
    return 0


def _project(root: Path, arguments: argparse.Namespace) -> int:
    from kernelbuild.registry import installed
    from kernelbuild.settings.project import load_project
    from kernelbuild.testing.projects import Comparison

    if min(arguments.count, arguments.seconds) < 1 or not min(arguments.rtol or 0, arguments.seed) >= 0:
        raise BuildError("--count and --seconds must be at least 1, and --seed and --rtol at least 0")
    comparison = Comparison(arguments.count, arguments.seed, arguments.rtol, arguments.seconds)
    differences = comparison.run(load_project(root, installed()), arguments.kernel, say)
    say(f"{differences} signature{' differs' if differences == 1 else 's differ'} from plain Python")
    return int(differences > 0)
