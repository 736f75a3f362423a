"""kernels.py as an expert would rewrite it for Numba, on the terms of workloads/expert_numba.py."""

import math

import numpy as np
from numba import get_num_threads, prange
from numba_tools import exp32, f32, inlined, one_blas_thread, serial, threaded, threaded_with_nans

i32, u32, u64 = np.int32, np.uint32, np.uint64


@threaded
def radial_velocity(times, period, periastron, e, omega, amplitude):
    out = np.empty(len(times))
    stretch, offset = math.sqrt((1 + e) / (1 - e)), e * math.cos(omega)
    for i in prange(len(times)):
        turns = (times[i] - periastron) / period
        mean = 2 * math.pi * (turns - np.floor(turns))
        anomaly = mean + math.copysign(0.85 * e, math.pi - mean)
        for _ in range(30):
            step = (anomaly - e * math.sin(anomaly) - mean) / (1 - e * math.cos(anomaly))
            anomaly -= step
            if abs(step) < 1e-10:
                break
        out[i] = amplitude * (math.cos(2 * math.atan(stretch * math.tan(anomaly / 2)) + omega) + offset)
    return out


@threaded
def _responsibilities(x, offsets, means, precisions, out):
    likelihood = 0.0
    for i in prange(len(x)):
        top, total = -1e300, 0.0
        for k in range(len(means)):
            distance = 0.0
            for d in range(x.shape[1]):
                distance += (x[i, d] - means[k, d]) * (x[i, d] - means[k, d]) * precisions[k, d]
            out[i, k] = offsets[k] - 0.5 * distance
            top = max(top, out[i, k])
        for k in range(len(means)):
            out[i, k] = math.exp(out[i, k] - top)
            total += out[i, k]
        for k in range(len(means)):
            out[i, k] /= total
        likelihood += top + math.log(total)
    return likelihood / len(x)


def responsibilities(x, weights, means, variances):
    out = np.empty((len(x), len(means)))
    offsets = np.log(weights) - 0.5 * np.log(2 * np.pi * variances).sum(axis=1)
    return out, _responsibilities(x, offsets, means, 1 / variances, out)


