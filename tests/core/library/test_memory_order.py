"""New arrays have the memory order that NumPy gives them, whatever the strides of the arguments."""

import functools
import itertools

import numpy as np
import pytest
from compiling import WIDE
from numpy.lib.stride_tricks import sliding_window_view

import kernelbuild
from kernelbuild.core import frontend
from kernelbuild.core.caps import CAPS
from kernelbuild.core.options import Options
from kernelbuild.core.runner import Pipeline
from kernelbuild.core.target import Capabilities
from kernelbuild.settings.signatures import parse_signatures
from kernelbuild.testing import assert_same, interpreted
from kernelbuild.testing.corpus.traps import clear_first_column

RANDOM = np.random.default_rng(0)


def layouts(*shape):
    """Every order of the axes; then with gaps and reversed, with repeated elements, and with an axis of one."""
    found = []
    for axes in itertools.permutations(range(len(shape))):
        found.append(RANDOM.random([shape[k] for k in axes]).transpose(np.argsort(axes)))
    found.append(np.flip(RANDOM.random([2 * n for n in shape[::-1]]).T[(slice(None, None, 2),) * len(shape)]))
    found.append(np.broadcast_to(RANDOM.random(shape[1:]), shape))
    found.append(sliding_window_view(RANDOM.random([shape[0] + shape[-1] - 1, *shape[1:-1]]), shape[-1], axis=0))
    return found


SAMPLES = {"a": layouts(3, 4), "s": layouts(3, 3)[:3], "c": layouts(2, 3, 2), "q": layouts(2, 2, 3, 3)[::5]}
SAMPLES |= {"b": [*SAMPLES["a"], RANDOM.random((1, 4))], "d": [*SAMPLES["c"][::2], SAMPLES["c"][-4][:, :1]]}
SAMPLES["field"] = SAMPLES["a"]
PICKS = np.array([1, 0, 1])


def through_ravel(a):
    out = np.zeros_like(a)
    out.ravel()[1] = 5.0
    return out


def seen_through_reshape(c):
    made = c + 1.0
    rows = made.reshape(2, -1)
    made[0] = 7.0
    return rows


def through_contiguous(a):
    made = -a
    np.ascontiguousarray(made)[0] = 1.0
    np.asfortranarray(made)[1] = 2.0
    return made


def written_on_the_next_trip(a):
    made, total = a + 0.0, 0.0
    flat = np.zeros(a.size)
    for _ in range(len(a)):
        made += 1.0
        total += flat[0]
        flat = made.ravel()
    return total


def stepped(a, b):
    u, v = a.copy("K"), np.empty_like(a)
    for _ in range(len(b)):
        v[...] = u + 1.0
        u, v = v, u * b
    return u, v


def results_share(a):
    made = a * 2.0
    return made, made.T, made[1:], made.reshape(-1)


def shape_is_set(a):
    made = a * 2.0
    made.shape = (2, 6)
    return made


