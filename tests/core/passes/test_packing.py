"""A copy that is made for speed is bounded, and is done without when its memory cannot be had."""

import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from kernelbuild.core.caps import lowered
from kernelbuild.core.ir.storage import Place
from kernelbuild.testing import assert_same, interpreted


def waves(a):
    return np.sin(a).sum(axis=1)


@pytest.mark.parametrize(
    ("a", "cap", "is_repeated"),
    [
        (np.arange(2400.0).reshape(40, 60).T, "megabytes", False),
        (np.arange(2400.0).reshape(40, 60).T, "repeated_megabytes", False),
        (sliding_window_view(np.arange(198.0)[::2], 40), "repeated_megabytes", True),
        (np.broadcast_to(np.arange(60.0)[:, None], (60, 40)), "repeated_megabytes", True),
    ],
    ids=["large", "transposed", "window", "broadcast"],
)
def test_copies_stay_within_their_caps(monkeypatch, a, cap, is_repeated):
    shapes, new = [], Place.new
    monkeypatch.setattr(Place, "new", lambda dtype, shape: shapes.append(tuple(shape)) or new(dtype, shape))

    def is_copied(caps):
        with lowered(caps):
            compiled = interpreted(waves, "f64[:, :]", stage="split")
        shapes.clear()
        assert_same(waves, compiled, a)
        return a.shape in shapes

    assert is_copied({})
    assert is_copied({f"pack-arguments.{cap}": 0}) == (cap != "megabytes" and not is_repeated)


SHORT_OF_MEMORY = """
import resource, numpy as np, kernelbuild

def add(a, b):
    a += b * b

fast = kernelbuild.compile(add, "f64[:, :], f64[:, :]", parallel=False)
a, b = np.zeros((2500, 2000)).T, np.arange(5e6).reshape(2500, 2000).T
expected = b * b
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
# There is room for neither copy, for one, and for both.
for calls, megabytes in enumerate((30, 100, 1000), 1):
    resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20), resource.RLIM_INFINITY))
    fast(a, b)
    assert (a[::7, ::7] == calls * expected[::7, ::7]).all()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the size of the process in /proc")
def test_the_general_body_runs_when_memory_is_short(python, tmp_path):
    (tmp_path / "script.py").write_text(SHORT_OF_MEMORY)
    python(tmp_path / "script.py")
