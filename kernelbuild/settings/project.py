"""The table `[tool.kernelbuild]` of pyproject.toml, checked, with each kernel's options resolved."""

from __future__ import annotations

import keyword
import os
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from kernelbuild.core.errors import BuildError, BuildErrors, Position
from kernelbuild.core.options import Options
from kernelbuild.core.signature import FunctionType, Signature, spell
from kernelbuild.core.suggestions import suggest
from kernelbuild.core.target import InstructionSet
from kernelbuild.registry import Registry
from kernelbuild.settings.defaults import DEFAULT_TARGET
from kernelbuild.settings.generated import is_generated
from kernelbuild.settings.generators import generate
from kernelbuild.settings.lock import Key, Tuned, read_lock
from kernelbuild.settings.lock import notices as lock_notices
from kernelbuild.settings.options import OptionReader, read_types
from kernelbuild.settings.signatures import Functions, file_function, parse_signatures
from kernelbuild.settings.toml import Node, read_toml

SOURCE_DIRECTORIES = ("src", "python", ".")
"""Where a project's packages are looked for, as scikit-build-core does."""

_EXAMPLE = """a project lists its kernels like this:
    [[tool.kernelbuild.modules]]
    name = "mypkg._fast"
    source = "src/mypkg/kernels.py"
    kernels = { softmax = "f32[:, :]" }"""


@dataclass(frozen=True)
class KernelSettings:
    name: str
    signatures: tuple[Signature, ...]
    options: Mapping[str, Options]
    """By target."""
    at: Position | None = None
    example: str | tuple[Any, ...] | None = None
    """What to tune on: `FILE:FUNCTION`, or a shape or a value for each argument."""


@dataclass(frozen=True)
class ModuleSettings:
    name: str
    source: Path
    roots: tuple[Path, ...]
    """Where the source's absolute imports resolve."""
    kernels: tuple[KernelSettings, ...]
    lock: Mapping[Key, Tuned] = field(default_factory=dict)
    generated_from: tuple[Path, ...] = ()
    """The author's files, where `source` was made by running them."""


@dataclass(frozen=True)
class Project:
    root: Path
    targets: tuple[str, ...]
    optional_targets: tuple[str, ...]
    modules: tuple[ModuleSettings, ...]
    fallback: Literal["none", "python"] = "none"
    """What a build does where there is no compiler."""
    notices: tuple[str, ...] = ()
    """What the project says to no effect."""
    portable: bool = True
    """Whether a `-march` among the compiler's flags is overridden."""
    runnable: Mapping[str, Sequence[InstructionSet]] = field(default_factory=dict)
    """For a build that stays on this machine, each target's instruction sets that run here. A kernel gets the best."""


def load_project(root: Path, registry: Registry, errors: list[BuildError] | None = None) -> Project:
    """Read the settings in a directory. Given `errors`, faults are added to it and what is sound is returned."""
    path = root / "pyproject.toml"
    tools = read_toml(path).table().get("tool", Node({})).table()
    if "kernelbuild" not in tools:
        raise BuildError(f"{path} has no table [tool.kernelbuild]", help=_EXAMPLE)
    reader = _Reader(root, registry)
    project = reader.project(tools["kernelbuild"])
    if errors is not None:
        errors += reader.errors
    elif reader.errors:
        raise BuildErrors(reader.errors)
    return project


def import_roots(root: Path, source: Path) -> tuple[Path, ...]:
    top = source.parent
    while (top / "__init__.py").is_file() and top != top.parent:
        top = top.parent
    usual = [root / name for name in SOURCE_DIRECTORIES if (root / name).is_dir()]
    return tuple(dict.fromkeys([*usual, top]))


@dataclass(frozen=True)
class _Inherited:
    """What the enclosing tables have set."""

    options: Mapping[str, Options]
    types: Mapping[str, Sequence[str]] = field(default_factory=dict)


