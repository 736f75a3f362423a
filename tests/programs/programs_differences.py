"""Finite differences and lattices."""

import numpy as np
from numpy import pi, roll, zeros

VELOCITIES = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1], [1, 1], [-1, 1], [-1, -1], [1, -1]])
WEIGHTS = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)
GAMMA = 1.4


def heat_adi_explicit(u0, alpha, dt, dx, nt, boundary="dirichlet"):
    r = alpha * dt / dx**2
    if r > 0.25:
        raise ValueError(f"unstable: r = {r:.3f} exceeds 0.25")
    u = u0.copy()
    un = np.empty_like(u)
    for _ in range(nt):
        un[1:-1, 1:-1] = u[1:-1, 1:-1] + r * (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )
        if boundary == "dirichlet":
            un[0, :] = un[-1, :] = un[:, 0] = un[:, -1] = 0
        elif boundary == "neumann":
            un[[0, -1], 1:-1] = un[[1, -2], 1:-1]
            un[:, [0, -1]] = un[:, [1, -2]]
        else:
            raise ValueError("unknown boundary: " + boundary)
        u, un = un, u
    return u


def wave_1d(nx, nt, c=1.0, length=1.0):
    x, dx = np.linspace(0, length, nx, retstep=True)
    dt = 0.9 * dx / c
    C2 = (c * dt / dx) ** 2
    u_prev = np.sin(pi * x / length) * np.exp(-x)
    u = u_prev.copy()
    u_next = zeros(nx)
    snapshots = []
    for n in range(nt):
        u_next[1:-1] = 2 * u[1:-1] - u_prev[1:-1] + C2 * np.diff(u, 2)
        u_next[0] = u_next[-1] = 0
        u_prev, u, u_next = u, u_next, u_prev
        if n % 2 == 0:
            snapshots.append(u.copy())
    return np.stack(snapshots)


def _laplacian(Z):
    return sum(roll(Z, shift, axis) for shift in (-1, 1) for axis in (0, 1)) - 4 * Z


