"""kernels.py as an expert would rewrite it for Numba, on the terms of workloads/expert_numba.py."""

import math

import numpy as np
from numba import get_num_threads, prange
from numba_tools import f32, inlined, one_blas_thread, serial, threaded

i16, u16 = np.int16, np.uint16


@threaded
def _edges(image, threshold, out):
    for y in prange(len(out)):
        a, b, c, o = image[y], image[y + 1], image[y + 2], out[y]
        for x in range(len(o)):
            rising, falling = i16(i16(a[x + 2]) - i16(c[x])), i16(i16(c[x + 2]) - i16(a[x]))
            gx = i16(rising + falling + 2 * (i16(b[x + 2]) - i16(b[x])))
            gy = i16(falling - rising + 2 * (i16(c[x + 1]) - i16(a[x + 1])))
            strength = i16(i16(abs(gx)) + i16(abs(gy)))
            o[x] = min(strength, i16(255)) if strength > threshold else i16(0)


def edges(image, threshold):
    out = np.empty((image.shape[0] - 2, image.shape[1] - 2), np.uint8)
    _edges(image, i16(threshold), out)
    return out


@threaded
def _luma(rows, out):
    for y in prange(len(out)):
        row, o = rows[y], out[y]
        for x in range(len(o)):
            o[x] = u16(77 * u16(row[3 * x]) + 150 * u16(row[3 * x + 1]) + 29 * u16(row[3 * x + 2]) + 128) >> 8


def luma(rgb):
    out = np.empty(rgb.shape[:2], np.uint8)
    _luma(rgb.reshape(len(rgb), -1), out)
    return out


@threaded
def _haversine(lat, lon, lat0, lon0, out):
    phi0 = math.radians(lat0)
    cos0 = math.cos(phi0)
    for i in prange(len(lat)):
        phi = math.radians(lat[i])
        north, east = math.sin((phi - phi0) / 2), math.sin(math.radians(lon[i] - lon0) / 2)
        out[i] = 2 * 6371.0 * math.asin(math.sqrt(north * north + math.cos(phi) * cos0 * east * east))


def haversine(lat, lon, lat0, lon0):
    out = np.empty_like(lat)
    _haversine(lat, lon, lat0, lon0, out)
    return out


