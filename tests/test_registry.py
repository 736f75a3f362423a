"""Plugins are found, told apart and blamed by name, in any order."""

from dataclasses import dataclass, field, make_dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest

from kernelbuild import BuildError, sdk
from kernelbuild.live.modules import compile_function
from kernelbuild.plugins import cpu_openmp
from kernelbuild.registry import Registry


def plugin(version=1, **hooks):
    return SimpleNamespace(
        KERNELBUILD_INTERFACE=version, **{f"kernelbuild_{name}": sdk.hookimpl(hook) for name, hook in hooks.items()}
    )


def with_target(name, **hooks):
    target = SimpleNamespace(name=name, capabilities=sdk.Capabilities())
    return plugin(targets=lambda: [target], **hooks)


def with_option(*option):
    return plugin(options=lambda: {"mine": make_dataclass("Mine", [option], frozen=True)})


def fail():
    raise ImportError("no driver")


def double(x):
    return 2 * x


def compile_with(function=double, **plugins):
    return compile_function(function, "f64[:]", "cpu_openmp", None, {}, Registry({"cpu": cpu_openmp, **plugins}))


def test_the_order_of_registration_does_not_matter():
    plugins = {"z": with_target("first"), "cpu": cpu_openmp, "a": with_target("last"), "b": with_target("last")}
    for order in (plugins, dict(reversed(plugins.items()))):
        registry = Registry(order)
        assert list(registry.targets) == ["cpu_openmp", "first", "last"]
        assert (registry.providers["first"], registry.providers["last"]) == ("z", "a")


@pytest.mark.parametrize(
    ("faulty", "cause"),
    [
        (plugin(targets=fail), "ImportError: no driver"),
        (plugin(target=lambda: []), "unknown hook 'kernelbuild_target'"),
        (plugin(version=2), "it wants version 2 of the plugin interface, and this kernelbuild has 1"),
        (plugin(version=None), "KERNELBUILD_INTERFACE = 1"),
        (with_target("cpu_openmp"), "it claims the name `cpu_openmp`, which the plugin `cpu` has taken"),
        (with_target("math"), "`math` cannot be the name"),
        (with_target("my-gpu"), "`my-gpu` cannot be the name"),
        (plugin(options=lambda: {"mine": dict}), "not a frozen dataclass"),
        (with_option("size", int), "its option `size` has no default"),
        (with_option("checks", bool, True), "has the name of a built-in one"),
        (with_option("sizes", list[int], field(default_factory=list)), "cannot be read from a table: list[int]"),
    ],
)
def test_a_broken_plugin_is_named_and_stops_only_those_who_need_it(faulty, cause):
    registry = Registry({"cpu": cpu_openmp, "faulty": faulty})
    assert list(registry.broken) == ["faulty"]
    assert registry.renderer(registry.target("cpu_openmp")) is not None
    with pytest.raises(BuildError) as caught:
        registry.target("gpu")
    assert "the plugin `faulty` is broken: " in str(caught.value) and cause in str(caught.value)


@dataclass(frozen=True)
class Hen(sdk.Pass):
    def run(self, function, context):
        return function


class Egg(Hen):
    pass


class Simplify(Hen):
    pass


@pytest.mark.parametrize(
    ("passes", "cause"),
    [
        (
            lambda: [sdk.Placement(Hen(), "fuse", before=("egg",)), sdk.Placement(Egg(), "fuse", before=("hen",))],
            "must each run before the next: egg -> hen -> egg",
        ),
        (lambda: [sdk.Placement(Hen(), "fuse", after=("egg",))], "refers to egg"),
        (lambda: [sdk.Placement(Hen(), "barn")], "unknown stage, barn"),
        (lambda: [sdk.Placement(Simplify(), "fuse")], "claims the name `simplify`"),
        (fail, "kernelbuild_passes raised ImportError: no driver"),
    ],
)
def test_faulty_passes_stop_their_own_target_and_no_other(passes, cause):
    farm = with_target("farm", passes=passes)
    with pytest.warns(UserWarning, match=f"the plugin `farm`, which is broken: .*{cause}"):
        assert compile_with(farm=farm)(np.ones(2)).tolist() == [2, 2]
    registry = Registry({"farm": farm})
    with pytest.raises(BuildError, match=f"the plugin `farm` is broken: .*{cause}"):
        registry.placements(registry.target("farm"))


def test_sound_passes_outlast_a_faulty_plugin_and_may_refer_to_each_other():
    plugins = {
        "a": plugin(passes=lambda: [sdk.Placement(Hen(), "fuse", after=("egg",))]),
        "b": plugin(passes=lambda: [sdk.Placement(Simplify(), "fuse")]),
        "c": plugin(passes=lambda: [sdk.Placement(Egg(), "fuse")]),
    }
    registry = Registry({"cpu": cpu_openmp, **plugins})
    with pytest.warns(UserWarning, match="the plugin `b`"):
        assert sorted(registry.passes(registry.target("cpu_openmp"))) == ["a", "c"]


def stray(function):
    return replace(function, body=(sdk.ir.Exit("nowhere"), *function.body))


@pytest.mark.parametrize(
    ("change", "place", "report"),
    [
        (lambda function: {}["lost"], ("simplify",), r"internal error while compiling double\(f64\[:\]\): KeyError"),
        (lambda function: None, ("simplify",), "after the pass vandal: it returned NoneType"),
        (stray, ("fuse", ("fuse-loops",)), "after the pass vandal: no enclosing block is named nowhere"),
        (stray, ("linearise", ("flatten-accesses",)), "after the pass vandal"),
        (stray, ("linearise",), "after the pass vandal"),
    ],
)
def test_a_pass_that_breaks_the_ir_is_named_unasked(monkeypatch, change, place, report):
    class Vandal(sdk.Pass):
        def run(self, function, context):
            return change(function)

    monkeypatch.setenv("KERNELBUILD_VERIFY", "0")
    with pytest.raises(BuildError, match=report):
        compile_with(faulty=plugin(passes=lambda: [sdk.Placement(Vandal(), *place)]))


def test_a_crash_in_a_compiler_names_its_plugin():
    crashing = SimpleNamespace(identity=lambda: "1", compile=lambda source: fail())
    registry = Registry({"odd": with_target("odd", compiler=lambda: crashing)})
    with pytest.raises(BuildError, match="the compiler of the plugin `odd` failed to compile unit: ImportError"):
        registry.compiler(registry.target("odd"), sdk.Toolchain(())).compile(sdk.Source("unit", ""))
    with pytest.raises(BuildError, match="the plugin `odd` is broken: it gives no renderer"):
        registry.renderer(registry.target("odd"))


def test_a_function_stays_with_the_first_plugin_that_adds_it():
    def kernel(x):
        return np.i0(x)

    first, second = plugin(functions=lambda: {"numpy.i0": double}), plugin(functions=lambda: {"numpy.i0": kernel})
    with pytest.warns(UserWarning, match="`second`, which is broken: it claims the name `numpy.i0`"):
        assert compile_with(kernel, second=second, first=first)(np.ones(2)).tolist() == [2, 2]
