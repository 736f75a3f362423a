"""The installed plugins, and their answers to the hooks, put in an order that does not depend on registration."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache, cached_property
from importlib.metadata import entry_points
from typing import Any

import pluggy

from kernelbuild import hooks
from kernelbuild.core.errors import BuildError, Position
from kernelbuild.core.suggestions import suggest

GROUP = "kernelbuild"


class Registry:
    """A plugin that cannot be loaded is set aside in `broken`, so that it stops only those who need it."""

    def __init__(self, plugins: Mapping[str, object] | None = None) -> None:
        self._manager = pluggy.PluginManager(GROUP)
        self._manager.add_hookspecs(hooks)
        self.plugins: dict[str, object] = {}
        self.broken: dict[str, str] = {}
        self.versions: dict[str, str] = {}
        self.providers: dict[str, str] = {}
        """The plugin of each target."""
        self.targets: dict[str, hooks.Target] = {}
        for name, plugin in (plugins or {}).items():
            self._add(name, lambda plugin=plugin: plugin)  # type: ignore[misc]

    def _add(self, name: str, load: Callable[[], object]) -> None:
        try:
            plugin = load()
            self._manager.register(plugin, name)
            self._manager.check_pending()
            own = self._caller("kernelbuild_targets", name)
            targets = {target.name: target for answer in own() for target in answer}
            if unusable := [target for target in targets if not target.isidentifier()]:
                raise ValueError(f"the target's name {unusable[0]!r} cannot name a module")
        except Exception as error:
            self.broken[name] = f"{type(error).__name__}: {error}"
            if name not in self.plugins and self._manager.has_plugin(name):
                self._manager.unregister(name=name)
            return
        for target in targets.keys() & self.targets.keys():
            first, second = sorted((name, self.providers[target]))
            raise BuildError(
                f"the plugins `{first}` and `{second}` both add the target `{target}`", help="uninstall one"
            )
        self.plugins = dict(sorted({**self.plugins, name: plugin}.items()))
        self.targets = dict(sorted((self.targets | targets).items()))
        self.providers |= dict.fromkeys(targets, name)

    def _caller(self, hook: str, plugin: str) -> pluggy.HookCaller:
        return self._manager.subset_hook_caller(hook, [other for name, other in self.plugins.items() if name != plugin])

    def _ask(self, hook: str, **arguments: object) -> dict[str, Any]:
        answers = {}
        for name in self.plugins:
            try:
                found = self._caller(hook, name)(**arguments)
            except BuildError:
                raise
            except Exception as error:
                message = f"the plugin `{name}` failed in {hook}: {type(error).__name__}: {error}"
                raise BuildError(message, help="update or uninstall it") from error
            if found:
                answers[name] = found[0]
        return answers

    def _only(self, what: str, target: hooks.Target, **arguments: object) -> Any:
        answers = self._ask(f"kernelbuild_{what}", target=target, **arguments)
        if len(answers) != 1:
            who = (
                f"the plugins {' and '.join(f'`{name}`' for name in answers)} each give"
                if answers
                else "no plugin gives"
            )
            raise BuildError(f"{who} a {what} for the target `{target.name}`", notes=self.faults())
        return answers.popitem()[1]

    def faults(self) -> list[tuple[str, Position | None]]:
        return [(f"the plugin `{name}` is broken: {why}", None) for name, why in sorted(self.broken.items())]

    def target(self, name: str, at: Position | None = None) -> hooks.Target:
        if name not in self.targets:
            installed = f"the installed targets are {', '.join(self.targets) or 'none'}; others come with plugins"
            advice = suggest(name, self.targets, installed)
            raise BuildError(f"unknown target `{name}`", at, help=advice, notes=self.faults())
        return self.targets[name]

    def placements(self, target: hooks.Target) -> list[hooks.Placement]:
        return [placement for answer in self._ask("kernelbuild_passes", target=target).values() for placement in answer]

    def renderer(self, target: hooks.Target) -> hooks.Renderer:
        renderer: hooks.Renderer = self._only("renderer", target)
        return renderer

    def compiler(self, target: hooks.Target, toolchain: hooks.Toolchain) -> hooks.Compiler:
        compiler: hooks.Compiler = self._only("compiler", target, toolchain=toolchain)
        return compiler

    @cached_property
    def functions(self) -> Mapping[str, Callable[..., Any]]:
        found: dict[str, Callable[..., Any]] = {}
        owners: dict[str, str] = {}
        for plugin, answer in self._ask("kernelbuild_functions").items():
            for name in answer:
                if owners.setdefault(name, plugin) != plugin:
                    raise BuildError(
                        f"the plugins `{owners[name]}` and `{plugin}` both add {name}", help="uninstall one"
                    )
            found |= answer
        return found


@cache
def installed() -> Registry:
    """The plugins that the entry points of this environment name."""
    registry = Registry()
    for point in sorted(entry_points(group=GROUP), key=lambda point: (point.name, point.value)):
        registry.versions[point.name] = point.dist.version if point.dist else ""
        registry._add(point.name, point.load)
    return registry
