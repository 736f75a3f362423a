"""Programs that were written with no regard to what is supported. They are never changed to make them compile."""

import subprocess
import zlib
from pathlib import Path

import numpy as np
import programs_differences
import programs_graphs
import programs_linear_algebra
import programs_networks
import programs_signals
import programs_solvers
import programs_statistics
import pytest

import kernelbuild
from kernelbuild.core.errors import BuildError
from kernelbuild.testing import assert_same

FIELDS = (
    programs_solvers,
    programs_differences,
    programs_linear_algebra,
    programs_networks,
    programs_statistics,
    programs_signals,
    programs_graphs,
)
PROGRAMS = {program[0].__name__: program for field in FIELDS for program in field.PROGRAMS}
REFUSED = {
    "adam_logistic": r"cannot take \*args or \*\*kwargs",
}


def scattered(value):
    """The same values in memory that no fast path takes: reversed, with gaps."""
    if not isinstance(value, np.ndarray):
        return value
    spread = np.flip(np.zeros((*value.shape, 2), value.dtype)[..., 0])
    spread[...] = value
    return spread


def in_turn(turns=6):
    """The first two of each field, and a share of the others that the commit chooses."""
    always = [program[0].__name__ for field in FIELDS for program in field.PROGRAMS[:2]]
    others = [name for name in PROGRAMS if name not in always]
    commit = subprocess.run("git rev-parse HEAD", shell=True, cwd=Path(__file__).parent, capture_output=True).stdout
    return {*always, *others[zlib.crc32(commit) % turns :: turns]}


QUICK = in_turn()
CASES = [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in PROGRAMS if name not in REFUSED]


@pytest.mark.parametrize("name", CASES)
def test_program(name):
    function, signature, make = PROGRAMS[name]
    compiled = kernelbuild.compile(function, signature)
    for seed in range(3):
        args = make(np.random.default_rng(seed))
        assert_same(function, compiled, *args)
        assert_same(function, compiled, *map(scattered, args))


@pytest.mark.parametrize("name", REFUSED)
def test_refused_program(name):
    function, signature, _ = PROGRAMS[name]
    with pytest.raises(BuildError, match=REFUSED[name]):
        kernelbuild.compile(function, signature)
