"""The target describes itself, and answers for no other."""

import pytest

from kernelbuild.core.options import Options
from kernelbuild.hooks import Toolchain
from kernelbuild.plugins import cpu_openmp

(TARGET,) = cpu_openmp.kernelbuild_targets()


@pytest.mark.parametrize(
    ("machine", "names"), [("x86_64", ["baseline", "avx2", "avx512"]), ("aarch64", ["neon"]), ("riscv64", ["baseline"])]
)
def test_instruction_sets(machine, names):
    assert [isa.name for isa in TARGET.instruction_sets(machine)] == names


def test_a_missing_compiler_is_named():
    assert "no-such-cc" in TARGET.cannot_build(Toolchain(("no-such-cc",))).reason


def test_code_uses_only_the_features_that_import_tests_for():
    for isa in TARGET.instruction_sets("x86_64"):
        flags = cpu_openmp.kernelbuild_renderer(TARGET, Options()).render("empty", (), (), isa).flags
        assert tuple(flag[2:] for flag in flags if flag.startswith("-m")) == isa.features


def test_other_targets_are_left_alone():
    assert cpu_openmp.kernelbuild_renderer(object(), Options()) is None
    assert cpu_openmp.kernelbuild_compiler(object(), Toolchain(("cc",))) is None
