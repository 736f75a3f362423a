"""Round one: twenty workloads written without a look at the compiler. Ten are whole-array NumPy, and ten are loops."""

import math

import numpy as np


def radial_velocity(times, period, periastron, e, omega, amplitude):
    """A star's velocity along the line of sight, with Kepler's equation solved by Newton's method."""
    mean = 2 * np.pi * ((times - periastron) / period % 1)
    anomaly = mean + 0.85 * e * np.sign(np.pi - mean)
    for _ in range(30):
        step = (anomaly - e * np.sin(anomaly) - mean) / (1 - e * np.cos(anomaly))
        anomaly -= step
        if np.abs(step).max() < 1e-10:
            break
    true_anomaly = 2 * np.arctan(np.sqrt((1 + e) / (1 - e)) * np.tan(anomaly / 2))
    return amplitude * (np.cos(true_anomaly + omega) + e * np.cos(omega))


def responsibilities(x, weights, means, variances):
    """The E step of a Gaussian mixture with diagonal covariances, and the mean log-likelihood."""
    distance = ((x[:, None, :] - means) ** 2 / variances).sum(axis=2)
    log_p = np.log(weights) - 0.5 * (distance + np.log(2 * np.pi * variances).sum(axis=1))
    top = log_p.max(axis=1, keepdims=True)
    log_total = top + np.log(np.exp(log_p - top).sum(axis=1, keepdims=True))
    return np.exp(log_p - log_total), log_total.mean()


def american_puts(spot, strikes, rate, sigma, years, steps):
    """Prices on a Cox-Ross-Rubinstein tree."""
    dt = years / steps
    up = np.exp(sigma * np.sqrt(dt))
    p = (np.exp(rate * dt) - 1 / up) / (up - 1 / up)
    discount = np.exp(-rate * dt)
    prices = spot * up ** np.arange(-steps, steps + 1, 2)
    values = np.maximum(strikes[:, None] - prices, 0.0)
    for _ in range(steps):
        prices = prices[:-1] * up
        held = discount * (p * values[:, 1:] + (1 - p) * values[:, :-1])
        values = np.maximum(held, strikes[:, None] - prices)
    return values[:, 0]


