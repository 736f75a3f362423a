"""Factorisations and iterations, written by slices."""

from math import hypot, sqrt

import numpy as np
import numpy.linalg as la


def lu_pivoted(A):
    A = A.astype(np.float64)
    n, _ = A.shape
    perm = list(range(n))
    for k in range(n - 1):
        p = k + np.argmax(abs(A[k:, k]))
        if A[p, k] == 0:
            raise la.LinAlgError("singular matrix")
        if p != k:
            A[[k, p]] = A[[p, k]]
            perm[k], perm[p] = perm[p], perm[k]
        A[k + 1 :, k] /= A[k, k]
        A[k + 1 :, k + 1 :] -= np.outer(A[k + 1 :, k], A[k, k + 1 :])
    return np.eye(n)[perm], np.tril(A, -1) + np.identity(n), np.triu(A)


def householder_qr(A):
    m, n = A.shape
    R = np.copy(A)
    Q = np.eye(m)
    for k in range(min(m - 1, n)):
        x = R[k:, k]
        v = x.copy()
        v[0] += np.sign(x[0]) * la.norm(x)
        v /= la.norm(v)
        v = v.reshape(-1, 1)
        R[k:, k:] -= 2.0 * v @ (v.T @ R[k:, k:])
        Q[:, k:] -= 2.0 * (Q[:, k:] @ v) @ v.T
    return Q, np.triu(R)


def cholesky_lists(A):
    n = len(A)
    L = [[0.0] * n for _ in range(n)]
    for i in range(n):
        for j in range(i + 1):
            s = sum(L[i][k] * L[j][k] for k in range(j))
            if i == j:
                L[i][j] = sqrt(A[i][i] - s)
            else:
                L[i][j] = (A[i][j] - s) / L[j][j]
    return np.array(L)


def thomas(a, b, c, d):
    n = len(d)
    ac, bc, cc, dc = map(np.array, (a, b, c, d))
    for it in range(1, n):
        mc = ac[it - 1] / bc[it - 1]
        bc[it] = bc[it] - mc * cc[it - 1]
        dc[it] = dc[it] - mc * dc[it - 1]
    xc = bc
    xc[-1] = dc[-1] / bc[-1]
    for il in reversed(range(n - 1)):
        xc[il] = (dc[il] - cc[il] * xc[il + 1]) / bc[il]
    del bc, cc, dc
    return xc


def jacobi_eigenvalues(S, sweeps=4):
    A = S.copy()
    n = A.shape[0]
    for _ in range(sweeps):
        for p, q in [(p, q) for p in range(n) for q in range(p + 1, n)]:  # noqa: B020
            if abs(A[p, q]) < np.finfo(A.dtype).eps:
                continue
            theta = (A[q, q] - A[p, p]) / (2 * A[p, q])
            t = (1 if theta >= 0 else -1) / (abs(theta) + hypot(theta, 1))
            c = 1 / sqrt(t * t + 1)
            G = np.array([[c, t * c], [-t * c, c]])
            A[:, [p, q]] = A[:, [p, q]] @ G
            A[[p, q], :] = G.T @ A[[p, q], :]
    return np.sort(A.diagonal())[::-1]


def arnoldi(A, b, k):
    n = b.shape[0]
    H = np.zeros((k + 1, k), dtype=A.dtype)
    basis = [b / la.norm(b, 2)]
    for j in range(k):
        w = A.dot(basis[j])
        for i, q in enumerate(basis):
            H[i, j] = np.vdot(q, w)
            w = w - H[i, j] * q
        H[j + 1, j] = la.norm(w)
        if H[j + 1, j] < 1e-12 * n:
            break
        basis.append(w / H[j + 1, j])
    return np.column_stack(basis), H


def matrix_exponential(A, order=6):
    size = np.abs(A).sum(axis=1).max()
    squarings = max(0, int(np.ceil(np.log2(size))) + 1)
    A = A / 2**squarings
    term = E = np.eye(*A.shape)
    for k in range(1, order + 1):
        term = term @ A / k
        E = E + term
    while squarings:
        E = E @ E
        squarings -= 1
    return E


def kalman_filter(zs, F, H, Q, R):
    n = F.shape[0]
    x, P = np.zeros(n), np.eye(n)
    means = np.empty((len(zs), n))
    log_likelihood = 0
    for t, z in enumerate(zs):
        x = F @ x
        P = F @ P @ F.T + Q
        y = z - H @ x
        S = H @ P @ H.T + R
        K = P @ H.T @ la.inv(S)
        x = x + K @ y
        P = (np.eye(n) - K @ H) @ P
        means[t] = x
        log_likelihood -= 0.5 * (y @ la.solve(S, y) + np.log(la.det(2 * np.pi * S)))
    return means, log_likelihood


def _spd(rng, n):
    a = rng.random((n, n))
    return a @ a.T + n * np.eye(n)


PROGRAMS = [
    (lu_pivoted, "f64[:, :]", lambda r: (r.random((5, 5)),)),
    (householder_qr, "f64[:, :]", lambda r: (r.random((5, 4)),)),
    (cholesky_lists, "f64[:, :]", lambda r: (_spd(r, 5),)),
    (thomas, "f64[:], f64[:], f64[:], f64[:]", lambda r: (r.random(6), 3 + r.random(7), r.random(6), r.random(7))),
    (jacobi_eigenvalues, "f64[:, :]", lambda r: (_spd(r, 4),)),
    (arnoldi, "f64[:, :], f64[:], int", lambda r: (r.normal(size=(6, 6)), r.random(6), 3)),
    (matrix_exponential, "f64[:, :]", lambda r: (r.random((4, 4)),)),
    (
        kalman_filter,
        "f64[:, :], f64[:, :], f64[:, :], f64[:, :], f64[:, :]",
        lambda r: (r.random((4, 2)), r.random((3, 3)), r.random((2, 3)), _spd(r, 3), _spd(r, 2)),
    ),
]
