"""Inputs for kernels.py. `CASES[name](large)` gives fresh arguments: small to check, large to time."""

from itertools import permutations

import numpy as np
from inputs import integers, normal, picture, uniform

f32 = np.float32


def shock_tube(large):
    """Shu and Osher's shock, which runs into a ripple of density."""
    cells, steps = (40_000, 150) if large else (67, 9)
    x = np.linspace(-5, 5, cells)
    density = np.where(x < -4, 3.857, 1 + 0.2 * np.sin(5 * x))
    velocity, pressure = np.where(x < -4, 2.629, 0.0), np.where(x < -4, 10.333, 1.0)
    return np.stack((density, density * velocity, pressure / 0.4 + 0.5 * density * velocity**2)), 1.4, 0.8, steps


def rgb_to_hsv(large):
    shape = (1080, 1920) if large else (19, 27)
    rgb = np.stack([picture(*shape, f32, seed) for seed in range(3)], axis=-1)
    return (np.round(255 * rgb) / 255,)


def conv_pool(large):
    batch, side, inputs, outputs = (32, 34, 32, 64) if large else (2, 8, 3, 5)
    filters = normal(3, 3, inputs, outputs, scale=0.08, dtype=f32, seed=1)
    return normal(batch, side, side, inputs, dtype=f32), filters, normal(outputs, scale=0.1, dtype=f32, seed=2)


def quantile_norm(large):
    genes, samples = (20_000, 24) if large else (53, 5)
    return (np.exp(normal(genes, 1, scale=2) + normal(genes, samples, scale=0.5, seed=1)),)


def kernel_density(large):
    n, points = (10_000, 512) if large else (101, 23)
    samples = normal(n) + 4 * (uniform(n, seed=1) < 0.3)
    return samples, uniform(n, low=0.2, seed=2), np.linspace(-3, 7, points)


def tetrahedra(large):
    """A distorted grid of cubes, each cut into six."""
    side = 33 if large else 4
    nodes = np.indices((side, side, side)).reshape(3, -1).T + uniform(side**3, 3, high=0.25)
    origins = np.arange(side**3).reshape(side, side, side)[:-1, :-1, :-1].ravel()
    paths = np.array([np.cumsum((0, *steps)) for steps in permutations((1, side, side * side))])
    elements = (origins[:, None, None] + paths).reshape(-1, 4).astype(np.int32)
    return np.ascontiguousarray(nodes), elements, uniform(len(elements), low=1, high=5, seed=1)