CASES = [
    *(clear_first_column, through_ravel, seen_through_reshape, through_contiguous, written_on_the_next_trip, stepped),
    shape_is_set,
    lambda a, b: (a + b, (a * 2) - (b + a), np.where(b > 0.5, a, 0), np.maximum(a[:, :1], b), a.T * b.T),
    lambda c, d: (c * d, np.clip(c, d[0], 1), np.add(c[..., :1], d[:1]), c.T + d.T * 2, np.divmod(c, d)),
    lambda q: (q + q[0], q.transpose(1, 0, 3, 2) * q, q.sum(axis=1), q.max(axis=(0, 2), keepdims=True)),
    lambda a: (a.copy(), a.copy("F"), a.copy("A"), a.copy("K"), np.copy(a), np.array(a), np.array(a.T, ndmin=3)),
    lambda c: (c.astype(np.float32), c.astype(int, "A"), np.asarray(c, complex), np.array(c, np.float32, order="F")),
    lambda c: (np.zeros_like(c), np.ones_like(c.T, int), np.full_like(c * 2, 3, order="A"), np.zeros_like(c, shape=4)),
    lambda c: ((c * 1j).real, (c * 1j).imag * 2, np.conj(c + 1j), c.imag, abs(c * 1j), (c * 1).view(np.int64)),
    lambda a: ((a * 2).strides, (a * 2).flags.f_contiguous, (a * 2).T.flags.c_contiguous, (a * 2).view(np.uint8)),
    lambda c: ((c * 2).reshape(6, 2), (c * 2).reshape(2, 6, order="F"), (c * 2)[::-1, 1], (c + 1).flatten("F")),
    lambda a: (a[:, PICKS], a[PICKS], a[a[:, 0] > 0], a[(a > 0.5).astype(int), 0], a[0][(a > 0.5).astype(int)]),
    lambda c: (c[:, PICKS], c[..., PICKS], c[PICKS, :, PICKS], c[PICKS], c[:, c[0] > 0]),
    lambda c: (c.sum(0), c.mean(1), c.std(2), c.min(0, keepdims=True), c.prod(1), (c > 0.5).any(2), np.ptp(c, 0)),
    lambda c: (c.argmax(0), c.argmin(2), np.nanargmax(c, 1), np.count_nonzero(c, 0), np.subtract.reduce(c, 1)),
    lambda c: (np.nansum(c, 0), np.nanmean(c, 1), np.nanvar(c, 2), np.nanmax(c, 0), np.average(c, 1, c + 1)),
    lambda c: (np.median(c, 0), np.quantile(c, 0.3, 1), np.percentile(c, [10, 50], 2), np.nanmedian(c, 0)),
    lambda c: (np.nanquantile(c, 0.3, 1), np.nanquantile(c, [0.1, 0.5], 2), np.median(c, 1, keepdims=True)),
    lambda c: (c.cumsum(0), c.cumprod(2), np.nancumsum(c, 1), np.add.reduceat(c, [0, 2], 1), np.diff(c, axis=1)),
    lambda c: (np.sort(c), np.sort(c, 0, stable=True), np.argsort(c, 1), np.partition(c, 1), c.argpartition(1)),
    lambda a, b: (np.concatenate((a, b)), np.vstack([a, b]), np.append(a, b, 0), np.stack((a, a * b), 1)),
    lambda c: (np.concatenate((c, c * 2), 1), np.stack([c, c], -1), np.dstack((c, c)), np.stack(c), np.hstack(c)),
    lambda a: (np.column_stack((a, a[:, 0])), np.c_[a, a], np.r_[a, a], np.concatenate([a * k for k in a[0]])),
    lambda a: (np.roll(a, 1, 0), np.roll(a, 2), np.pad(a, 1), np.pad(a, 1, "edge"), np.tile(a, 2), np.tile(a, 1)),
    lambda a: (np.repeat(a, 2, 1), np.repeat(a, [1, 2, 1], 0), np.triu(a), np.tril(a, 1), np.diag(a[0])),
    lambda c: np.triu(c),
    lambda a: (np.delete(a, 1, 1), np.delete(a, [0, 2], 1), np.delete(a, slice(1), 0), np.insert(a, 1, 0.0, 1)),
    lambda a: (np.take(a, PICKS, 1), np.compress([True, False, True], a, 1), np.take_along_axis(a, a.argsort(0), 0)),
    lambda a: (np.choose((a > 0.5).astype(int), (a, a * 2)), np.select([a > 0.5], [a]), np.take(a[0], (a > 0.5) * 1)),
    lambda a: (np.round(a, 1), np.round(a * 1j, 1), np.sinc(a), np.nan_to_num(a), np.isclose(a, 0.5), np.angle(a)),
    lambda a: (np.gcd((a * 9).astype(int), 6), np.fix(a), np.iscomplex(a), np.polyval([1.0, 2.0], a), a == None),  # noqa: E711
    lambda a: (np.interp(a, [0, 1], [2, 3]), np.searchsorted([0.2, 0.6], a), np.digitize(a, [0.5]), np.isin(a, a[0])),
    lambda a: (np.gradient(a), np.gradient(a, axis=1), np.argwhere(a > 0.3), np.unique(a, return_inverse=True)),
    lambda a: (np.meshgrid(a[0], a[:, 0]), np.linspace(a, a + 1, 3), np.linspace(a[0], 1, 3, axis=1), a.flat[PICKS]),
    lambda a: (
        np.unravel_index((a * 5).astype(int), (2, 3)),
        np.ravel_multi_index(((a > 0.5) * 1, (a > 0.2) * 1), (2, 2)),
    ),
    lambda a: (a @ a.T, np.dot(a.T, a), np.outer(a, a), np.inner(a, a), np.kron(a, a), np.multiply.outer(a, a[0])),
    lambda q: (
        q @ q,
        np.vecdot(q, q),
        np.trace(q),
        np.cross(q, q[::-1]),
        np.tensordot(q, q[0, 0], 1),
        np.dot(q, q[0, 0]),
    ),
    lambda q: (np.dot(q[0], q[1]), np.trapezoid(q), np.linalg.norm(q, axis=1), np.linalg.norm(q, axis=(2, 3))),
    lambda a: (np.einsum("ij,ij->ij", a, a), np.einsum("ij,kj->ik", a, a), np.einsum("ij,ik->kj", a, a)),
    lambda c: (np.einsum("ijk->ki", c), np.einsum("ijk,ijl->ikl", c, c), np.apply_along_axis(np.cumsum, 1, c)),
    lambda s: (np.linalg.inv(s), np.linalg.solve(s, s), np.linalg.cholesky(s @ s.T), np.linalg.matrix_power(s, 2)),
    lambda s: (np.linalg.cholesky(s @ s.T, upper=True), np.cov(s), np.corrcoef(s), np.linalg.matrix_power(s, 0)),
    lambda q: (np.linalg.inv(q + np.eye(3) * 9), np.linalg.det(q), np.linalg.solve(q + np.eye(3) * 9, q)),
]


