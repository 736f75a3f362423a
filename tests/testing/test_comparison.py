"""`assert_same` notices every way in which two functions can differ."""

import numpy as np
import pytest

from kernelbuild.testing import assert_same, copy_arguments


def test_copies_keep_strides_overlaps_and_identities():
    a = np.arange(12.0)
    frozen = np.broadcast_to(np.arange(3), (2, 3))
    x, (y, z), w = copy_arguments((a, (a[::-3], a), frozen))
    assert x is z and y.strides == (-24,) and w.strides == frozen.strides and not w.flags.writeable
    y[0] = -1
    assert (x[-1], a[-1]) == (-1, 11)


def fail(a):
    raise IndexError


@pytest.mark.parametrize(
    ("plain", "other"),
    [
        (lambda a: a + 1, lambda a: a + 1.0001),
        (lambda a: a + 1, lambda a: (a + 1).astype(np.float32)),
        (lambda a: a + 1, lambda a: (a + 1)[None]),
        (lambda a: a.sum(), lambda a: float(a.sum())),
        (lambda a: a, lambda a: a[:]),
        (lambda a: a[1:], lambda a: a[1:].copy()),
        (lambda a: None, lambda a: a.fill(0)),
        (lambda a: a * np.nan, lambda a: a * 1),
        (fail, lambda a: None),
        (fail, lambda a: a + np.ones(2)),
    ],
)
def test_differences_are_noticed(plain, other):
    assert_same(plain, plain, np.arange(3.0))
    with pytest.raises(AssertionError):
        assert_same(plain, other, np.arange(3.0))