def greenest(large):
    dates, *shape = (12, 900, 1000) if large else (4, 11, 19)
    red = 300 + integers(dates, *shape, high=1500, dtype=np.uint16)
    infrared = 1000 + integers(dates, *shape, high=4000, dtype=np.uint16, seed=1)
    sky = np.stack([picture(*shape, f32, seed) for seed in range(dates)])
    red[::3, :, : shape[1] // 10] = 0
    return red, infrared, (64 + 8 * (sky > 0.6) + 16 * (sky < 0.25)).astype(np.uint8)


def sinkhorn(large):
    n, m, iterations = (800, 1000, 50) if large else (19, 27, 5)
    cost = ((uniform(n, 1, 2) - uniform(m, 2, seed=1)) ** 2).sum(axis=2)
    supply, demand = uniform(n, low=0.5, seed=2), uniform(m, low=0.5, seed=3)
    return supply / supply.sum(), demand / demand.sum(), cost, 0.02, iterations


def reflectivity(large):
    points, pairs = (4000, 25) if large else (37, 2)
    density = 1e-6 * np.array([0, *(9.4 - 0.02j, -1.9 - 0.01j) * pairs, 2.07 - 0.001j])
    thickness = uniform(len(density), low=40, high=70)
    return np.linspace(0.005, 0.3, points), density, thickness, uniform(len(density) - 1, low=2, high=6, seed=1)


def bond_risk(large):
    n = 50_000 if large else 23
    tenors = np.array([0.08, 0.25, 0.5, 1, 2, 3, 5, 7, 10, 15, 20, 30])
    return uniform(n, low=0.2, high=30), uniform(n, high=0.08, seed=1), tenors, 0.045 - 0.02 * np.exp(-tenors / 4), 2


def clustering(large):
    """A small world: most links are short, and a tenth go anywhere."""
    nodes, edges, reach = (12_000, 120_000, 40) if large else (41, 150, 6)
    a = integers(edges, high=nodes)
    hop = np.where(
        uniform(edges, seed=1) < 0.9, integers(edges, high=reach, seed=2), integers(edges, high=nodes - 1, seed=3)
    )
    b = (a + 1 + hop) % nodes
    tails, heads = np.divmod(np.unique(np.r_[a * nodes + b, b * nodes + a]), nodes)
    return np.searchsorted(tails, np.arange(nodes + 1)).astype(np.int32), heads.astype(np.int32)


def sph_density(large):
    n, h = (40_000, 0.035) if large else (101, 0.12)
    return uniform(n, 3), uniform(n, low=0.8, high=1.2, seed=1) / n, h, 1.0


def echo_cancel(large):
    n, taps = (160_000, 256) if large else (203, 11)
    far, room = normal(n), normal(taps, seed=1) * np.exp(-5 * np.arange(taps) / taps)
    return far, np.convolve(far, room)[:n] + normal(n, scale=0.05, seed=2), taps, 0.5


def disparity(large):
    (height, width), radius, levels = ((288, 384), 2, 32) if large else ((11, 23), 1, 5)
    left = (200 * picture(height, width) + uniform(height, width, high=50, seed=1)).astype(np.uint8)
    shift = ((levels - 1) * picture(height, width, seed=2)).astype(np.int64)
    right = np.take_along_axis(left, np.minimum(np.arange(width) + shift, width - 1), axis=1)
    return left, right, radius, levels


def flow_accumulation(large):
    rows, columns = (900, 1100) if large else (19, 27)
    return ((40 * picture(rows, columns) + 1.5 * np.arange(rows)[:, None]).astype(f32),)


def knapsack(large):
    items, capacity, heaviest = (400, 40_000, 500) if large else (13, 101, 30)
    weights = 1 + integers(items, high=heaviest)
    return weights + integers(items, high=heaviest // 3, seed=1), weights, capacity


def boris(large):
    n, steps = (4000, 1000) if large else (11, 25)
    angle, radius = uniform(n, high=2 * np.pi), uniform(n, low=3, high=5, seed=1)
    position = np.column_stack((radius * np.cos(angle), radius * np.sin(angle), normal(n, scale=0.2, seed=2)))
    return position, normal(n, 3, scale=0.05, seed=3), 500.0, 0.01, steps


def isotonic(large):
    n = 1_000_000 if large else 203
    return np.log1p(np.linspace(0, 50, n)) + normal(n, scale=0.3), uniform(n, low=0.5, high=2, seed=1)


def coulomb_matrix(large):
    atoms = 16 if large else 2
    centres = np.repeat(uniform(atoms, 3, high=7), 3, axis=0)
    orbitals = normal(3 * atoms, atoms // 2, scale=0.2, seed=1)
    return centres, np.tile([3.425, 0.624, 0.169], atoms), 2 * orbitals @ orbitals.T


def ray_cast(large):
    """Rays from above a patch of terrain."""
    rays, side = (5000, 33) if large else (37, 5)
    y, x = np.indices((side, side)) / (side - 1)
    vertices = np.column_stack((x.ravel(), y.ravel(), 0.3 * picture(side, side).ravel()))
    corners = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1, 1)
    faces = (corners + np.array([[0, 1, side], [1, side + 1, side]])).reshape(-1, 3).astype(np.int32)
    directions = normal(rays, 3, scale=0.2, seed=2) - np.array([0, 0, 1])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return uniform(rays, 3, seed=1) + np.array([0, 0, 0.5]), directions, vertices, faces


_ARRAYS = (
    *(shock_tube, rgb_to_hsv, conv_pool, quantile_norm, kernel_density),
    *(tetrahedra, greenest, sinkhorn, reflectivity, bond_risk),
)
_LOOPS = (
    *(clustering, sph_density, echo_cancel, disparity, flow_accumulation),
    *(knapsack, boris, isotonic, coulomb_matrix, ray_cast),
)
CASES = {case.__name__: case for case in (*_ARRAYS, *_LOOPS)}
LOOPS = tuple(case.__name__ for case in _LOOPS)
