"""Root finders, optimisers and integrators, as their authors write them."""

import math
from collections import namedtuple

import numpy as np
from numpy.linalg import norm

Result = namedtuple("Result", ["root", "iterations", "converged"])


class ConvergenceError(RuntimeError):
    pass


def conjugate_gradient(A, b, x0=None, tol=1e-10, maxiter=None):
    n = len(b)
    if maxiter is None:
        maxiter = 10 * n
    x = np.zeros_like(b) if x0 is None else x0.copy()
    r = b - A @ x
    p = r.copy()
    rs_old = r.dot(r)
    for k in range(maxiter):
        Ap = A @ p
        alpha = rs_old / np.dot(p, Ap)
        x += alpha * p
        r -= alpha * Ap
        rs_new = r @ r
        if np.sqrt(rs_new) < tol:
            return x, k + 1
        p = r + (rs_new / rs_old) * p
        rs_old = rs_new
    raise ConvergenceError(f"no convergence after {maxiter} iterations")


def _lorenz(t, state, sigma=10.0, rho=28.0, beta=8 / 3):
    x, y, z = state
    return np.array([sigma * (y - x), x * (rho - z) - y, x * y - beta * z])


def _rk4_step(f, t, y, h, *args):
    k1 = f(t, y, *args)
    k2 = f(t + h / 2, y + h / 2 * k1, *args)
    k3 = f(t + h / 2, y + h / 2 * k2, *args)
    k4 = f(t + h, y + h * k3, *args)
    return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


def lorenz_trajectory(y0, t_end, steps):
    ts = np.linspace(0, t_end, steps + 1)
    ys = [y0]
    for t0, t1 in zip(ts[:-1], ts[1:], strict=True):  # noqa: RUF007
        ys.append(_rk4_step(_lorenz, t0, ys[-1], t1 - t0, 10.0, 28.0))
    return ts, np.array(ys)


def kepler_bisection(mean_anomaly, e, xtol=1e-12):
    def f(E):
        return E - e * math.sin(E) - mean_anomaly

    lo, hi = 0, 2 * math.pi
    if f(lo) * f(hi) > 0:
        raise ValueError("root is not bracketed")
    for it in range(1, 200):
        mid = 0.5 * (lo + hi)
        if f(mid) == 0 or hi - lo < xtol:
            return Result(mid, it, True)
        if math.copysign(1, f(mid)) == math.copysign(1, f(lo)):
            lo = mid
        else:
            hi = mid
    return Result(root=mid, iterations=200, converged=False)


def newton_system(x, tol=1e-9):
    def residual(v):
        return np.array([v[0] ** 2 + v[1] ** 2 - 4, np.exp(v[0]) + v[1] - 1])

    x = np.array(x, dtype=float)
    history = []
    for _ in range(50):
        F = residual(x)
        history.append(norm(F))
        if history[-1] < tol:
            break
        J = np.array([[2 * x[0], 2 * x[1]], [np.exp(x[0]), 1]])
        x = x - np.linalg.solve(J, F)
    else:
        raise ConvergenceError("Newton's method did not converge")
    return x, len(history)


def gauss_seidel(A, b, omega=1.0, sweeps=25):
    n = A.shape[0]
    assert A.shape == (n, n), "A must be square"
    x = np.zeros(n)
    for _ in range(sweeps):
        x_old = x.copy()
        for i in range(n):
            sigma = np.dot(A[i, :i], x[:i]) + np.dot(A[i, i + 1 :], x_old[i + 1 :])
            x[i] = (1 - omega) * x_old[i] + omega * (b[i] - sigma) / A[i, i]
        if np.allclose(x, x_old, rtol=0, atol=1e-9):
            break
    return x


def _simpson(f, a, b, fa, fm, fb, whole, eps, depth):
    m = (a + b) / 2
    flm, frm = f((a + m) / 2), f((m + b) / 2)
    left = (m - a) / 6 * (fa + 4 * flm + fm)
    right = (b - m) / 6 * (fm + 4 * frm + fb)
    if depth <= 0 or abs(left + right - whole) <= 15 * eps:
        return left + right + (left + right - whole) / 15
    return _simpson(f, a, m, fa, flm, fm, left, eps / 2, depth - 1) + _simpson(
        f, m, b, fm, frm, fb, right, eps / 2, depth - 1
    )


