"""All sixteen workloads build into one wheel, which gives NumPy's results with NumPy alone."""

import platform
from pathlib import Path

import pytest

from kernelbuild.codegen.compiler import Cache, CCompiler, find_toolchain, supported_sets
from kernelbuild.registry import installed

pytestmark = pytest.mark.xdist_group("workloads")

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
SETS = installed().target("cpu_openmp").instruction_sets(platform.machine())


@pytest.fixture(scope="module")
def build(tmp_path_factory, python):
    directory = tmp_path_factory.mktemp("dist")

    def run():
        output = python("-m", "build", "--wheel", "--no-isolation", "--outdir", directory, BENCHMARKS / "workloads")
        [wheel] = directory.glob("*.whl")
        return wheel, output

    return run


@pytest.fixture(scope="module")
def wheel(build):
    return build()[0]


@pytest.fixture(scope="module")
def executable(install, wheel):
    return install(wheel)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("isa", SETS, ids=lambda isa: isa.name)
def test_results_are_numpys(python, executable, isa, threads):
    if isa not in supported_sets(SETS, CCompiler(find_toolchain()), Cache()):
        pytest.skip(f"this processor lacks {isa.name}")
    script = Path(__file__).with_name("compare_workloads.py")
    output = python("-I", script, executable=executable, KERNELBUILD_ISA=isa.name, OMP_NUM_THREADS=threads)
    assert output.startswith("0 of ") and output.endswith(f" calls differ on {isa.name}\n")


def test_the_wheel_keeps_to_the_stable_abi(python, wheel):
    assert "-cp311-abi3-" in wheel.name
    python("-m", "abi3audit", "--strict", wheel)


def test_an_unchanged_rebuild_compiles_nothing(build, wheel):
    assert "kernelbuild: compiled 0 of " in build()[1]


def test_the_benchmark_runs(python, wheel):
    arguments = "axpby softmax --rounds 1 --peers numpy --only vectors calls small"
    output = python(BENCHMARKS / "run.py", *arguments.split())
    assert "(2 cases)" in output and "NOT VECTORISED" not in output
