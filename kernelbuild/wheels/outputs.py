"""The two ways to put a build on disk: for CMake to link, or linked and importable."""

from __future__ import annotations

import json
import shutil
from pathlib import Path

from kernelbuild.codegen.compiler import Cache, CCompiler
from kernelbuild.codegen.compiler.cache import discard, write_atomically
from kernelbuild.codegen.compiler.dialects import dialect_of
from kernelbuild.core.errors import BuildError
from kernelbuild.hooks import Toolchain
from kernelbuild.settings.generated import is_generated
from kernelbuild.settings.project import SOURCE_DIRECTORIES
from kernelbuild.wheels.builder import Build, Package
from kernelbuild.wheels.package import INPUTS
from kernelbuild.wheels.sources import FORMAT


def write_for_cmake(build: Build, directory: Path) -> None:
    """Python files under `python/`, headers under `include/`, objects under `objects/`, and `manifest.json` for CMake.

    Objects are named by their contents, so a change relinks whatever the timestamps say.
    """
    manifest = directory / "manifest.json"
    if manifest.is_file():
        shutil.rmtree(directory / "python", ignore_errors=True)
    extensions = []
    for package in build.packages:
        for name, text in package.files.items():
            write_atomically(directory.joinpath("python", *package.name.split("."), name), text.encode())
        header = directory / "include" / f"{package.name.replace('.', '/')}.h"
        if not (header.is_file() and header.read_bytes() == package.header.encode()):
            write_atomically(header, package.header.encode())
        for extension in package.extensions:
            for path in extension.objects:
                if not (copy := directory / "objects" / path.name).is_file():
                    write_atomically(copy, path.read_bytes())
            extensions.append(
                {
                    "name": extension.target,
                    "destination": package.name.replace(".", "/"),
                    "objects": [f"objects/{path.name}" for path in extension.objects],
                    "link_flags": extension.link_flags,
                    "bundled": [path.as_posix() for path in extension.bundled],
                }
            )
    content = {
        "format": FORMAT,
        "extensions": extensions,
        "inputs": [path.absolute().as_posix() for path in build.inputs],
    }
    write_atomically(manifest, json.dumps(content, indent=2, ensure_ascii=False).encode())


def source_directory(root: Path, module: str) -> Path:
    """The directory of a project that holds the top package of a module."""
    candidates = [root / name for name in SOURCE_DIRECTORIES]
    holding = [directory for directory in candidates if (directory / module.partition(".")[0]).is_dir()]
    return holding[0] if holding else next(directory for directory in candidates if directory.is_dir())


def in_place_directory(root: Path, module: str) -> Path:
    return source_directory(root, module).joinpath(*module.split("."))


def write_importable(package: Package, toolchain: Toolchain, base: Path, ignored: bool = True) -> Path:
    """Link a package, and put it under `base` in place of an earlier build."""
    return write_package(package, toolchain, base.joinpath(*package.name.split(".")), ignored)


def write_package(package: Package, toolchain: Toolchain, directory: Path, ignored: bool) -> Path:
    present = [path for path in directory.glob("*") if path.is_file() and path.suffix not in (".partial", ".discarded")]
    suffix = dialect_of(toolchain).module_suffix
    if present and not is_generated(directory / "__init__.py"):
        raise BuildError(
            f"{directory} holds files that kernelbuild did not write", help="move them, or rename the module"
        )
    # The ignore file keeps a build in the source tree out of version control, sdists and wheels.
    files = {".gitignore": b"*\n"} if ignored else {}
    files |= {name: text.encode() for name, text in package.files.items()}
    for extension in package.extensions:
        library = CCompiler(toolchain).link(extension.objects, extension.link_flags, Cache())
        files[extension.target + suffix] = library.read_bytes()
        files |= {path.name: path.read_bytes() for path in extension.bundled}
    (directory / INPUTS).unlink(missing_ok=True)
    # The first marks the directory as ours, and the last as whole.
    for name in sorted(files, key=lambda name: (name != "__init__.py", name == INPUTS)):
        write_atomically(directory / name, files[name])
    for path in present:
        if path.name not in files and (path.name.endswith((suffix, "_editable.json")) or is_generated(path)):
            discard(path)
    return directory
