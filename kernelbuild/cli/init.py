"""Add the kernels of a Python file to pyproject.toml, and list what is left to do."""

from __future__ import annotations

import argparse
from pathlib import Path

from kernelbuild.cli.common import say
from kernelbuild.core.errors import BuildError
from kernelbuild.core.wording import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, help="the source, with `#pythran export` lines, Numba signatures or annotations"
    )
    parser.add_argument("--project", type=Path, default=Path(), help="the directory of pyproject.toml")
    parser.add_argument("--name", help="the module to generate; by default, `_fast` beside the file")
    parser.add_argument("--dry-run", action="store_true", help="print the new pyproject.toml, and write nothing")


def run(arguments: argparse.Namespace) -> int:
    from kernelbuild.codegen.compiler.cache import write_atomically
    from kernelbuild.migration.survey import Survey
    from kernelbuild.migration.tables import Tables
    from kernelbuild.settings.project import import_roots

    file, root = arguments.file, arguments.project
    if file.suffix != ".py":
        raise BuildError(f"{file} is not a Python file", help="name the file that holds the functions to compile")
    if not file.resolve().is_relative_to(root.resolve()):
        raise BuildError(f"{file} is outside the project, {root.resolve()}", help="name its directory with --project")
    if arguments.name is not None and not all(part.isidentifier() for part in arguments.name.split(".")):
        raise BuildError(f"`{arguments.name}` cannot be imported", help="write a dotted name, such as `mypkg._fast`")
    tables, survey = Tables(root), Survey(file, import_roots(root, file))
    if not survey.kernels:
        raise BuildError(f"{file} has no function to compile", notes=[(text, None) for text in survey.left])
    name = tables.add(survey, arguments.name)
    with tables.editing():
        left = [*survey.left, *tables.left(survey, name)]
    if arguments.dry_run:
        print(tables.dumps())
    elif tables.dumps() != tables.text:
        path = tables.path.resolve()
        mode = path.stat().st_mode if path.exists() else None
        write_atomically(path, tables.dumps().encode())
        if mode is not None:
            path.chmod(mode)
    count = len(tables.added)
    verb = "would add" if arguments.dry_run else "added"
    say(f"{verb} {counted(count, 'kernel')} to {name} in {tables.path}")
    if left:
        print("left for you:", *(f"- {text}" for text in left), sep="\n")
    return 0