class _Reader(OptionReader):
    def __init__(self, root: Path, registry: Registry) -> None:
        super().__init__(registry)
        self.root, self.lock = root, dict[Key, Tuned]()
        with self.collecting():
            self.lock = read_lock(root)

    def table(self, node: Node, own: Sequence[str], outer: _Inherited) -> tuple[dict[str, Node], _Inherited]:
        """A table's own keys, and the options in force inside it. At one level, a target's table wins."""
        found = self.keys(node, [*own, *self.names, "types"])
        types = dict(outer.types)
        if "types" in found:
            with self.collecting():
                types |= read_types(found["types"])
        options = self.level({key: child for key, child in found.items() if key in self.names}, outer.options)
        return {key: child for key, child in found.items() if key in own}, _Inherited(options, types)

    def project(self, node: Node) -> Project:
        defaults = _Inherited(dict.fromkeys(self.registry.targets, Options()))
        own, inherited = self.table(node, ("targets", "optional-targets", "fallback", "portable", "modules"), defaults)
        misspelt = bool(self.errors)
        targets = self.targets(own.get("targets", Node([DEFAULT_TARGET], ("targets",))), ())
        optional = self.targets(own["optional-targets"], targets) if "optional-targets" in own else ()
        if "targets" in own and own["targets"].value == []:
            self.errors.append(BuildError("`targets` is empty", own["targets"].at, help="one target must always build"))
        modules: list[ModuleSettings] = []
        with self.collecting():
            items = own["modules"].items(_EXAMPLE) if "modules" in own else []
            if not items and not misspelt:
                raise BuildError("no modules are listed", node.key_at, help=_EXAMPLE)
            for item in items:
                with self.collecting():
                    modules += self.module(item, inherited, modules, (*targets, *optional))
        fallback: Any = "none"
        with self.collecting():
            fallback = self.value(Literal["none", "python"], own["fallback"]) if "fallback" in own else fallback
        portable = True
        with self.collecting():
            portable = own.get("portable", Node(portable)).expect(bool)
        listed = {
            (module.name, kernel.name, spell(signature), target)
            for module in modules
            for kernel in module.kernels
            for signature in kernel.signatures
            for target in (*targets, *optional)
        }
        notices = () if self.errors else lock_notices(self.lock, listed)
        return Project(self.root, targets, optional, tuple(modules), fallback, notices, portable)

    def targets(self, node: Node, taken: Sequence[str]) -> tuple[str, ...]:
        names: list[str] = []
        with self.collecting():
            for item in node.strings():
                with self.collecting():
                    if item.value in (*taken, *names):
                        raise BuildError(f"the target `{item.value}` is listed twice", item.at)
                    names.append(self.registry.target(item.value, item.at).name)
        return tuple(names)

    def module(
        self, node: Node, outer: _Inherited, earlier: Sequence[ModuleSettings], targets: Sequence[str]
    ) -> list[ModuleSettings]:
        before = len(self.errors)
        own, inherited = self.table(node, ("name", "source", "kernels", "generator"), outer)
        if missing := [
            key for key in ("name", "source", "generator" if "generator" in own else "kernels") if key not in own
        ]:
            if len(self.errors) > before:
                return []
            raise BuildError(f"this module has no `{missing[0]}`", node.at, help=_EXAMPLE)
        if "generator" in own:
            return [self.generated(own, inherited, earlier, targets)]
        kernels = []

        def functions(name: str) -> FunctionType | None:
            path = self.source(own["source"])
            return file_function(path, import_roots(self.root, path), name)

        for key, child in own["kernels"].table(_EXAMPLE).items():
            with self.collecting():
                if key in targets:
                    raise BuildError(f"the kernel `{key}` has the name of a target's submodule", child.key_at)
                kernels += self.kernel(key, child, inherited, functions)
        if not own["kernels"].value:
            raise BuildError("this module lists no kernels", own["kernels"].key_at, help=_EXAMPLE)
        source = self.source(own["source"])
        name = self.module_name(own["name"], earlier)
        return [ModuleSettings(name, source, import_roots(self.root, source), tuple(kernels), self.lock)]

    def generated(
        self, own: Mapping[str, Node], inherited: _Inherited, earlier: Sequence[ModuleSettings], targets: Sequence[str]
    ) -> ModuleSettings:
        if "kernels" in own:
            advice = "list those in another module"
            raise BuildError("a module with a `generator` cannot list kernels", own["kernels"].key_at, help=advice)
        name, source, node = self.module_name(own["name"], earlier), self.source(own["source"]), own["generator"]
        made = generate(source, import_roots(self.root, source), node)
        kernels = []
        for kernel in made.kernels:
            if kernel.name in targets:
                raise BuildError(f"the kernel `{kernel.name}` has the name of a target's submodule", node.at)
            entry = Node({"signatures": list(kernel.signatures), **kernel.options})
            kernels += self.kernel(kernel.name, entry, inherited, lambda name: None)
        return ModuleSettings(name, made.source, (made.source.parent,), tuple(kernels), self.lock, made.inputs)

    def module_name(self, node: Node, earlier: Sequence[ModuleSettings]) -> str:
        name: str = unicodedata.normalize("NFKC", node.expect(str))
        parts = name.split(".")
        if not all(part.isidentifier() and not keyword.iskeyword(part) for part in parts):
            raise BuildError(f"`{name}` cannot be imported", node.at, help="write a dotted name, such as `mypkg._fast`")
        for other in earlier:
            if f"{name}.".startswith(f"{other.name}.") or other.name.startswith(f"{name}."):
                raise BuildError(f"the modules `{other.name}` and `{name}` collide", node.at, help="rename one")
        for directory in SOURCE_DIRECTORIES:
            base = self.root.joinpath(directory, *parts)
            for path in (base.with_suffix(".py"), base / "__init__.py"):
                if os.path.isfile(path) and not is_generated(path):
                    advice = f"`name` is the module to generate: choose a new one, such as `{parts[0]}._fast`"
                    raise BuildError(f"the module `{name}` would hide {path}", node.at, help=advice)
        return name

    def source(self, node: Node) -> Path:
        path: Path = self.root / node.expect(str).replace("\\", "/")
        if not os.path.isfile(path):
            near = [file for name in SOURCE_DIRECTORIES for file in (self.root / name).glob("*/*.py")]
            names = sorted(file.relative_to(self.root).as_posix() for file in [*near, *self.root.glob("*.py")])
            advice = suggest(node.value, names, "the path starts from the directory of pyproject.toml")
            raise BuildError(f"there is no file {node.value}", node.at, help=advice)
        return path

    def kernel(self, name: str, node: Node, inherited: _Inherited, functions: Functions) -> list[KernelSettings]:
        texts, before, example = node, len(self.errors), None
        if isinstance(node.value, dict):
            own, inherited = self.table(node, ("signatures", "example"), inherited)
            if "signatures" not in own and len(self.errors) > before:
                return []
            texts = own.get("signatures", Node([]))
            example = _example(own["example"]) if "example" in own else None
        if not texts.strings():
            raise BuildError(f"`{name}` has no signatures", node.key_at, help=f'write, for one, {name} = "f64[:], int"')
        signatures: dict[Signature, None] = {}
        for text in texts.strings():
            with self.collecting():
                signatures |= dict.fromkeys(parse_signatures(text.value, inherited.types, text.at, functions))
        return [
            KernelSettings(
                unicodedata.normalize("NFKC", name), tuple(signatures), inherited.options, node.key_at, example
            )
        ]


def _example(node: Node) -> str | tuple[Any, ...]:
    advice = 'write a shape or a value for each argument, as in `[[1000, 3], 0.5]`, or `"FILE:FUNCTION"`'
    if isinstance(node.value, str) and ":" in node.value:
        return node.value
    return tuple(item.value for item in node.items(advice))