@threaded
def _logistic(features, labels, weights, parts):
    n, d = features.shape
    losses, gradients = np.zeros(parts), np.zeros((parts, d))
    for part in prange(parts):
        loss, gradient = 0.0, np.zeros(d)
        for i in range(n * part // parts, n * (part + 1) // parts):
            row, margin = features[i], 0.0
            for j in range(d):
                margin += row[j] * weights[j]
            e = math.exp(-labels[i] * margin)
            loss += math.log1p(e)
            scale = labels[i] * e / (1 + e)
            for j in range(d):
                gradient[j] -= scale * row[j]
        losses[part], gradients[part] = loss, gradient
    return losses, gradients


def logistic(features, labels, weights):
    losses, gradients = _logistic(features, labels, weights, get_num_threads())
    return losses.sum() / len(labels), gradients.sum(axis=0) / len(labels)


@threaded
def periodogram(times, values, frequencies):
    power = np.empty(len(frequencies))
    for k in prange(len(frequencies)):
        omega, real, imaginary = -2 * math.pi * frequencies[k], 0.0, 0.0
        for i in range(len(times)):
            real += values[i] * math.cos(omega * times[i])
            imaginary += values[i] * math.sin(omega * times[i])
        power[k] = real * real + imaginary * imaginary
    return power


@threaded
def _coherence(a, b, sums):
    parts = len(sums)
    for part in prange(parts):
        real, imaginary, power_a, power_b = sums[part, 0], sums[part, 1], sums[part, 2], sums[part, 3]
        for i in range(len(a) * part // parts, len(a) * (part + 1) // parts):
            p, q = a[i], b[i]
            for j in range(len(real)):
                pr, pi, qr, qi = p[2 * j], p[2 * j + 1], q[2 * j], q[2 * j + 1]
                real[j] += pr * qr + pi * qi
                imaginary[j] += pi * qr - pr * qi
                power_a[j] += pr * pr + pi * pi
                power_b[j] += qr * qr + qi * qi


def coherence(a, b):
    sums = np.zeros((get_num_threads(), 4, a.shape[1]), f32)
    _coherence(a.view(f32), b.view(f32), sums)
    real, imaginary, power_a, power_b = sums.sum(axis=0)
    return (real**2 + imaginary**2) / (power_a * power_b)


@threaded
def _squares(x, centre, squared, parts):
    sums = np.empty((parts, x.shape[1]))
    for part in prange(parts):
        own = np.zeros(x.shape[1])
        for i in range(len(x) * part // parts, len(x) * (part + 1) // parts):
            row = x[i]
            for j in range(len(row)):
                own[j] += (row[j] - centre[j]) * (row[j] - centre[j]) if squared else row[j]
        sums[part] = own
    return sums


@threaded
def _rescale(x, mean, scale, out):
    for i in prange(len(x)):
        row, o = x[i], out[i]
        for j in range(len(row)):
            o[j] = (row[j] - mean[j]) * scale[j]


def standardise(x):
    out, parts = np.empty_like(x), get_num_threads()
    mean = _squares(x, x[0], False, parts).sum(axis=0) / len(x)
    _rescale(x, mean, np.sqrt(len(x) / _squares(x, mean, True, parts).sum(axis=0)), out)
    return out


@inlined
def _exponentials(row, scale, bits):
    """exp(scale * (row - max(row))), in place, by a polynomial that vectorises."""
    top = row[0]
    for j in range(len(row)):
        top = row[j] if row[j] > top else top
    for j in range(len(row)):
        t = max((row[j] - top) * scale * f32(1.4426950409), f32(-126))
        n = np.floor(t + f32(0.5))
        r = (t - n) * f32(0.6931471806)
        tail = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
        row[j] = f32(1) + r * (f32(1) + r * (f32(0.5) + r * tail))
        bits[j] = (np.int32(n) + np.int32(127)) << np.int32(23)


@serial
def _softmax_rows(scores, scale):
    bits = np.empty(scores.shape[1], np.int32)
    powers = bits.view(f32)
    for row in scores:
        _exponentials(row, scale, bits)
        total = f32(0)
        for j in range(len(row)):
            row[j] *= powers[j]
            total += row[j]
        for j in range(len(row)):
            row[j] /= total


@threaded
def _attention(q, k, v, out):
    for head in prange(len(q)):
        scores = q[head] @ k[head].T
        _softmax_rows(scores, f32(1 / math.sqrt(q.shape[2])))
        np.dot(scores, v[head], out[head])


def attention(q, k, v):
    out = np.empty_like(v)
    with one_blas_thread():
        _attention(q, k, v, out)
    return out


@threaded
def _nearest_centre(points, columns, out):
    for chunk in prange((len(points) + 255) // 256):
        distances = np.empty(columns.shape[1])
        for i in range(chunk * 256, min(chunk * 256 + 256, len(points))):
            distances[:] = 0.0
            for d in range(len(columns)):
                value, column = points[i, d], columns[d]
                for j in range(len(distances)):
                    distances[j] += (value - column[j]) * (value - column[j])
            best, least = 0, distances[0]
            for j in range(len(distances)):
                if distances[j] < least:
                    best, least = j, distances[j]
            out[i] = best


def nearest_centre(points, centres):
    out = np.empty(len(points), np.int64)
    _nearest_centre(points, np.ascontiguousarray(centres.T), out)
    return out


@threaded
def _deposit(x, y, charge, cells, grids):
    parts = len(grids)
    for part in prange(parts):
        grid = grids[part]
        for p in range(len(x) * part // parts, len(x) * (part + 1) // parts):
            i, j = np.uint32(x[p] * cells), np.uint32(y[p] * cells)
            dx, dy = x[p] * cells - i, y[p] * cells - j
            near, far = charge[p] * (1 - dx), charge[p] * dx
            grid[i, j] += near * (1 - dy)
            grid[i, j + 1] += near * dy
            grid[i + 1, j] += far * (1 - dy)
            grid[i + 1, j + 1] += far * dy


def deposit(x, y, charge, cells):
    grids = np.zeros((get_num_threads(), cells + 1, cells + 1))
    _deposit(x, y, charge, cells, grids)
    return grids.sum(axis=0)


@threaded
def _tridiagonal(lower, diagonal, upper, right, x):
    n, m = x.shape
    for strip in prange((m + 255) // 256):
        start, stop = strip * 256, min(strip * 256 + 256, m)
        c = np.empty((n, stop - start))
        for j in range(stop - start):
            c[0, j] = upper[0, start + j] / diagonal[0, start + j]
            x[0, start + j] = right[0, start + j] / diagonal[0, start + j]
        for i in range(1, n):
            a, b, u, r = lower[i, start:stop], diagonal[i, start:stop], upper[i, start:stop], right[i, start:stop]
            old_c, new_c, old_x, new_x = c[i - 1], c[i], x[i - 1, start:stop], x[i, start:stop]
            for j in range(stop - start):
                inverse = 1 / (b[j] - a[j] * old_c[j])
                new_c[j] = u[j] * inverse
                new_x[j] = (r[j] - a[j] * old_x[j]) * inverse
        for i in range(n - 2, -1, -1):
            own, below, factor = x[i, start:stop], x[i + 1, start:stop], c[i]
            for j in range(stop - start):
                own[j] -= factor[j] * below[j]


def tridiagonal(lower, diagonal, upper, right):
    x = np.empty_like(right)
    _tridiagonal(lower, diagonal, upper, right, x)
    return x


@threaded
def _fir(signals, taps, out):
    for row in prange(len(out)):
        for start in range(0, out.shape[1], 2048):
            o = out[row, start : start + 2048]
            o[:] = 0
            for k in range(0, len(taps) - 3, 4):
                s, a, b, c, d = signals[row, start + k :], taps[k], taps[k + 1], taps[k + 2], taps[k + 3]
                for j in range(len(o)):
                    o[j] += a * s[j] + b * s[j + 1] + c * s[j + 2] + d * s[j + 3]
            for k in range(len(taps) // 4 * 4, len(taps)):
                s, a = signals[row, start + k :], taps[k]
                for j in range(len(o)):
                    o[j] += a * s[j]


def fir(signals, taps):
    out = np.empty((len(signals), signals.shape[1] - len(taps) + 1), signals.dtype)
    _fir(signals, taps, out)
    return out
