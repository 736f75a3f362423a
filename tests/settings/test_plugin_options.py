"""A plugin's table of options is read like the built-in ones, and reaches all its parts."""

from dataclasses import dataclass
from typing import Literal

import pytest

from kernelbuild import BuildError, sdk
from kernelbuild.live.modules import compile_function
from kernelbuild.plugins import cpu_openmp
from kernelbuild.plugins.cpu_openmp.target import CpuOpenMP
from kernelbuild.registry import Registry
from kernelbuild.settings.options import keyword_options
from kernelbuild.settings.project import load_project


@dataclass(frozen=True)
class Launch:
    block: tuple[int, int] = (8, 8)
    load: float | None = None

    def __post_init__(self):
        if min(self.block) < 1:
            raise ValueError("`block` must be positive")


@dataclass(frozen=True)
class Device:
    scheme: Literal["flat", "tiled"] = "flat"
    extra_names: tuple[str, ...] = ()
    launch: Launch = Launch((4, 4))


class Plugin:
    KERNELBUILD_INTERFACE = 1

    def __init__(self):
        self.seen = {}

    @sdk.hookimpl
    def kernelbuild_targets(self):
        return [CpuOpenMP("device")]

    @sdk.hookimpl
    def kernelbuild_options(self):
        return {"device": Device, "everywhere": Launch}

    @sdk.hookimpl
    def kernelbuild_passes(self, options):
        self.seen["passes"] = options.table(Device)
        return []

    @sdk.hookimpl
    def kernelbuild_renderer(self, target, options):
        self.seen["renderer"] = options.table(Device)
        return cpu_openmp.kernelbuild_renderer(target, options)

    @sdk.hookimpl
    def kernelbuild_compiler(self, target, toolchain, options):
        self.seen["compiler"] = options.table(Device)
        return cpu_openmp.kernelbuild_compiler(target, toolchain)


REGISTRY = Registry({"cpu": cpu_openmp, "device": Plugin()})


def test_the_nearest_value_wins_key_by_key(project):
    top = 'device = { math = "fast", extra-names = "a", launch.load = 1 }\neverywhere.load = 0.5'
    root = project('scale = { signatures = "f64[:], float", device.launch.block = [2, 3] }', top=top)
    options = load_project(root, REGISTRY).modules[0].kernels[0].options
    assert options["device"].table(Device) == Device("flat", ("a",), Launch((2, 3), 1.0))
    assert (options["device"].math, options["cpu_openmp"].math) == ("fast", "default")
    assert options["cpu_openmp"].tables == (options["device"].table(Launch),) == (Launch(load=0.5),)


@pytest.mark.parametrize(
    ("line", "message", "marked"),
    [
        ('device.sheme = "flat"', "did you mean `scheme`?", "sheme"),
        ('device.scheme = "tiles"', "did you mean `tiled`?", '"tiles"'),
        ("device.launch = 3", "`launch` must be a table", "3"),
        ("device.launch.blocks = [1, 1]", "did you mean `block`?", "blocks"),
        ("device.launch.block = [1]", "`block` must have 2 items", "[1]"),
        ("device.launch.block = [1, true]", "an item of `block` must be a whole number", "true"),
        ("device.launch.block = [1, 0]", "in `launch`, `block` must be positive", "[1, 0]"),
        ('everywhere.load = "half"', "`load` must be a number", '"half"'),
        ('everywhere.math = "fast"', "unknown key `math`", "math"),
        ('cpu_openmp.scheme = "flat"', "unknown key `scheme`", "scheme"),
    ],
)
def test_a_fault_is_reported_once_at_its_place(project, line, message, marked):
    errors = []
    load_project(project(top=line), REGISTRY, errors)
    [error] = errors
    assert message in str(error) and error.at.text[error.at.column : error.at.end_column] == marked


def double(x):
    return 2 * x


def test_keywords_reach_each_part_and_the_cache_key():
    registry, keywords = Registry({"device": (plugin := Plugin())}), {"device": {"scheme": "tiled"}}
    compile_function(double, "f64[:]", "device", None, keywords, registry)
    assert plugin.seen == dict.fromkeys(("passes", "renderer", "compiler"), Device("tiled"))
    target = registry.target("device")
    options = [keyword_options(given, target, registry) for given in ({}, keywords)]
    assert len({registry.compiler(target, sdk.Toolchain(("cc",)), one).identity() for one in options}) == 2
    with pytest.raises(BuildError, match="unknown option `sheme`"):
        keyword_options({"device": {"sheme": "tiled"}}, target, registry)
