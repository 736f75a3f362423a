"""The installed plugins, and their answers to the hooks, put in an order that does not depend on registration."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING, dataclass, fields, is_dataclass
from functools import cache, cached_property
from importlib.metadata import entry_points
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import pluggy

from kernelbuild import hooks
from kernelbuild.core.errors import BuildError, Position
from kernelbuild.core.options import Options
from kernelbuild.core.suggestions import suggest

GROUP = "kernelbuild"
_OPTIONS = frozenset(one.name for one in fields(Options))
_KEYS = _OPTIONS | {"targets", "optional_targets", "modules", "name", "source", "kernels", "signatures", "types"}
_DEFAULTS = Options()


class _Refused(Exception):
    """Why a plugin that loaded is set aside."""


class Registry:
    """A faulty plugin is set aside in `broken`, so that it stops only those who need it.

    Where two claim one name, it stays with a built-in plugin, or else with the first in alphabetical order.
    """

    def __init__(self, plugins: Mapping[str, object] | None = None) -> None:
        self._managers: dict[str, pluggy.PluginManager] = {}
        self._owners: dict[str, str] = {}
        self.plugins: dict[str, object] = {}
        self.broken: dict[str, str] = {}
        self.versions: dict[str, str] = {}
        self.providers: dict[str, str] = {}
        """The plugin of each target."""
        self.targets: dict[str, hooks.Target] = {}
        self.tables: dict[str, type] = {}
        """The dataclass of each table of options."""
        for name, plugin in sorted((plugins or {}).items()):
            self.add(name, lambda plugin=plugin: plugin)  # type: ignore[misc]

    def add(self, name: str, load: Callable[[], object]) -> None:
        manager = pluggy.PluginManager(GROUP)
        manager.add_hookspecs(hooks)
        try:
            plugin = load()
            _check_version(plugin)
            manager.register(plugin, name)
            manager.check_pending()
            targets = {target.name: target for answer in manager.hook.kernelbuild_targets() for target in answer}
            tables = {key: kind for answer in manager.hook.kernelbuild_options() for key, kind in answer.items()}
            for kind in tables.values():
                _check_table(kind)
            for claimed in sorted({*targets, *tables}):
                if not claimed.isidentifier() or claimed in _KEYS:
                    raise _Refused(f"`{claimed}` cannot be the name of a target or a table")
            self._claim(name, sorted({*targets, *tables}))
        except (Exception, SystemExit) as error:
            self.broken[name] = _cause(error)
            return
        self._managers[name] = manager
        self.plugins[name] = plugin
        self.targets = dict(sorted((self.targets | targets).items()))
        self.tables |= tables
        self.providers |= dict.fromkeys(targets, name)

    def _claim(self, plugin: str, names: Iterable[str]) -> None:
        for name in names:
            if self._owners.get(name, plugin) != plugin:
                raise _Refused(f"it claims the name `{name}`, which the plugin `{self._owners[name]}` has taken")
        self._owners |= dict.fromkeys(names, plugin)

    def _blame(self, plugin: str, cause: str, target: hooks.Target | None) -> None:
        """A target cannot do without its own plugin. It goes on without any other."""
        if target is not None and self.providers.get(target.name) == plugin:
            raise BuildError(f"the plugin `{plugin}` is broken: {cause}", help="update it, or tell its authors")
        if plugin not in self.broken:
            self.broken[plugin] = cause
            warnings.warn(f"going on without the plugin `{plugin}`, which is broken: {cause}", stacklevel=1)

    def _ask(self, hook: str, **arguments: Any) -> dict[str, Any]:
        answers = {}
        for name, manager in self._managers.items():
            try:
                for answer in getattr(manager.hook, hook)(**arguments):
                    answers[name] = answer
            except BuildError:
                raise
            except Exception as error:
                self._blame(name, f"{hook} raised {_cause(error)}", arguments.get("target"))
        return answers

    def _own(self, what: str, target: hooks.Target, **arguments: object) -> Any:
        answers, provider = self._ask(f"kernelbuild_{what}", target=target, **arguments), self.providers[target.name]
        for other in answers.keys() - {provider}:
            self._blame(other, f"it gives a {what} for the target `{target.name}`, which is not its own", target)
        if provider not in answers:
            self._blame(provider, f"it gives no {what} for its target `{target.name}`", target)
        return answers[provider]

    def faults(self) -> list[tuple[str, Position | None]]:
        return [(f"the plugin `{name}` is broken: {why}", None) for name, why in sorted(self.broken.items())]

    def target(self, name: str, at: Position | None = None) -> hooks.Target:
        if name not in self.targets:
            installed = f"the installed targets are {', '.join(self.targets) or 'none'}; others come with plugins"
            advice = suggest(name, self.targets, installed)
            raise BuildError(f"unknown target `{name}`", at, help=advice, notes=self.faults())
        return self.targets[name]

    def passes(self, target: hooks.Target, options: Options = _DEFAULTS) -> dict[str, list[hooks.Placement]]:
        """By plugin, the passes that can be put in order."""
        from kernelbuild.core.pipeline import STAGES
        from kernelbuild.core.runner import Pipeline

        def fault(chosen: Mapping[str, list[hooks.Placement]]) -> str | None:
            owners = {step.name: "kernelbuild" for stage in STAGES for step in stage.passes}
            built_in = {type(step) for stage in STAGES for step in stage.passes}
            try:
                for plugin, placements in chosen.items():
                    for step in (one.step for one in placements if type(one.step) not in built_in):
                        if owners.setdefault(step.name, plugin) != plugin:
                            return f"its pass claims the name `{step.name}`, which `{owners[step.name]}` has taken"
                Pipeline(target.capabilities, (), [one for placements in chosen.values() for one in placements])
            except Exception as error:
                return _cause(error)
            return None

        answers = self._ask("kernelbuild_passes", target=target, options=options)
        offered = {name: list(answers[name]) for name in sorted(answers, key=self.providers[target.name].__ne__)}
        if not offered or not fault(offered):
            return offered
        # One plugin's passes may refer to another's, so each gets another chance whenever one more is accepted.
        sound: dict[str, list[hooks.Placement]] = {}
        while name := next((n for n in offered if n not in sound and not fault({**sound, n: offered[n]})), None):
            sound[name] = offered[name]
        for name in offered:
            if name not in sound:
                self._blame(name, fault({**sound, name: offered[name]}) or "", target)
        return sound

    def placements(self, target: hooks.Target, options: Options = _DEFAULTS) -> list[hooks.Placement]:
        return [placement for answer in self.passes(target, options).values() for placement in answer]

    def renderer(self, target: hooks.Target, options: Options = _DEFAULTS) -> hooks.Renderer:
        renderer: hooks.Renderer = self._own("renderer", target, options=options)
        return renderer

    def runtime(self, target: hooks.Target) -> hooks.DeviceRuntime | None:
        return self._own("runtime", target) if target.capabilities.grid else None

    def compiler(self, target: hooks.Target, toolchain: hooks.Toolchain, options: Options = _DEFAULTS) -> Driver:
        compiler = self._own("compiler", target, toolchain=toolchain, options=options)
        return Driver(compiler, self.providers[target.name], options)

    @cached_property
    def functions(self) -> Mapping[str, Callable[..., Any]]:
        found: dict[str, Callable[..., Any]] = {}
        for plugin, answer in self._ask("kernelbuild_functions").items():
            try:
                self._claim(plugin, answer)
            except _Refused as error:
                self._blame(plugin, str(error), None)
            else:
                found |= answer
        return found


@dataclass(frozen=True)
class Driver:
    """A plugin's compiler. The plugins' options join its identity, and a crash in it is put down to the plugin."""

    compiler: hooks.Compiler
    plugin: str
    options: Options

    def identity(self) -> str:
        with self._blaming("tell its identity"):
            return f"{self.plugin} {self.compiler.identity()} {self.options.tables!r}"

    def compile(self, source: hooks.Source) -> bytes:
        with self._blaming(f"compile {source.name}"):
            return self.compiler.compile(source)

    @contextmanager
    def _blaming(self, what: str) -> Iterator[None]:
        try:
            yield
        except BuildError:
            raise
        except Exception as error:
            raise BuildError(f"the compiler of the plugin `{self.plugin}` failed to {what}: {_cause(error)}") from error


def _cause(error: BaseException) -> str:
    if isinstance(error, BuildError):
        return error.message + (f" ({error.help})" if error.help else "")
    return str(error) if isinstance(error, _Refused) else f"{type(error).__name__}: {error}"


def _check_version(plugin: object) -> None:
    wanted = getattr(plugin, "KERNELBUILD_INTERFACE", None)
    if wanted is None:
        raise _Refused(f"it does not state its interface version, as in `KERNELBUILD_INTERFACE = {hooks.INTERFACE}`")
    if wanted != hooks.INTERFACE:
        raise _Refused(
            f"it wants version {wanted!r} of the plugin interface, and this kernelbuild has {hooks.INTERFACE}"
        )


def _check_table(kind: Any, taken: frozenset[str] = _OPTIONS) -> None:
    if not (isinstance(kind, type) and is_dataclass(kind) and vars(kind)["__dataclass_params__"].frozen):
        raise _Refused(f"its options, {kind!r}, are not a frozen dataclass")
    hints = get_type_hints(kind)
    for one in fields(kind):
        if one.default is MISSING and one.default_factory is MISSING:
            raise _Refused(f"its option `{one.name}` has no default")
        if one.name in taken:
            raise _Refused(f"its option `{one.name}` has the name of a built-in one")
        _check_type(one.name, hints[one.name])


def _check_type(name: str, kind: Any) -> None:
    if get_origin(kind) in (tuple, Union, UnionType):
        for part in get_args(kind):
            _check_type(name, part)
    elif is_dataclass(kind):
        _check_table(kind, frozenset())
    elif kind not in (bool, int, float, str, NoneType, ...) and get_origin(kind) is not Literal:
        raise _Refused(f"its option `{name}` has a type that cannot be read from a table: {kind}")


@cache
def installed() -> Registry:
    """The plugins that the entry points of this environment name."""
    registry = Registry()
    points = entry_points(group=GROUP)
    for point in sorted(points, key=lambda one: (not one.value.startswith("kernelbuild."), one.name, one.value)):
        name = f"{point.name} ({point.value})" if point.name in registry.versions else point.name
        registry.versions[name] = point.dist.version if point.dist else ""
        registry.add(name, point.load)
    return registry