@pytest.mark.parametrize("case", CASES)
def test_the_order_is_numpys(agrees, case):
    names = case.__code__.co_varnames[: case.__code__.co_argcount]
    agrees(case, list(itertools.product(*(SAMPLES[name] for name in names))))


@pytest.mark.parametrize("a", SAMPLES["a"])
def test_results_share_memory_as_numpys_do(translate, a):
    ours, theirs = translate(results_share, (a,))(a), results_share(a)
    assert [np.shares_memory(ours[0], one) for one in ours] == [np.shares_memory(theirs[0], one) for one in theirs]
    assert [one.strides for one in ours] == [one.strides for one in theirs]


@pytest.mark.parametrize(
    "case",
    [
        lambda a: (a * 1j).real,
        lambda a: (a * 1j)[::-2, 1:],
        lambda a: (a + 1)[1:, ::-1].T,
        lambda a: (a + 1)[1],
        lambda a: (a + 1).diagonal(),
    ],
)
def test_a_view_of_a_new_array_has_numpys_strides(case):
    compiled = interpreted(case, "f64[:, :]")
    for a in SAMPLES["a"]:
        assert compiled(a).strides == case(a).strides
        assert_same(case, compiled, a)


def summed_copies(a):
    return np.rint(a[2:]).transpose(2, 0, 1).sum(axis=1), np.rint(a)[2:].transpose(2, 0, 1).sum(axis=1)


def test_a_new_array_with_no_elements_has_no_say():
    compiled = interpreted(summed_copies, "f64[:, :, :]")
    for count in (1, 2, 4):
        a = np.arange(count * 6.0).reshape(count, 3, 2)
        assert [made.strides for made in compiled(a)] == [made.strides for made in summed_copies(a)]


def summed_away(a):
    return a.sum(axis=0)


def test_an_argument_with_no_elements_has_its_say():
    compiled, whole = kernelbuild.compile(summed_away, "f64[:, :, :]"), np.ones((2, 3, 2))
    for a in (whole[2:], np.asfortranarray(whole)[2:], np.empty((0, 3, 2), order="F")):
        assert compiled(a).strides == summed_away(a).strides and not compiled(a).any()


def in_fortrans_order(*shape):
    whole = np.asfortranarray(RANDOM.random([n + 1 for n in shape]))
    return [np.asfortranarray(RANDOM.random(shape)), whole[(slice(1, None),) * len(shape)]]


@pytest.mark.parametrize("case", [*CASES[:9], *(pytest.param(case, marks=pytest.mark.slow) for case in CASES[9:])])
def test_the_version_for_fortrans_order_gives_numpys(agrees, monkeypatch, case):
    monkeypatch.setattr(frontend, "translate", functools.partial(frontend.translate, either_order=True))
    monkeypatch.setattr(CAPS, "fortran_passes", 1000)
    names = case.__code__.co_varnames[: case.__code__.co_argcount]
    shapes = [SAMPLES[name][0].shape for name in names]
    calls = zip(*(in_fortrans_order(*shape) for shape in shapes), strict=True)
    agrees(case, [*calls, [RANDOM.random(shape) for shape in shapes]])


def kernels_of(function, signature, either_order):
    [types] = parse_signatures(signature, None)
    made = frontend.translate(frontend.from_callable(function), types, Options(), either_order=either_order)
    return sum(not one.general for one in Pipeline(Capabilities(), [WIDE]).run(made, Options()).kernels[WIDE.name])


def by_rows(a):
    for i in range(len(a)):
        a[i] += i


@pytest.mark.parametrize(
    ("function", "signature", "is_needed"),
    [
        (lambda a: a.sum(axis=0), "f64[:, :]", True),
        (lambda a: a.sum(axis=0), "f64[:, ::1]", False),
        (lambda a: a * a + 1, "f64[:, :]", False),
        (by_rows, "f64[:, :]", False),
    ],
)
def test_fortrans_order_gets_kernels_only_where_they_differ(function, signature, is_needed):
    assert (kernels_of(function, signature, True) > kernels_of(function, signature, False)) == is_needed


def blend_into(a, b, out):
    out[...] = 0.25 * a + b
    return out, (a * b).sum(axis=0), a.T


def test_compiled_versions_take_every_order_and_overlap():
    compiled = kernelbuild.compile(blend_into, "f64[:, :], f64[:, :], f64[:, :]")
    (a, b), c = in_fortrans_order(37, 21), RANDOM.random((37, 21))
    calls = [(a, b, a + 1), (a, b, b), (a, c, b), (c, c, a), (a[1:], b[1:], a[:-1]), (a, b[:, :1], a), (a, b[1:], a)]
    for arguments in calls:
        assert_same(blend_into, compiled, *arguments)
