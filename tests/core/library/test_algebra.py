"""Products, linear algebra and calculus. A parameter's name picks its samples: see conftest.py."""

import numpy as np
import pytest

CASES = [
    lambda m: (np.einsum("ij,kj->ik", m, m), np.einsum("ij,ij", m, m), np.einsum("ij->j", m), np.einsum("ba", m)),
    lambda s: (np.einsum("ii", s), np.einsum("ii->i", s)),
    lambda c: (
        np.einsum("...j,...j->...", c, c),
        np.einsum("i...,i", c, c[:, :, 0].sum(1)),
        np.einsum("i...->...i", c),
    ),
    lambda v, w: np.einsum("i,i->i", v, w),
    # The memory order of the second depends on the path that NumPy chooses.
    lambda m: (np.einsum("ij, kj, kl -> il", m, m, m), np.einsum("ij,kl,kj->il", m, m, m, optimize=True).copy()),
    lambda typed: (np.einsum("i,i", typed, typed), np.inner(typed, typed), np.outer(typed, typed)),
    lambda v: (np.einsum(",i", 2, v, dtype=complex), np.einsum("i,i->i", v, v, out=v)),
    lambda c: (np.tensordot(c, c, ([0, 2], [0, 2])), np.tensordot(c, c.T, 1), np.tensordot(c, c, 3)),
    lambda v, w: (np.tensordot(v, w, 0), np.outer(v, w), np.kron(v, w), np.inner(v, 2)),
    lambda v, w: (np.vdot(v, w), np.vecdot(v, w), np.tensordot(v, w, (0, -1))),
    lambda z: (np.vdot(z, z * z), np.vecdot(z[None], z * z), np.inner(z, z), np.einsum("i,j", z, z)),
    lambda m: (np.inner(m, m), np.kron(m, m[:, :2]), np.kron([1, 2], m), np.vecdot(m, m, axis=0)),
    lambda s: (np.cross(s, s[::-1]), np.cross(s[0], [1, 2, 3])) if s.shape[1] != 2 else None,
    lambda c: np.cross(c, c[::-1], axis=1),
    lambda m: (np.linalg.norm(m), np.linalg.norm(m, axis=-1, keepdims=True), np.linalg.norm(m, "fro")),
    lambda m: (np.linalg.norm(m, 1), np.linalg.norm(m, np.inf, keepdims=True), np.linalg.norm(m, -1, (1, 0))),
    lambda odd, n: np.linalg.norm(odd, n),
    lambda z: (np.linalg.norm(z), np.linalg.norm(z, np.inf), np.linalg.norm(z, -np.inf), np.linalg.norm(z, 0)),
    lambda s: (np.linalg.solve(s, s[:, :1].sum(1) + 1), np.linalg.solve(s, s.T)),
    lambda s: np.linalg.inv(s),
    lambda s: (np.linalg.det(s), np.linalg.slogdet(s)),
    lambda stack: (np.linalg.inv(stack), np.linalg.solve(stack, np.arange(3)), np.linalg.det(stack)),
    lambda s: np.linalg.cholesky(s @ s.T),
    lambda stack: np.linalg.cholesky(stack @ stack.conj().mT + np.tri(3, k=-1), upper=True),
    lambda stack, n: np.linalg.matrix_power(stack / 4, n),
    lambda v, n: np.diff(v, n),
    lambda typed: (np.diff(typed), np.diff(typed, 2), np.diff(typed, prepend=0)),
    lambda m: (np.diff(m, axis=0), np.diff(m, 1, -1, m[:, :1], 2.5)),
    lambda m: (np.gradient(m), np.gradient(m, 0.5, axis=-1, edge_order=2), np.gradient(m, 2, 3)),
    lambda v: (np.gradient(v, np.cumsum(v * v)), np.gradient(v, np.cumsum(v * v), edge_order=2)),
    lambda odd: np.gradient(odd, np.arange(len(odd))),
    lambda m: (
        np.trapezoid(m),
        np.trapezoid(m, dx=0.1, axis=0),
        np.trapezoid(m, m * 2),
        np.trapezoid(m, m[:, 0], axis=0),
    ),
    lambda v, w: (np.polyval(w, v), np.polyval(np.append(w, 1), 2), np.polyval([1, -2, 3], v)),
    lambda v, w: (np.convolve(v, w), np.convolve(v, w, "same"), np.convolve(v, w, mode="valid")),
    lambda v, w: (np.correlate(v, w), np.correlate(v, w, "same"), np.correlate(v, w, "full")),
    lambda odd: np.convolve([1, 2, 3], odd),
    lambda typed: np.convolve(typed, typed[:3], "same"),
    lambda z: (np.correlate(z, z[:3], "full"), np.correlate(z[:2], z, "same")),
]

ERRORS = [
    lambda m: np.einsum("ijk", m),
    lambda m: np.einsum("ij,jk", m),
    lambda m: np.einsum("ij->k", m),
    lambda m: np.einsum("ij->ii", m),
    lambda m: np.einsum("...j->j", m),
    lambda m: np.einsum("ij,jk", m, m),
    lambda m: np.einsum("i1", m),
    lambda m: np.tensordot(m, m, 1),
    lambda m: np.cross(m, m),
    lambda v: np.trace(v),
    lambda c: np.linalg.norm(c, 1),
    lambda v: np.linalg.norm(v, "fro"),
    lambda v: np.linalg.inv(v),
    lambda s: np.linalg.inv(s.astype(np.float16)),
    lambda s, v: np.linalg.solve(s, v),
    lambda s: np.linalg.cholesky(s),
    lambda m: np.gradient(m, 1, 2, 3),
    lambda m: np.convolve(m, m),
]

REFUSALS = [
    (lambda m: np.linalg.norm(m, 2), "matrix norm"),
    (lambda m: np.einsum(m, [0, 1]), "constant string"),
    (lambda m, n: np.tensordot(m, m, n), "build time"),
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