def fdtd(permittivity, pulse, courant):
    """The electric field after a pulse from the middle of a metal box, on Yee's grid."""
    nx, ny = permittivity.shape
    ez, hx, hy = np.zeros((nx, ny)), np.zeros((nx, ny - 1)), np.zeros((nx - 1, ny))
    gain = courant / permittivity[1:-1, 1:-1]
    for t in range(len(pulse)):
        hx -= courant * (ez[:, 1:] - ez[:, :-1])
        hy += courant * (ez[1:, :] - ez[:-1, :])
        ez[1:-1, 1:-1] += gain * (hy[1:, 1:-1] - hy[:-1, 1:-1] - hx[1:-1, 1:] + hx[1:-1, :-1])
        ez[nx // 2, ny // 2] += pulse[t]
    return ez


def rotate(image, angle):
    """About the centre, with bilinear interpolation and the edges extended."""
    height, width = image.shape
    dy, dx = np.arange(height)[:, None] - (height - 1) / 2, np.arange(width)[None, :] - (width - 1) / 2
    y = np.clip(np.cos(angle) * dy - np.sin(angle) * dx + (height - 1) / 2, 0, height - 1)
    x = np.clip(np.sin(angle) * dy + np.cos(angle) * dx + (width - 1) / 2, 0, width - 1)
    y0, x0 = np.floor(y).astype(np.int64), np.floor(x).astype(np.int64)
    y1, x1 = np.minimum(y0 + 1, height - 1), np.minimum(x0 + 1, width - 1)
    fy, fx = y - y0, x - x0
    top = image[y0, x0] * (1 - fx) + image[y0, x1] * fx
    bottom = image[y1, x0] * (1 - fx) + image[y1, x1] * fx
    return (top * (1 - fy) + bottom * fy).astype(image.dtype)


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm(inputs, w_input, w_hidden, bias):
    """The last hidden state. `inputs` is (time, batch, features)."""
    size = len(w_hidden)
    h = np.zeros((inputs.shape[1], size), inputs.dtype)
    c = np.zeros_like(h)
    for x in inputs:
        gates = x @ w_input + h @ w_hidden + bias
        i, f = _sigmoid(gates[:, :size]), _sigmoid(gates[:, size : 2 * size])
        g, o = np.tanh(gates[:, 2 * size : 3 * size]), _sigmoid(gates[:, 3 * size :])
        c = f * c + i * g
        h = o * np.tanh(c)
    return h


def hillshade(elevation, spacing, azimuth, altitude):
    dy, dx = np.gradient(elevation, spacing)
    slope = np.pi / 2 - np.arctan(np.sqrt(dx * dx + dy * dy))
    aspect = np.arctan2(-dx, dy)
    azimuth, altitude = np.radians(azimuth), np.radians(altitude)
    shade = np.sin(altitude) * np.sin(slope) + np.cos(altitude) * np.cos(slope) * np.cos(azimuth - aspect)
    return 255 * (shade + 1) / 2


def pagerank(sources, targets, nodes, damping, iterations):
    degree = np.bincount(sources, minlength=nodes)
    rank = np.full(nodes, 1 / nodes)
    for _ in range(iterations):
        share = rank / np.maximum(degree, 1)
        received = np.bincount(targets, weights=share[sources], minlength=nodes)
        rank = (1 - damping) / nodes + damping * (received + rank[degree == 0].sum() / nodes)
    return rank


def lennard_jones(positions, box, sigma, epsilon, cutoff):
    """The energy of a periodic cube of atoms."""
    i, j = np.triu_indices(len(positions), 1)
    delta = positions[i] - positions[j]
    delta -= box * np.round(delta / box)
    r2 = np.sum(delta**2, axis=1)
    attraction = (sigma**2 / r2[r2 < cutoff**2]) ** 3
    return 4 * epsilon * np.sum(attraction**2 - attraction)


def hardy_weinberg(genotypes):
    """Each variant's allele frequency and chi-squared. A genotype counts alternative alleles, or is -1 if missing."""
    n0, n1, n2 = (genotypes == 0).sum(axis=1), (genotypes == 1).sum(axis=1), (genotypes == 2).sum(axis=1)
    called = n0 + n1 + n2
    p = (n1 + 2 * n2) / (2 * called)
    e0, e1, e2 = called * (1 - p) ** 2, 2 * called * p * (1 - p), called * p**2
    return p, (n0 - e0) ** 2 / e0 + (n1 - e1) ** 2 / e1 + (n2 - e2) ** 2 / e2


def smith_waterman(query, database, substitution, gap_open, gap_extend):
    """The best local alignment score against each sequence, with affine gaps."""
    scores = np.zeros(len(database), np.int32)
    for s in range(len(database)):
        h, e = np.zeros(len(query) + 1, np.int32), np.zeros(len(query) + 1, np.int32)
        best = 0
        for residue in database[s]:
            diagonal = f = 0
            for j in range(1, len(query) + 1):
                e[j] = max(e[j] - gap_extend, h[j] - gap_open)
                f = max(f - gap_extend, h[j - 1] - gap_open)
                score = max(0, diagonal + substitution[residue, query[j - 1]], e[j], f)
                diagonal = h[j]
                h[j] = score
                if score > best:
                    best = score
        scores[s] = best
    return scores


def biquads(sections, x):
    """Filter each channel by second-order sections, in transposed direct form II."""
    y = np.empty_like(x)
    for channel in range(x.shape[0]):
        state = np.zeros((len(sections), 2))
        for n in range(x.shape[1]):
            sample = x[channel, n]
            for s in range(len(sections)):
                filtered = sections[s, 0] * sample + state[s, 0]
                state[s, 0] = sections[s, 1] * sample - sections[s, 4] * filtered + state[s, 1]
                state[s, 1] = sections[s, 2] * sample - sections[s, 5] * filtered
                sample = filtered
            y[channel, n] = sample
    return y


def rolling_zscore(returns, window, min_count):
    """For each column, against its last `window` rows. Missing values are NaN."""
    out = np.full(returns.shape, np.nan)
    for column in range(returns.shape[1]):
        total, squares, count = 0.0, 0.0, 0
        for t in range(returns.shape[0]):
            new = returns[t, column]
            if not np.isnan(new):
                total += new
                squares += new * new
                count += 1
            if t >= window:
                old = returns[t - window, column]
                if not np.isnan(old):
                    total -= old
                    squares -= old * old
                    count -= 1
            if count >= min_count:
                mean = total / count
                out[t, column] = (new - mean) / np.sqrt((squares - total * mean) / (count - 1))
    return out


def floyd_warshall(lengths):
    distance = lengths.copy()
    n = len(distance)
    for k in range(n):
        for i in range(n):
            for j in range(n):
                if distance[i, k] + distance[k, j] < distance[i, j]:
                    distance[i, j] = distance[i, k] + distance[k, j]
    return distance


def transit_search(times, flux, weights, periods, bins, longest):
    """Box least squares: the power of the best dip at each period. The weights sum to 1, and the mean flux is 0."""
    power = np.zeros(len(periods))
    weight, signal = np.empty(bins), np.empty(bins)
    for p in range(len(periods)):
        weight[:] = 0.0
        signal[:] = 0.0
        for i in range(len(times)):
            phase = times[i] / periods[p]
            b = int(bins * (phase - math.floor(phase)))
            weight[b] += weights[i]
            signal[b] += weights[i] * flux[i]
        for start in range(bins):
            r = s = 0.0
            for k in range(longest):
                r += weight[(start + k) % bins]
                s += signal[(start + k) % bins]
                if s < 0 and 0 < r < 1:
                    power[p] = max(power[p], s * s / (r * (1 - r)))
    return power


def median_filter(image, radius):
    height, width = image.shape
    out = np.empty_like(image)
    window = np.empty((2 * radius + 1) ** 2, image.dtype)
    for y in range(height):
        for x in range(width):
            count = 0
            for v in range(max(y - radius, 0), min(y + radius + 1, height)):
                for u in range(max(x - radius, 0), min(x + radius + 1, width)):
                    value, at = image[v, u], count
                    while at > 0 and window[at - 1] > value:
                        window[at] = window[at - 1]
                        at -= 1
                    window[at] = value
                    count += 1
            out[y, x] = window[count // 2]
    return out


def lasso(x, y, alpha, sweeps):
    """Cyclic coordinate descent. Callers pass `x` in Fortran order."""
    samples, features = x.shape
    w, norms, residual = np.zeros(features), np.zeros(features), y.copy()
    for j in range(features):
        for i in range(samples):
            norms[j] += x[i, j] ** 2
    for _ in range(sweeps):
        for j in range(features):
            rho = w[j] * norms[j]
            for i in range(samples):
                rho += x[i, j] * residual[i]
            new = math.copysign(max(abs(rho) - alpha * samples, 0.0), rho) / norms[j]
            if new != w[j]:
                for i in range(samples):
                    residual[i] -= (new - w[j]) * x[i, j]
                w[j] = new
    return w


def viterbi(log_start, log_transition, log_emission, observed):
    steps, states = len(observed), len(log_start)
    score, back = np.empty((steps, states)), np.zeros((steps, states), np.int32)
    score[0] = log_start + log_emission[:, observed[0]]
    for t in range(1, steps):
        for j in range(states):
            best, origin = -np.inf, 0
            for i in range(states):
                candidate = score[t - 1, i] + log_transition[i, j]
                if candidate > best:
                    best, origin = candidate, i
            score[t, j] = best + log_emission[j, observed[t]]
            back[t, j] = origin
    path = np.empty(steps, np.int32)
    path[-1] = np.argmax(score[-1])
    for t in range(steps - 1, 0, -1):
        path[t - 1] = back[t, path[t]]
    return path, score[-1, path[-1]]


def _crosses_odd(x, y, polygon):
    inside = False
    j = len(polygon) - 1
    for i in range(len(polygon)):
        xi, yi, xj, yj = polygon[i, 0], polygon[i, 1], polygon[j, 0], polygon[j, 1]
        if (yi > y) != (yj > y) and x < (xj - xi) * (y - yi) / (yj - yi) + xi:
            inside = not inside
        j = i
    return inside


def in_polygon(points, polygon):
    inside = np.empty(len(points), np.bool_)
    for p in range(len(points)):
        inside[p] = _crosses_odd(points[p, 0], points[p, 1], polygon)
    return inside


def overrelax(potential, charge, h, omega, sweeps):
    """Successive over-relaxation of Poisson's equation, in place. Returns the last sweep's greatest change."""
    change = 0.0
    for _ in range(sweeps):
        change = 0.0
        for i in range(1, potential.shape[0] - 1):
            for j in range(1, potential.shape[1] - 1):
                around = potential[i - 1, j] + potential[i + 1, j] + potential[i, j - 1] + potential[i, j + 1]
                delta = omega * (0.25 * (around + h * h * charge[i, j]) - potential[i, j])
                potential[i, j] += delta
                change = max(change, abs(delta))
    return change
