"""Shapes, joins, copies and selections. A parameter's name picks its samples: see conftest.py."""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from kernelbuild.testing import assert_same, interpreted

CASES = [
    lambda v: (v.compress(v > 1), (v > 1).choose([v, 2]), np.choose(np.arange(len(v)) % 3, (v, -v, v[:, None]))),
    lambda ints: np.choose(ints, (1, 2.5, 3, 4)),
    lambda m, ints: (np.add.reduceat(m, ints % 4, axis=1), np.maximum.reduceat(m[:, 0], [0, 2, 1])),
    lambda v, w, x: np.interp(v, w / 7.13, w * w, period=x),
    lambda odd: [math.ulp(x) for x in odd * 4.4e307],
    lambda c: (np.shape(c), np.ndim(c), np.size(c), np.size(c, -1), np.shape(2.0)),
    lambda m: (np.ascontiguousarray(m), np.asfortranarray(m), np.matrix_transpose(m)),
    lambda c: (np.swapaxes(c, 0, -1), c.swapaxes(1, 1), np.moveaxis(c, 0, -1), np.moveaxis(c, (0, 1), (2, 0))),
    lambda m: (np.expand_dims(m, 1), np.expand_dims(m, (0, -1)), np.expand_dims(2.5, 0)),
    lambda m: np.squeeze(m, 0),
    lambda v: (np.full((1, 2, 1), len(v)).squeeze(), v.sum(keepdims=True).squeeze(), np.squeeze(v.sum())),
    lambda v: (np.atleast_1d(v), np.atleast_2d(v, 1), np.atleast_3d(v, v[None], 2.0)),
    lambda m: (np.flip(m), np.flip(m, -1), np.flipud(m), np.fliplr(m)),
    lambda m, n: np.rot90(m, n),
    lambda v, w: np.broadcast_arrays(v, w),
    lambda m, n: (np.diagonal(m, n), np.diag(m, n), np.triu(m, n), np.tril(m, n), np.trace(m, n)),
    lambda c: (c.diagonal(1, 2, 0), np.triu(c), c.trace(0, -1, 1)),
    lambda v, n: (np.diag(v, n), np.tril(v, n)),
    lambda typed: (np.diagflat(typed), np.triu(typed), np.roll(typed, 2), np.pad(typed, 1), np.tile(typed, 2)),
    lambda z: (np.diag(z), np.triu(z), np.roll(z, -1), np.pad(z, 2, "reflect"), np.repeat(z, 2)),
    lambda v, n: sliding_window_view(v, n),
    lambda m: (sliding_window_view(m, (2, 3)), sliding_window_view(m, 2, -1), sliding_window_view(m, (2, 2), (0, 0))),
    lambda m: (np.stack((m, m * 0.5)), np.stack([m, m], -1), np.vstack((m, m)), np.hstack((m, m)), np.dstack((m, m))),
    lambda c: np.stack(c, 1),
    lambda v, w: np.stack((v, w), 1, dtype=np.float32),
    lambda v, w: (np.hstack((v, 1, w)), np.append(v, w), np.append(v, [[1, 2]])),
    lambda v, w: (np.vstack((v, w)), np.column_stack((v, w)), np.c_[v, w]),
    lambda v, n: np.vstack([v * k for k in range(n)]),
    lambda v, n: np.hstack([v[:k] for k in range(n)]),
    lambda typed: (np.r_[0, typed, 1], np.r_[1:4, typed], np.r_[0:1:3j, [1, 2]], typed[np.s_[1::2]]),
    lambda v, n: np.array_split(v, n),
    lambda m, n: np.split(m, n, -1),
    lambda m: (np.hsplit(m, [1, 3]), np.vsplit(m, 1)),
    lambda v, n: np.delete(v, n),
    lambda m: (np.delete(m, [0, 2], 1), np.delete(m, slice(1, None, 2)), np.delete(m, m[:, 0] > 0, 0)),
    lambda v, n: (np.insert(v, n, 7), np.insert(v, n, [1, 2])),
    lambda m: (np.insert(m, 1, 5, 1), np.insert(m, -1, m[:, 0], 1)),
    lambda m, n: (np.roll(m, n), np.roll(m, n, 0), np.roll(m, (n, 1), (1, 0)), np.roll(m, (n, 2), 1)),
    lambda m: (np.roll(m, -1, 1), np.roll(m, 14, (0, -1))),
    lambda v, n: (np.pad(v, n), np.pad(v, (1, n), constant_values=(4, 5.5))),
    lambda v, n: (np.pad(v, n, "edge"), np.pad(v, (n, 2), "wrap"), np.pad(v, (n, 1), "reflect")),
    lambda v, n: np.pad(v, (3, n), mode="symmetric"),
    lambda m: (np.pad(m, ((0, 0), (2, 1)), "reflect"), np.pad(m, [(1, 2), (3, 0)], constant_values=((1, 2), (3, 4)))),
    lambda m: (np.pad(m, (1, 2), "maximum"), np.pad(m, ((0, 1), (2, 0)), "mean", stat_length=((1, 2), (9, 3)))),
    lambda v, n: np.pad(v, 2, "minimum", stat_length=n),
    lambda odd: np.pad(odd, (2, 1), "median", stat_length=(2, 3)),
    lambda typed: np.pad(typed, 1, "mean"),
    lambda m, w: (np.block([[m, m[:, :1]], [m[:1] * 2, 7]]), np.block([w, 1]), np.block([[[w]]]), np.block(m)),
    lambda odd, x: np.piecewise(odd, [odd < x, odd > 3], [lambda t: -t, 1.5, np.sqrt]),
    lambda m: np.piecewise(m, [m < 0, m < 1], [lambda t, by: t[::-1] * by, lambda t, by: t - t.max()], 2),
    lambda v: (np.piecewise(v, v > 0, [1, 2]), np.piecewise(v, np.stack([v > 0, v > 3]), [1, 2])),
    lambda x: np.piecewise(x, [x < 0, x >= 1], [-1, lambda t: t * 3]),
    lambda m: (np.pad(m, np.array([1, 2]), "wrap"), np.pad(m, (2,), "edge")),
    lambda m, n: (np.repeat(m, n), m.repeat(n, 0), np.repeat(m, n, -1), np.repeat(2.5, n)),
    lambda v, ints: np.repeat(v, ints),
    lambda m: np.repeat(m, [1, 0, 2], 0),
    lambda m, n: (np.tile(m, n), np.tile(m, (2, n)), np.tile(m, (n, 1, 2))),
    lambda m: (np.fill_diagonal(m, 7), np.fill_diagonal(m[:, 1:], [1, 2])),
    lambda v, ints: np.take(v, ints),
    lambda v, ints: (v.take(ints, mode="wrap"), np.take(v, ints, mode="clip")),
    lambda m, n: (np.take(m, n), np.take(m, n, 1), np.take(m, [[0, n]], -1)),
    lambda v, ints: np.put(v, ints, [1.5, 2.5]),
    lambda m: (np.take_along_axis(m, np.argsort(m), 1), np.put_along_axis(m, m.argmax(1, keepdims=True), 0, 1)),
    lambda m: (np.compress([0, 1, 1], m, 1), np.extract(m > 0, m), np.flatnonzero(m > 0), np.argwhere(m < 0)),
    lambda m: (np.copyto(m, 3, where=m > 0), np.copyto(m[:, 0], m[:, 1])),
    lambda m: (np.select([m > 1, m < 0], [m, 2]), np.select([m > 0], [1], 0.5)),
    lambda ints: np.unravel_index(ints, (2, 4)),
    lambda m: np.unravel_index(m.argmax(), m.shape),
    lambda ints: np.ravel_multi_index((ints, 1), (7, 2)),
    lambda m: (m[np.ix_(m[:, 0] > 0, [0, 2])], m[np.diag_indices(len(m) // 2)], np.ix_([], [1])),
    lambda n: (np.triu_indices(3, n), np.tril_indices(n, -1, 2)),
]

ERRORS = [
    lambda c: np.moveaxis(c, (0, 1), 2),
    lambda c: np.swapaxes(c, 0, 3),
    lambda m: np.expand_dims(m, (0, 0)),
    lambda v: np.fliplr(v),
    lambda v: np.diagonal(v),
    lambda c: np.diag(c),
    lambda m: m.diagonal().fill(0),
    lambda v: sliding_window_view(v, 2).fill(0),
    lambda m: sliding_window_view(m, 2),
    lambda v: np.stack((v, v[None])),
    lambda m: np.roll(m, (1, 2, 3), (0, 1)),
    lambda v: np.pad(v, 1, "edge", constant_values=1),
    lambda v: np.pad(v, 1.5),
    lambda v: np.pad(v, 1, "edge", stat_length=1),
    lambda v: np.block([[v], v]),
    lambda v: np.block([(v, v)]),
    lambda v: np.block([[v], []]),
    lambda v: np.piecewise(v, [v > 0], [1, 2, 3]),
    lambda v: np.piecewise(v, [v[1:] > 99], [np.sqrt]),
    lambda c: np.fill_diagonal(c, 1),
    lambda v: np.take(v, v),
    lambda ints: np.copyto(ints, 1.5),
    lambda v: np.select([v], [v]),
]

REFUSALS = [
    (lambda m: np.squeeze(m), "known at build time"),
    (lambda v: np.pad(v, 1, "linear_ramp"), "modes"),
    (lambda v: np.pad(v, 1, "reflect", reflect_type="odd"), "reflect_type"),
    (lambda v: np.insert(v, [1, 2], 0), "one position"),
    (lambda v: np.r_["0,2", v, v], "directive"),
]


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_numpy(agrees, case):
    agrees(case)


@pytest.mark.parametrize("case", ERRORS)
def test_raises_as_numpy_does(fails_alike, case):
    fails_alike(case)


@pytest.mark.parametrize(("case", "words"), REFUSALS)
def test_refuses_what_it_cannot_do(refused, case, words):
    refused(case, words)


def clipped_zeros(x, low):
    return np.signbit(np.clip(x, 0, 1)), np.signbit(x.clip(-1, -0.0)), x.clip(low, 0.3)


@pytest.mark.parametrize("low", [-0.1, 0.5, math.nan])
@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_clipping_between_scalars_keeps_the_sign_of_zero(dtype, low):
    x = np.array([0.0, -0.0, -1, 0.2, 2] * 9, dtype.replace("f", "float"))
    assert_same(clipped_zeros, interpreted(clipped_zeros, f"{dtype}[:], float"), x, low, rtol=0)
