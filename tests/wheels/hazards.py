"""Small kernels for the tests of what a built module meets at run time."""

import numpy as np


def double(x):
    return x * 2


def halve(x):
    for i in range(len(x)):
        if x[i] < 0:
            raise ValueError(f"{x[i]} is negative")
        x[i] /= 2


def mark(x, at):
    x[at] = 7
    total = 0
    for i in range(len(x)):
        if x[i]:
            total = i
    return total


def spin(x):
    while x != 2.0:
        x = 3.9 * x * (1 - x)
    return x


def count(x, steps):
    for _ in range(steps):
        x = 3.9 * x * (1 - x)
    return x


def orbits(x, steps):
    out = np.empty(len(x))
    for i in range(len(x)):
        y, left = x[i], steps * (i == len(x) - 1)
        while left > 0:
            y, left = 3.9 * y * (1 - y), left - 1
        out[i] = y
    return out


def relax(x, steps):
    for _ in range(steps):
        x = x[::-1] * 0.5 + 1
    return x


def fibonacci(n):
    return 1.0 if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def descend(n, a, b, c, d, e, f, g, h, i, j, k, m):
    """Each call keeps all its arguments on the stack."""
    below = descend(n - 1, b, c, d, e, f, g, h, i, j, k, m, a) if n else 0.0
    return max(below, a, b, c, d, e, f, g, h, i, j, k, m)


def depths(counts):
    out = np.empty(len(counts))
    for i in range(len(counts)):
        out[i] = descend(int(counts[i]), *[float(k) for k in range(12)])
    return out


def forced(forcing, steps, dt):
    total = 0.0
    for t in range(steps):
        total = total * 0.5 + forcing[int(t * dt)]
    return total


def decay(x, floor):
    out = np.empty_like(x)
    for r in range(len(x)):
        value = x[r]
        while value > floor:
            value *= 0.5
        out[r] = value
    return out


def swirl(x, steps):
    """Its loop keeps whole vectors in registers."""
    out = np.empty(len(x))
    for i in range(len(x)):
        a, b = x[i], 0.5
        for _ in range(steps):
            a, b = 3.9 * a * (1 - a), 0.5 * b + a
        out[i] = a + b
    return out


def damp(x):
    return x * 1e-10