def gray_scott(U, V, steps, Du=0.16, Dv=0.08, F=0.035, k=0.065):
    n, m = U.shape
    centre = (slice(n // 2 - 1, n // 2 + 1), slice(m // 2 - 1, m // 2 + 1))
    U[centre] = 0.5
    V[centre] = 0.25
    for _ in range(steps):
        uvv = U * V * V
        U += Du * _laplacian(U) - uvv + F * (1 - U)
        V += Dv * _laplacian(V) + uvv - (F + k) * V
    return U, V


def lattice_boltzmann(f, obstacle, tau, steps):
    opposite = [0, 3, 4, 1, 2, 7, 8, 5, 6]
    for _ in range(steps):
        for i, (cx, cy) in enumerate(VELOCITIES):
            f[:, :, i] = np.roll(np.roll(f[:, :, i], cx, axis=1), cy, axis=0)
        bounced = f[obstacle, :][:, opposite]
        rho = np.sum(f, 2)
        ux = np.sum(f * VELOCITIES[:, 0], 2) / rho
        uy = np.sum(f * VELOCITIES[:, 1], 2) / rho
        feq = np.zeros(f.shape)
        for i, w in enumerate(WEIGHTS):
            cu = VELOCITIES[i, 0] * ux + VELOCITIES[i, 1] * uy
            feq[:, :, i] = rho * w * (1 + 3 * cu + 9 * cu**2 / 2 - 3 * (ux**2 + uy**2) / 2)
        f += -(1.0 / tau) * (f - feq)
        f[obstacle, :] = bounced
    return rho


def _euler_flux(q):
    rho, mom, E = q
    u = mom / rho
    p = (GAMMA - 1) * (E - 0.5 * rho * u**2)
    return np.array([mom, mom * u + p, u * (E + p)]), np.abs(u) + np.sqrt(GAMMA * p / rho)


def sod_shock_tube(n, t_end, cfl=0.5):
    dx = 1.0 / n
    x = (np.arange(n) + 0.5) * dx
    q = np.zeros((3, n))
    q[0] = np.where(x < 0.5, 1.0, 0.125)
    q[2] = np.where(x < 0.5, 1.0, 0.1) / (GAMMA - 1)
    t = 0
    while t < t_end:
        padded = np.pad(q, ((0, 0), (1, 1)), mode="edge")
        F, speed = _euler_flux(padded)
        dt = min(cfl * dx / speed.max(), t_end - t)
        a = np.maximum(speed[:-1], speed[1:])
        flux = 0.5 * (F[:, :-1] + F[:, 1:]) - 0.5 * a * np.diff(padded, axis=1)
        q = q - dt / dx * (flux[:, 1:] - flux[:, :-1])
        t += dt
    return q


def red_black_poisson(p, rhs, h, tol=1e-3, max_sweeps=8):
    ny, nx = p.shape
    error = float("inf")
    sweeps = 0
    while error > tol and sweeps < max_sweeps:
        error = 0
        for colour in (0, 1):
            for j in range(1, ny - 1):
                for i in range(1 + (j + colour) % 2, nx - 1, 2):
                    new = 0.25 * (p[j][i + 1] + p[j][i - 1] + p[j + 1][i] + p[j - 1][i] - h * h * rhs[j][i])
                    error = max(error, abs(new - p[j, i]))
                    p[j, i] = new
        sweeps += 1
    return sweeps, error


def _smooth(u, f, h):
    for _ in range(3):
        u[1:-1] += 2 / 3 * (0.5 * (u[:-2] + u[2:] + h * h * f[1:-1]) - u[1:-1])
    return u


def _v_cycle(u, f, h):
    if len(u) <= 3:
        u[1] = 0.5 * h * h * f[1]
        return u
    u = _smooth(u, f, h)
    r = np.zeros_like(u)
    r[1:-1] = f[1:-1] + (u[:-2] - 2 * u[1:-1] + u[2:]) / h**2
    coarse = _v_cycle(np.zeros(len(u) // 2 + 1), r[::2].copy(), 2 * h)
    u[::2] += coarse
    u[1::2] += 0.5 * (coarse[:-1] + coarse[1:])
    return _smooth(u, f, h)


def multigrid(f, cycles):
    u = np.zeros_like(f)
    for _ in range(cycles):
        u = _v_cycle(u, f, 1 / (f.size - 1))
    return u


def split_schroedinger(n, steps, dt):
    x = np.linspace(-5, 5, n, endpoint=False)
    dx = x[1] - x[0]
    psi = np.exp(-(x**2) / 2 + 2j * x)
    psi /= np.sqrt(np.sum(np.abs(psi) ** 2) * dx)
    V = 0.5 * x**2
    for _ in range(steps):
        psi *= np.exp(-1j * V * dt)
        lap = (np.roll(psi, 1) + np.roll(psi, -1) - 2 * psi) / dx**2
        psi = psi + 0.5j * dt * lap
    density = (psi.conj() * psi).real
    return psi, np.trapezoid(density * x**2, x)


def vorticity(u, v, dx, dy):
    if u.shape != v.shape:
        raise ValueError(f"shapes differ: {u.shape} and {v.shape}")
    dudy, dudx = np.gradient(u, dy, dx)
    dvdy, dvdx = np.gradient(v, dy, dx)
    omega = dvdx - dudy
    divergence = dudx + dvdy
    j, i = np.unravel_index(np.argmax(np.abs(omega)), omega.shape)
    enstrophy = 0.5 * (omega**2).mean()
    return {"vorticity": omega, "divergence": divergence, "enstrophy": enstrophy, "peak": (j, i)}


PROGRAMS = [
    (
        heat_adi_explicit,
        "f64[:, :], float, float, float, int, str",
        lambda r: (r.random((6, 7)), 1.0, 0.1, 1.0, 3, "neumann"),
    ),
    (wave_1d, "int, int", lambda r: (11, 6)),
    (gray_scott, "f64[:, :], f64[:, :], int", lambda r: (r.random((6, 7)), r.random((6, 7)), 2)),
    (
        lattice_boltzmann,
        "f64[:, :, :], bool[:, :], float, int",
        lambda r: (1 + 0.1 * r.random((4, 5, 9)), r.random((4, 5)) < 0.2, 0.6, 2),
    ),
    (sod_shock_tube, "int, float", lambda r: (12, 0.1)),
    (red_black_poisson, "f64[:, :], f64[:, :], float", lambda r: (r.random((6, 7)), r.random((6, 7)), 0.1)),
    (multigrid, "f64[:], int", lambda r: (r.random(17), 2)),
    (split_schroedinger, "int, int, float", lambda r: (16, 3, 0.01)),
    (vorticity, "f64[:, :], f64[:, :], float, float", lambda r: (r.random((5, 6)), r.random((5, 6)), 0.1, 0.2)),
]