@serial
def _roll_back(leaves, strike, up, rise, fall):
    values, scale = np.maximum(strike - leaves, 0.0), 1.0
    for nodes in range(len(leaves) - 1, 0, -1):
        scale *= up
        # Whole vectors: the nodes beyond the tree's edge are never read by those within.
        for j in range(min((nodes + 15) // 16 * 16, len(leaves) - 1)):
            held, exercised = rise * values[j + 1] + fall * values[j], strike - scale * leaves[j]
            values[j] = held if held > exercised else exercised
    return values[0]


@threaded
def american_puts(spot, strikes, rate, sigma, years, steps):
    dt = years / steps
    up = math.exp(sigma * math.sqrt(dt))
    p = (math.exp(rate * dt) - 1 / up) / (up - 1 / up)
    rise, fall = math.exp(-rate * dt) * p, math.exp(-rate * dt) * (1 - p)
    leaves, out = np.empty(steps + 1), np.empty(len(strikes))
    for j in range(steps + 1):
        leaves[j] = spot * up ** (2 * j - steps)
    for s in prange(len(strikes)):
        out[s] = _roll_back(leaves, strikes[s], up, rise, fall)
    return out


@inlined
def _magnetic_row(ez, hx, hy, i, courant):
    here, below, x, y = ez[i], ez[i + 1], hx[i], hy[i]
    for j in range(len(x)):
        x[j] -= courant * (here[j + 1] - here[j])
        y[j] += courant * (below[j] - here[j])


@inlined
def _electric_row(ez, hx, hy, i, gain):
    e, g, x, y, above = ez[i], gain[i], hx[i], hy[i], hy[i - 1]
    for j in range(len(e) - 2):
        e[j + 1] += g[j + 1] * (y[j + 1] - above[j + 1] - x[j + 1] + x[j])


@threaded
def _fdtd(ez, hx, hy, gain, pulse, courant, parts):
    """One sweep a step updates both fields. The first row of each thread's band waits for the band above."""
    nx, ny = ez.shape
    for t in range(len(pulse)):
        for part in prange(parts):
            first = (nx - 1) * part // parts
            for i in range(first, (nx - 1) * (part + 1) // parts):
                _magnetic_row(ez, hx, hy, i, courant)
                if i > first:
                    _electric_row(ez, hx, hy, i, gain)
        for band in range(1, parts):
            _electric_row(ez, hx, hy, (nx - 1) * band // parts, gain)
        ez[nx // 2, ny // 2] += pulse[t]


def fdtd(permittivity, pulse, courant):
    nx, ny = permittivity.shape
    ez, hx, hy = np.zeros((nx, ny)), np.zeros((nx, ny - 1)), np.zeros((nx - 1, ny))
    _fdtd(ez, hx, hy, courant / permittivity, pulse, courant, min(get_num_threads(), nx - 1))
    return ez


@threaded
def _rotate(image, cos, sin, out):
    height, width = image.shape
    cy, cx = (height - 1) / 2, (width - 1) / 2
    for row in prange(height):
        o, dy = out[row], row - cy
        for column in range(width):
            y = min(max(cos * dy - sin * (column - cx) + cy, 0.0), height - 1.0)
            x = min(max(sin * dy + cos * (column - cx) + cx, 0.0), width - 1.0)
            y0, x0 = u32(y), u32(x)
            y1, x1 = u32(min(y0 + 1, height - 1)), u32(min(x0 + 1, width - 1))
            fy, fx = f32(y - y0), f32(x - x0)
            top = image[y0, x0] + (image[y0, x1] - image[y0, x0]) * fx
            bottom = image[y1, x0] + (image[y1, x1] - image[y1, x0]) * fx
            o[column] = top + (bottom - top) * fy


def rotate(image, angle):
    out = np.empty_like(image)
    _rotate(image, math.cos(angle), math.sin(angle), out)
    return out


@inlined
def _sigmoid(x):
    return f32(1) / (f32(1) + exp32(-x))


@inlined
def _tanh(x):
    return f32(2) * _sigmoid(x + x) - f32(1)


@serial
def _lstm_rows(inputs, weights, bias, out):
    rows, size = out.shape
    features = inputs.shape[2]
    joined, gates = np.zeros((rows, features + size), f32), np.empty((rows, 4 * size), f32)
    cells = np.zeros((rows, size), f32)
    for t in range(len(inputs)):
        for row in range(rows):
            for j in range(features):
                joined[row, j] = inputs[t, row, j]
        np.dot(joined, weights, gates)
        for row in range(rows):
            z, c, h = gates[row], cells[row], joined[row, features:]
            for j in range(len(z)):
                z[j] += bias[j]
            i, f, g, o = z[:size], z[size:], z[2 * size :], z[3 * size :]
            for j in range(size):
                c[j] = _sigmoid(f[j]) * c[j] + _sigmoid(i[j]) * _tanh(g[j])
            for j in range(size):
                h[j] = _sigmoid(o[j]) * _tanh(c[j])
    out[:] = joined[:, features:]


@threaded
def _lstm(inputs, weights, bias, out, parts):
    for part in prange(parts):
        start, stop = len(out) * part // parts, len(out) * (part + 1) // parts
        _lstm_rows(inputs[:, start:stop], weights, bias, out[start:stop])


def lstm(inputs, w_input, w_hidden, bias):
    out = np.empty((inputs.shape[1], len(w_hidden)), f32)
    with one_blas_thread():
        _lstm(inputs, np.concatenate((w_input, w_hidden)), bias, out, min(get_num_threads(), len(out)))
    return out


@threaded
def _hillshade(elevation, spacing, azimuth, altitude, out):
    height, width = out.shape
    sin, cos = math.sin(altitude), math.cos(altitude)
    for row in prange(height):
        y = np.int64(row)
        above, below = max(y - 1, 0), min(y + 1, height - 1)
        for x in range(width):
            left, right = max(x - 1, 0), min(x + 1, width - 1)
            dy = (elevation[below, x] - elevation[above, x]) / ((below - above) * spacing)
            dx = (elevation[y, right] - elevation[y, left]) / ((right - left) * spacing)
            slope = math.pi / 2 - math.atan(math.sqrt(dx * dx + dy * dy))
            shade = sin * math.sin(slope) + cos * math.cos(slope) * math.cos(azimuth - math.atan2(-dx, dy))
            out[y, x] = 127.5 * (shade + 1)


def hillshade(elevation, spacing, azimuth, altitude):
    out = np.empty_like(elevation)
    _hillshade(elevation, spacing, math.radians(azimuth), math.radians(altitude), out)
    return out


@threaded
def _pagerank(sources, targets, nodes, damping, iterations, parts):
    degree, rank, share = np.zeros(nodes), np.full(nodes, 1 / nodes), np.empty(nodes)
    received = np.empty((parts, nodes))
    for source in sources:
        degree[u64(source)] += 1
    for _ in range(iterations):
        dangling = 0.0
        for i in prange(nodes):
            share[i] = rank[i] / max(degree[i], 1.0)
            dangling += rank[i] if degree[i] == 0 else 0.0
        for part in prange(parts):
            own = received[part]
            own[:] = 0.0
            for k in range(u64(len(sources) * part // parts), u64(len(sources) * (part + 1) // parts)):
                own[u64(targets[k])] += share[u64(sources[k])]
        for i in prange(nodes):
            total = dangling / nodes
            for other in range(parts):
                total += received[other, i]
            rank[i] = (1 - damping) / nodes + damping * total
    return rank


def pagerank(sources, targets, nodes, damping, iterations):
    return _pagerank(sources, targets, nodes, damping, iterations, get_num_threads())


@serial
def _energy_of_row(x, y, z, box, sigma, cutoff):
    """Of the first atom with the rest."""
    total = 0.0
    for j in range(len(x) - 1):
        dx, dy, dz = x[0] - x[j + 1], y[0] - y[j + 1], z[0] - z[j + 1]
        dx, dy, dz = dx - box * np.rint(dx / box), dy - box * np.rint(dy / box), dz - box * np.rint(dz / box)
        r2 = dx * dx + dy * dy + dz * dz
        ratio = sigma * sigma / r2
        attraction = ratio * ratio * ratio
        total += attraction * attraction - attraction if r2 < cutoff * cutoff else 0.0
    return total


@threaded
def lennard_jones(positions, box, sigma, epsilon, cutoff):
    x, y, z = positions[:, 0].copy(), positions[:, 1].copy(), positions[:, 2].copy()
    total = 0.0
    for lane in prange(16):
        for i in range(lane, len(x), 16):
            total += _energy_of_row(x[i:], y[i:], z[i:], box, sigma, cutoff)
    return 4 * epsilon * total


@threaded
def hardy_weinberg(genotypes):
    frequency, statistic = np.empty(len(genotypes)), np.empty(len(genotypes))
    for v in prange(len(genotypes)):
        n0 = n1 = n2 = 0
        # Narrow counters fill a vector with more of them.
        for start in range(0, genotypes.shape[1], 32768):
            row = genotypes[v, start : start + 32768]
            a = b = c = np.uint16(0)
            for j in range(len(row)):
                a, b, c = np.uint16(a + (row[j] == 0)), np.uint16(b + (row[j] == 1)), np.uint16(c + (row[j] == 2))
            n0, n1, n2 = n0 + np.uint16(a), n1 + np.uint16(b), n2 + np.uint16(c)
        called = n0 + n1 + n2
        p = (n1 + 2 * n2) / (2 * called)
        e0, e1, e2 = called * (1 - p) ** 2, 2 * called * p * (1 - p), called * p**2
        frequency[v], statistic[v] = p, (n0 - e0) ** 2 / e0 + (n1 - e1) ** 2 / e1 + (n2 - e2) ** 2 / e2
    return frequency, statistic


@threaded
def _smith_waterman(profile, database, gap_open, gap_extend):
    scores, n = np.empty(len(database), i32), profile.shape[1]
    for s in prange(len(database)):
        h, e, best = np.zeros(n, i32), np.zeros(n, i32), 0
        for residue in database[s]:
            row = profile[residue]
            diagonal = left = f = 0
            for j in range(n):
                above = h[j]
                gap = e[j] = max(e[j] - gap_extend, above - gap_open)
                f = max(f - gap_extend, left - gap_open)
                left = h[j] = max(max(max(diagonal + row[j], 0), gap), f)
                diagonal, best = above, max(best, left)
        scores[s] = best
    return scores


def smith_waterman(query, database, substitution, gap_open, gap_extend):
    return _smith_waterman(np.ascontiguousarray(substitution[:, query]), database, gap_open, gap_extend)


@inlined
def _section(c, sample, first, second):
    filtered = c[0] * sample + first
    return filtered, c[1] * sample + second - c[3] * filtered, c[2] * sample - c[4] * filtered


@inlined
def _coefficients(sections, s):
    if s >= len(sections):
        return 1.0, 0.0, 0.0, 0.0, 0.0
    return sections[s, 0], sections[s, 1], sections[s, 2], sections[s, 4], sections[s, 5]


@threaded
def _biquads(sections, x, y):
    """Four sections a pass, with their state in registers."""
    for channel in prange(len(x)):
        source, out = x[channel], y[channel]
        for s in range(0, len(sections), 4):
            a, b = _coefficients(sections, s), _coefficients(sections, s + 1)
            c, d = _coefficients(sections, s + 2), _coefficients(sections, s + 3)
            a1 = a2 = b1 = b2 = c1 = c2 = d1 = d2 = 0.0
            for n in range(len(out)):
                sample, a1, a2 = _section(a, source[n], a1, a2)
                sample, b1, b2 = _section(b, sample, b1, b2)
                sample, c1, c2 = _section(c, sample, c1, c2)
                out[n], d1, d2 = _section(d, sample, d1, d2)
            source = out


def biquads(sections, x):
    y = np.empty_like(x)
    _biquads(sections, x, y)
    return y


@threaded_with_nans
def _rolling_zscore(returns, window, min_count, out, parts):
    for part in prange(parts):
        start, stop = out.shape[1] * part // parts, out.shape[1] * (part + 1) // parts
        totals, squares, counts = np.zeros(stop - start), np.zeros(stop - start), np.zeros(stop - start)
        for t in range(len(returns)):
            news, olds, o = returns[t, start:stop], returns[max(t - window, 0), start:stop], out[t, start:stop]
            for j in range(len(o)):
                enters, leaves = news[j] == news[j], (olds[j] == olds[j]) & (t >= window)
                new, old = news[j] if enters else 0.0, olds[j] if leaves else 0.0
                totals[j] += new - old
                squares[j] += new * new - old * old
                counts[j] += (1.0 if enters else 0.0) - (1.0 if leaves else 0.0)
            for j in range(len(o)):
                mean = totals[j] / counts[j]
                z = (news[j] - mean) * np.sqrt((counts[j] - 1) / (squares[j] - totals[j] * mean))
                o[j] = z if counts[j] >= min_count else np.nan


def rolling_zscore(returns, window, min_count):
    out = np.empty_like(returns)
    _rolling_zscore(returns, window, min_count, out, get_num_threads())
    return out


@threaded
def floyd_warshall(lengths):
    distance = lengths.copy()
    for k in range(len(distance)):
        through = distance[k].copy()
        for i in prange(len(distance)):
            row, first = distance[i], distance[i, k]
            for j in range(len(row)):
                row[j] = min(row[j], first + through[j])
    return distance


@threaded
def transit_search(times, flux, weights, periods, bins, longest):
    power, weighted = np.empty(len(periods)), weights * flux
    for p in prange(len(periods)):
        weight, signal, where = np.zeros(bins + longest), np.zeros(bins + longest), np.empty(len(times), u32)
        frequency = 1 / periods[p]
        for i in range(len(times)):
            phase = times[i] * frequency
            where[i] = i32(bins * (phase - np.floor(phase)))
        for i in range(len(times)):
            weight[where[i]] += weights[i]
            signal[where[i]] += weighted[i]
        for k in range(longest):
            weight[bins + k], signal[bins + k] = weight[k], signal[k]
        r, s, best = np.zeros(bins), np.zeros(bins), np.zeros(bins)
        for k in range(longest):
            more_r, more_s = weight[k:], signal[k:]
            for b in range(bins):
                r[b] += more_r[b]
                s[b] += more_s[b]
                found = s[b] * s[b] / (r[b] * (1 - r[b]))
                best[b] = max(best[b], found if (s[b] < 0) & (r[b] > 0) & (r[b] < 1) else 0.0)
        power[p] = best.max()
    return power


@threaded
def _median_filter(image, radius, out):
    """The insertion has no branch on the data, which would be mispredicted."""
    height, width = image.shape
    for row in prange(height):
        y, window = np.int64(row), np.empty((2 * radius + 1) ** 2, image.dtype)
        for x in range(width):
            count = 0
            for v in range(max(y - radius, 0), min(y + radius + 1, height)):
                for u in range(max(x - radius, 0), min(x + radius + 1, width)):
                    value = image[u64(v), u64(u)]
                    for at in range(count):
                        window[at], value = min(window[at], value), max(window[at], value)
                    window[u64(count)] = value
                    count += 1
            out[y, x] = window[count // 2]


def median_filter(image, radius):
    out = np.empty_like(image)
    _median_filter(image, radius, out)
    return out


@inlined
def _dot(a, b):
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@serial
def _lasso(columns, y, alpha, sweeps):
    w, norms, residual = np.zeros(len(columns)), np.empty(len(columns)), y.copy()
    for j in range(len(columns)):
        norms[j] = _dot(columns[j], columns[j])
    for _ in range(sweeps):
        for j in range(len(columns)):
            column = columns[j]
            rho = w[j] * norms[j] + _dot(column, residual)
            new = math.copysign(max(abs(rho) - alpha * len(y), 0.0), rho) / norms[j]
            step, w[j] = new - w[j], new
            if step != 0:
                for i in range(len(y)):
                    residual[i] -= step * column[i]
    return w


def lasso(x, y, alpha, sweeps):
    return _lasso(np.ascontiguousarray(x.T), y, alpha, sweeps)


@serial
def viterbi(log_start, log_transition, log_emission, observed):
    steps, states = len(observed), len(log_start)
    emission, back = log_emission.T.copy(), np.empty((steps, states), i32)
    score, best, origin = log_start + emission[observed[0]], np.empty(states), np.zeros(states, np.int64)
    for t in range(1, steps):
        best[:] = -np.inf
        for i in range(states):
            own = score[i]
            for j in range(states):
                candidate, known, source = own + log_transition[i, j], best[j], origin[j]
                best[j], origin[j] = max(candidate, known), source + (i - source) * (candidate > known)
        symbol = u64(observed[t])
        for j in range(states):
            score[j], back[t, j] = best[j] + emission[symbol, j], origin[j]
    path = np.empty(steps, i32)
    path[-1] = np.argmax(score)
    for t in range(steps - 1, 0, -1):
        path[t - 1] = back[t, path[t]]
    return path, score[path[-1]]


@threaded
def _in_polygon(points, xs, ys, previous_ys, slopes):
    inside = np.empty(len(points), np.bool_)
    for p in prange(len(points)):
        x, y, crossings = points[p, 0], points[p, 1], 0
        for i in range(len(xs)):
            crossings += ((ys[i] > y) != (previous_ys[i] > y)) & (x < slopes[i] * (y - ys[i]) + xs[i])
        inside[p] = crossings & 1
    return inside


def in_polygon(points, polygon):
    xs, ys = polygon.T.copy()
    rise = np.roll(ys, 1) - ys
    return _in_polygon(points, xs, ys, np.roll(ys, 1), (np.roll(xs, 1) - xs) / np.where(rise, rise, 1))


@serial
def overrelax(potential, charge, h, omega, sweeps):
    """All that does not need the left neighbour is vectorised, which leaves a chain of one operation a cell."""
    change, known = 0.0, np.empty(potential.shape[1] - 2)
    quarter = 0.25 * omega
    for _ in range(sweeps):
        change = 0.0
        for i in range(1, len(potential) - 1):
            above, row, below, source = potential[i - 1], potential[i], potential[i + 1], charge[i]
            for j in range(len(known)):
                around = above[j + 1] + below[j + 1] + row[j + 2] + h * h * source[j + 1]
                known[j] = quarter * around + (1 - omega) * row[j + 1]
            left = row[0]
            for j in range(len(known)):
                left = quarter * left + known[j]
                change = max(change, abs(left - row[j + 1]))
                row[j + 1] = left
    return change