def _gaussian(x):
    return math.exp(-x * x)


def adaptive_simpson(a, b, eps=1e-8):
    fa, fm, fb = _gaussian(a), _gaussian((a + b) / 2), _gaussian(b)
    whole = (b - a) / 6 * (fa + 4 * fm + fb)
    return _simpson(_gaussian, a, b, fa, fm, fb, whole, eps, 20)


def _rosenbrock(x):
    return sum(100.0 * (x[1:] - x[:-1] ** 2.0) ** 2.0 + (1 - x[:-1]) ** 2.0)


def nelder_mead(x0, step=0.5, iterations=15):
    n = x0.size
    simplex = np.vstack([x0, x0 + step * np.eye(n)])
    values = np.array([_rosenbrock(p) for p in simplex])
    for _ in range(iterations):
        order = np.argsort(values)
        simplex, values = simplex[order], values[order]
        centroid = simplex[:-1].mean(axis=0)
        reflected = 2 * centroid - simplex[-1]
        fr = _rosenbrock(reflected)
        if values[0] <= fr < values[-2]:
            simplex[-1], values[-1] = reflected, fr
        elif fr < values[0]:
            expanded = centroid + 2 * (reflected - centroid)
            fe = _rosenbrock(expanded)
            simplex[-1], values[-1] = (expanded, fe) if fe < fr else (reflected, fr)
        else:
            simplex[1:] = simplex[0] + 0.5 * (simplex[1:] - simplex[0])
            values[1:] = [_rosenbrock(p) for p in simplex[1:]]
    best = values.argmin()
    return simplex[best], values[best]


def leapfrog_nbody(pos, vel, mass, dt, steps, softening=0.1):
    def acceleration(pos):
        d = pos[np.newaxis, :, :] - pos[:, np.newaxis, :]
        inv_r3 = ((d**2).sum(-1) + softening**2) ** -1.5
        np.fill_diagonal(inv_r3, 0)
        return np.einsum("ijk,ij,j->ik", d, inv_r3, mass)

    acc = acceleration(pos)
    for _ in range(steps):
        vel += acc * dt / 2
        pos += vel * dt
        acc = acceleration(pos)
        vel += acc * dt / 2
    return 0.5 * np.sum(mass[:, None] * vel**2)


def romberg(a, b, levels):
    f = lambda x: np.sin(x) / (1 + x**2)  # noqa: E731
    R = np.zeros((levels, levels))
    h = b - a
    R[0, 0] = 0.5 * h * (f(a) + f(b))
    for i in range(1, levels):
        h /= 2
        R[i, 0] = 0.5 * R[i - 1, 0] + h * sum(f(a + k * h) for k in range(1, 2**i, 2))
        for j in range(1, i + 1):
            R[i, j] = R[i, j - 1] + (R[i, j - 1] - R[i - 1, j - 1]) / (4**j - 1)
    return R[-1, -1]


def _spd(rng, n):
    a = rng.random((n, n))
    return a @ a.T + 3 * n * np.eye(n)


PROGRAMS = [
    (conjugate_gradient, "f64[:, :], f64[:]", lambda r: (_spd(r, 5), r.random(5))),
    (lorenz_trajectory, "f64[:], float, int", lambda r: (r.random(3), 0.1, 6)),
    (kepler_bisection, "float, float", lambda r: (1.3, 0.4)),
    (newton_system, "f64[:]", lambda r: (np.array([1.0, -1.5]),)),
    (gauss_seidel, "f64[:, :], f64[:], float", lambda r: (_spd(r, 5), r.random(5), 1.1)),
    (adaptive_simpson, "float, float", lambda r: (0.0, 2.0)),
    (nelder_mead, "f64[:]", lambda r: (r.random(3),)),
    (
        leapfrog_nbody,
        "f64[:, :], f64[:, :], f64[:], float, int",
        lambda r: (r.random((5, 3)), r.random((5, 3)), r.random(5), 0.01, 3),
    ),
    (romberg, "float, float, int", lambda r: (0.0, 2.0, 5)),
]
