"""Twelve more workloads, written after the optimiser was tuned on the first sixteen, and unlike them."""

import numpy as np


def edges(image, threshold):
    p = image.astype(np.int16)
    gx = p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:] - p[:-2, :-2] - 2 * p[1:-1, :-2] - p[2:, :-2]
    gy = p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:] - p[:-2, :-2] - 2 * p[:-2, 1:-1] - p[:-2, 2:]
    strength = np.abs(gx) + np.abs(gy)
    return np.where(strength > threshold, np.minimum(strength, 255), 0).astype(np.uint8)


def luma(rgb):
    wide = rgb.astype(np.uint16)
    return ((77 * wide[:, :, 0] + 150 * wide[:, :, 1] + 29 * wide[:, :, 2] + 128) >> 8).astype(np.uint8)


def haversine(lat, lon, lat0, lon0):
    phi, phi0 = np.radians(lat), np.radians(lat0)
    h = np.sin((phi - phi0) / 2) ** 2 + np.cos(phi) * np.cos(phi0) * np.sin(np.radians(lon - lon0) / 2) ** 2
    return 2 * 6371.0 * np.arcsin(np.sqrt(h))


def logistic(features, labels, weights):
    margin = labels * (features @ weights)
    loss = np.log1p(np.exp(-margin)).mean()
    gradient = -(labels / (1 + np.exp(margin))) @ features / len(labels)
    return loss, gradient


def periodogram(times, values, frequencies):
    power = np.empty(len(frequencies))
    for k, frequency in enumerate(frequencies):
        power[k] = np.abs(np.sum(values * np.exp(-2j * np.pi * frequency * times))) ** 2
    return power


def coherence(a, b):
    cross = (a * np.conj(b)).sum(axis=0)
    power_a = (a.real**2 + a.imag**2).sum(axis=0)
    power_b = (b.real**2 + b.imag**2).sum(axis=0)
    return (cross.real**2 + cross.imag**2) / (power_a * power_b)


def standardise(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def attention(q, k, v):
    scores = q @ k.transpose(0, 2, 1) / np.float32(np.sqrt(q.shape[-1]))
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True) @ v


def nearest_centre(points, centres):
    return ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2).argmin(axis=1)


def deposit(x, y, charge, cells):
    grid = np.zeros((cells + 1, cells + 1))
    for p in range(len(x)):
        i, j = int(x[p] * cells), int(y[p] * cells)
        dx, dy = x[p] * cells - i, y[p] * cells - j
        grid[i, j] += charge[p] * (1 - dx) * (1 - dy)
        grid[i, j + 1] += charge[p] * (1 - dx) * dy
        grid[i + 1, j] += charge[p] * dx * (1 - dy)
        grid[i + 1, j + 1] += charge[p] * dx * dy
    return grid


def tridiagonal(lower, diagonal, upper, right):
    n = len(diagonal)
    c, x = np.empty_like(diagonal), np.empty_like(right)
    c[0], x[0] = upper[0] / diagonal[0], right[0] / diagonal[0]
    for i in range(1, n):
        pivot = diagonal[i] - lower[i] * c[i - 1]
        c[i] = upper[i] / pivot
        x[i] = (right[i] - lower[i] * x[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        x[i] -= c[i] * x[i + 1]
    return x


def fir(signals, taps):
    length = signals.shape[1] - len(taps) + 1
    out = np.zeros((len(signals), length), signals.dtype)
    for k in range(len(taps)):
        out += taps[k] * signals[:, k : k + length]
    return out
