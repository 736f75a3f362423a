"""Whole programs, as their authors would write them."""

import math

import numpy as np
import pytest

RANDOM = np.random.default_rng(0)
M, V = RANDOM.normal(size=(5, 5)), RANDOM.normal(size=5)
SPD = M @ M.T + 5 * np.eye(5)
IMAGE = RANDOM.integers(0, 256, (6, 7), dtype=np.uint8)
NEIGHBOURS = [(-1, 0), (1, 0), (0, -1), (0, 1)]
SOBEL = np.array([[1, 0, -1], [2, 0, -2], [1, 0, -1]])


def conjugate_gradient(a, b, x0=None, tol=1e-10):
    x = np.zeros_like(b) if x0 is None else x0.copy()
    r = b - a @ x
    p, old = r.copy(), r @ r
    for iteration in range(len(b)):  # noqa: B007
        ap = a.dot(p)
        alpha = old / np.dot(p, ap)
        x += alpha * p
        r = r - alpha * ap
        new = r @ r
        if math.sqrt(new) < tol:
            break
        p, old = r + new / old * p, new
    return x, iteration


def lu(a):
    a = np.array(a, dtype=float)
    n = a.shape[0]
    order = np.arange(n)
    for k in range(n - 1):
        pivot = k + np.argmax(np.abs(a[k:, k]))
        if pivot != k:
            a[[k, pivot]] = a[[pivot, k]]
            order[k], order[pivot] = order[pivot], order[k]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= a[k + 1 :, k, np.newaxis] * a[k, k + 1 :]
    return a, order


def runge_kutta(y, steps):
    def slope(t, state):
        x, v = state
        return np.array([v, -x + 0.1 * math.cos(t)])

    t, h, history = 0, 0.1, [y]
    for _ in range(steps):
        k1 = slope(t, y)
        k2 = slope(t + h / 2, y + h / 2 * k1)
        y = y + h * k2
        t += h
        history.append(y)
    return np.array(history)


def fft(x):
    x, n = x.astype(complex), len(x)
    j = 0
    for i in range(1, n):
        bit = n >> 1
        while j & bit:
            j ^= bit
            bit >>= 1
        j |= bit
        if i < j:
            x[i], x[j] = x[j], x[i]
    size = 2
    while size <= n:
        twiddle = np.exp(-2j * np.pi * np.arange(size // 2) / size)
        for block in x.reshape(-1, size):
            low, high = block[: size // 2].copy(), block[size // 2 :] * twiddle
            block[: size // 2], block[size // 2 :] = low + high, low - high
        size *= 2
    return x


def label(image):
    labels, count = np.zeros(image.shape, np.int32), 0
    height, width = image.shape
    for start in np.ndindex(image.shape):
        if image[start] < 128 or labels[start]:
            continue
        count += 1
        todo = [start]
        while todo:
            y, x = todo.pop()
            labels[y, x] = count
            for dy, dx in NEIGHBOURS:
                v, u = y + dy, x + dx
                if not (0 <= v < height and 0 <= u < width):
                    continue
                if image[v, u] >= 128 and not labels[v, u]:
                    todo.append((v, u))
    return labels, count


def edges(image):
    out = np.zeros((image.shape[0] - 2, image.shape[1] - 2), np.uint8)
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            gx = gy = 0
            for u in range(3):
                for v in range(3):
                    gx += SOBEL[u, v] * image[i + u, j + v]
                    gy += SOBEL.T[u][v] * image[i + u, j + v]
            out[i, j] = min(255, int(math.hypot(gx, gy)))
    return out


def kmeans(points, k):
    centres, labels = points[:k].copy(), None
    while True:
        nearest = ((points[:, None] - centres) ** 2).sum(-1).argmin(axis=1)
        if labels is not None and (nearest == labels).all():
            return centres, labels
        labels = nearest
        for c in range(k):
            members = points[labels == c]
            if len(members):
                centres[c] = members.mean(axis=0)


def union_find(pairs, n):
    parent = list(range(n))

    def find(i):
        while parent[i] != i:
            parent[i] = parent[parent[i]]
            i = parent[i]
        return i

    for a, b in pairs:
        parent[find(a)] = find(b)
    return np.array([find(i) for i in range(n)])


def network(x, layers):
    for k, (weights, bias) in enumerate(layers):
        x = x @ weights + bias
        x = np.tanh(x) if k < len(layers) - 1 else 1 / (1 + np.exp(-x))
    return x


def simpson(a, b, tolerance):
    middle = (a + b) / 2
    coarse, fine = (b - a) * math.exp(middle), (b - a) * (math.exp(a) + 4 * math.exp(middle) + math.exp(b)) / 6
    if abs(coarse - fine) < tolerance:
        return fine
    return simpson(a, middle, tolerance / 2) + simpson(middle, b, tolerance / 2)


def edit_distance(a, b):
    previous = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        current = [i]
        for j, y in enumerate(b, 1):
            current.append(min(previous[j] + 1, current[-1] + 1, previous[j - 1] + (x != y)))
        previous = current
    return int(previous[-1])


def adjacency(pairs, n):
    neighbours = [[] for _ in range(n)]
    for a, b in pairs:
        neighbours[a].append(b)
    return sorted(((len(row), i) for i, row in enumerate(neighbours)), reverse=True), neighbours


def julia(c, limit):
    z, n = 0, 0
    while abs(z) < 2 and n < limit:
        z = z**2 + c
        n += 1
    return n, z


def differences(u):
    total = np.zeros_like(u)
    for axis in range(u.ndim):
        index = [slice(None)] * u.ndim
        index[axis] = slice(1, None)
        total[tuple(index)] += u[tuple(slice(None, -1) if k == axis else slice(None) for k in range(u.ndim))]
    return total


def overflows_on_one_path(n):
    big = 1 << 70 if n else 5
    return big if not n else 0


PAIRS = np.array([[0, 1], [3, 4], [1, 4], [0, 2]])
CALLS = {
    conjugate_gradient: (SPD, V),
    lu: (M,),
    runge_kutta: (V[:2], 4),
    fft: (RANDOM.normal(size=8),),
    label: (IMAGE,),
    edges: (IMAGE // 8,),
    kmeans: (RANDOM.normal(size=(12, 2)), 3),
    union_find: (PAIRS, 6),
    network: (V, ((M, V), (M[:, :2], V[:2]))),
    simpson: (0.0, 1.0, 1e-3),
    edit_distance: (IMAGE[0] % 3, IMAGE[1] % 3),
    adjacency: (PAIRS, 5),
    julia: (0.3 + 0.6j, 20),
    differences: (M,),
    overflows_on_one_path: (0,),
}


@pytest.mark.parametrize("function", CALLS)
def test_program(same, function):
    same(function, CALLS[function])
