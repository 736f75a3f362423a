"""Round two: twenty workloads written without a look at the compiler. Ten are whole-array NumPy, and ten are loops."""

import heapq
import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

KAPPA = 0.2854
EPSILON = 0.622


def theta_e(pressure, temperature, dewpoint):
    """Bolton's equivalent potential temperature. Fields are (level, y, x) in kelvin, and levels are in hPa."""
    p = pressure[:, None, None]
    vapour = 6.112 * np.exp(17.67 * (dewpoint - 273.15) / (dewpoint - 29.65))
    mixing = EPSILON * vapour / (p - vapour)
    t_lcl = 56 + 1 / (1 / (dewpoint - 56) + np.log(temperature / dewpoint) / 800)
    theta = temperature * (1000 / (p - vapour)) ** KAPPA * (temperature / t_lcl) ** (0.28 * mixing)
    return theta * np.exp(mixing * (1 + 0.448 * mixing) * (3036 / t_lcl - 1.78))


def _area(boxes):
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def box_iou(first, second):
    """Intersection over union of every pair of boxes, each (x1, y1, x2, y2)."""
    top_left = np.maximum(first[:, None, :2], second[:, :2])
    bottom_right = np.minimum(first[:, None, 2:], second[:, 2:])
    sides = np.clip(bottom_right - top_left, 0, None)
    overlap = sides[:, :, 0] * sides[:, :, 1]
    return overlap / (_area(first)[:, None] + _area(second) - overlap)


def dihedrals(xyz, quartets):
    """The torsion angle of each four atoms in each frame of a trajectory."""
    b1 = xyz[:, quartets[:, 1]] - xyz[:, quartets[:, 0]]
    b2 = xyz[:, quartets[:, 2]] - xyz[:, quartets[:, 1]]
    b3 = xyz[:, quartets[:, 3]] - xyz[:, quartets[:, 2]]
    c1, c2 = np.cross(b2, b3), np.cross(b1, b2)
    return np.arctan2((b1 * c1).sum(axis=-1) * np.linalg.norm(b2, axis=-1), (c1 * c2).sum(axis=-1))


def drawdowns(returns, required):
    """For each column of daily returns: the deepest drawdown, the ulcer index and the Sortino ratio."""
    wealth = np.cumprod(1 + returns, axis=0)
    drawdown = wealth / np.maximum.accumulate(wealth, axis=0) - 1
    excess = returns - required
    downside = np.sqrt(np.mean(np.minimum(excess, 0) ** 2, axis=0))
    return drawdown.min(axis=0), np.sqrt(np.mean(drawdown**2, axis=0)), np.sqrt(252) * excess.mean(axis=0) / downside


def _uniform_filter(image, size):
    columns = sliding_window_view(image, size, axis=0).mean(axis=-1)
    return sliding_window_view(columns, size, axis=1).mean(axis=-1)


def ssim(x, y, size, data_range):
    """The mean structural similarity of two images."""
    ux, uy = _uniform_filter(x, size), _uniform_filter(y, size)
    unbiased = size**2 / (size**2 - 1)
    vx = unbiased * (_uniform_filter(x * x, size) - ux * ux)
    vy = unbiased * (_uniform_filter(y * y, size) - uy * uy)
    vxy = unbiased * (_uniform_filter(x * y, size) - ux * uy)
    c1, c2 = (0.01 * data_range) ** 2, (0.03 * data_range) ** 2
    return np.mean((2 * ux * uy + c1) * (2 * vxy + c2) / ((ux**2 + uy**2 + c1) * (vx + vy + c2)))


def adamw(weights, gradient, m, v, step, rate, beta1, beta2, decay):
    """One step in place, with the gradient clipped to unit norm. Returns the norm before clipping."""
    norm = np.linalg.norm(gradient)
    g = gradient / np.maximum(norm, 1)
    m[:] = beta1 * m + (1 - beta1) * g
    v[:] = beta2 * v + (1 - beta2) * g**2
    m_hat, v_hat = m / (1 - beta1**step), v / (1 - beta2**step)
    weights -= rate * (m_hat / (np.sqrt(v_hat) + 1e-8) + decay * weights)
    return norm


def _periodic_laplacian(a):
    return np.roll(a, 1, axis=0) + np.roll(a, -1, axis=0) + np.roll(a, 1, axis=1) + np.roll(a, -1, axis=1) - 4 * a


def gray_scott(u, v, feed, kill, steps):
    """Two chemicals that react and diffuse on a torus."""
    for _ in range(steps):
        reaction = u * v**2
        u = u + 0.16 * _periodic_laplacian(u) - reaction + feed * (1 - u)
        v = v + 0.08 * _periodic_laplacian(v) + reaction - (feed + kill) * v
    return u, v


def soft_bits(received, constellation, labels, noise):
    """Max-log likelihood ratios of each symbol's bits. `labels` holds the bits of each point of the constellation."""
    distance = np.abs(received[:, None] - constellation) ** 2
    ratios = np.empty((len(received), labels.shape[1]))
    for bit in range(labels.shape[1]):
        ones = labels[:, bit]
        ratios[:, bit] = distance[:, ones].min(axis=1) - distance[:, ~ones].min(axis=1)
    return ratios.ravel() / noise


def _base_codes():
    codes = np.full(256, 4, np.uint8)
    codes[[65, 67, 71, 84]] = np.arange(4)
    return codes


BASE_CODES = _base_codes()


def kmer_counts(reads, k):
    """How often each canonical k-mer occurs in ASCII reads. Those with a letter other than ACGT are left out."""
    codes = BASE_CODES[reads].astype(np.int64)
    width = reads.shape[1] - k + 1
    forward, reverse = np.zeros((len(reads), width), np.int64), np.zeros((len(reads), width), np.int64)
    valid = np.ones((len(reads), width), np.bool_)
    for offset in range(k):
        base = codes[:, offset : offset + width]
        forward = (forward << 2) | base
        reverse |= (3 - base) << (2 * offset)
        valid &= base < 4
    return np.bincount(np.minimum(forward, reverse)[valid], minlength=4**k)


def clipped_stack(frames, sigmas, iterations):
    """The mean of aligned exposures after outliers, such as cosmic rays, are rejected; and how many were kept."""
    keep = np.isfinite(frames)
    for _ in range(iterations):
        count = keep.sum(axis=0)
        deviation = frames - np.where(keep, frames, 0).sum(axis=0) / count
        spread = np.sqrt(np.where(keep, deviation**2, 0).sum(axis=0) / count)
        keep &= np.abs(deviation) <= sigmas * spread
    count = keep.sum(axis=0)
    return np.where(keep, frames, 0).sum(axis=0) / count, count


def dijkstra(indptr, indices, lengths, sources):
    """The distance from each source to every node of a graph in compressed rows."""
    distances = np.full((len(sources), len(indptr) - 1), np.inf)
    for s in range(len(sources)):
        distance = distances[s]
        distance[sources[s]] = 0.0
        heap = [(0.0, int(sources[s]))]
        while heap:
            reached, node = heapq.heappop(heap)
            if reached > distance[node]:
                continue
            for edge in range(indptr[node], indptr[node + 1]):
                neighbour, candidate = np.int64(indices[edge]), reached + lengths[edge]
                if candidate < distance[neighbour]:
                    distance[neighbour] = candidate
                    heapq.heappush(heap, (candidate, neighbour))
    return distances


def _find_root(parent, node):
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


def label_regions(mask):
    """Number the 4-connected regions from 1 in reading order, by two passes with union-find."""
    height, width = mask.shape
    labels, parent = np.zeros((height, width), np.int32), np.zeros(height * width + 1, np.int32)
    used = 0
    for y in range(height):
        for x in range(width):
            if not mask[y, x]:
                continue
            above = labels[y - 1, x] if y > 0 else 0
            left = labels[y, x - 1] if x > 0 else 0
            if above == 0 and left == 0:
                used += 1
                parent[used] = used
                labels[y, x] = used
            elif above == 0 or left == 0 or above == left:
                labels[y, x] = max(above, left)
            else:
                a, b = _find_root(parent, above), _find_root(parent, left)
                parent[max(a, b)] = min(a, b)
                labels[y, x] = min(a, b)
    final, count = np.zeros(used + 1, np.int32), 0
    for label in range(1, used + 1):
        root = _find_root(parent, label)
        if root == label:
            count += 1
            final[label] = count
        else:
            final[label] = final[root]
    for y in range(height):
        for x in range(width):
            labels[y, x] = final[labels[y, x]]
    return labels, count


def garch(residuals, parameters):
    """Each series' conditional variances and Gaussian log-likelihood under GJR-GARCH(1, 1)."""
    series, days = residuals.shape
    variance, likelihood = np.empty((series, days)), np.zeros(series)
    for s in range(series):
        omega, alpha, gamma, beta = parameters[s]
        variance[s, 0] = omega / (1 - alpha - gamma / 2 - beta)
        for t in range(1, days):
            shock = residuals[s, t - 1]
            variance[s, t] = omega + alpha * shock**2 + beta * variance[s, t - 1]
            if shock < 0:
                variance[s, t] += gamma * shock**2
        for t in range(days):
            likelihood[s] -= 0.5 * (math.log(2 * math.pi * variance[s, t]) + residuals[s, t] ** 2 / variance[s, t])
    return variance, likelihood


def _tau_b(x, y):
    concordant = discordant = only_x = only_y = 0
    for i in range(len(x)):
        for j in range(i + 1, len(x)):
            dx, dy = x[i] - x[j], y[i] - y[j]
            if dx * dy > 0:
                concordant += 1
            elif dx * dy < 0:
                discordant += 1
            elif dx != 0:
                only_x += 1
            elif dy != 0:
                only_y += 1
    untied = concordant + discordant
    return (concordant - discordant) / math.sqrt((untied + only_x) * (untied + only_y))


def kendall(table):
    """Kendall's rank correlation between every two columns, allowing for ties."""
    columns = table.shape[1]
    tau = np.eye(columns)
    for a in range(columns):
        for b in range(a):
            tau[a, b] = tau[b, a] = _tau_b(table[:, a], table[:, b])
    return tau


def kirchhoff(traces, source_x, receiver_x, image_x, velocity, dt):
    """Prestack time migration: sum the seismic traces along each image point's diffraction curve."""
    count, samples = traces.shape
    image = np.zeros((len(image_x), len(velocity)))
    for trace in range(count):
        for ix in range(len(image_x)):
            for it in range(1, len(velocity)):
                vertical = 0.5 * it * dt
                down = math.sqrt(vertical**2 + ((image_x[ix] - source_x[trace]) / velocity[it]) ** 2)
                up = math.sqrt(vertical**2 + ((image_x[ix] - receiver_x[trace]) / velocity[it]) ** 2)
                position = (down + up) / dt
                sample = int(position)
                if sample < samples - 1:
                    fraction = position - sample
                    amplitude = (1 - fraction) * traces[trace, sample] + fraction * traces[trace, sample + 1]
                    image[ix, it] += amplitude * 2 * vertical / (down + up)
    return image


def ising(spins, beta, draws):
    """Metropolis sweeps in place, with one uniform draw for each visit. Returns the magnetisation after each."""
    rows, columns = spins.shape
    magnetisation = np.empty(len(draws))
    for sweep in range(len(draws)):
        for i in range(rows):
            for j in range(columns):
                field = spins[i - 1, j] + spins[(i + 1) % rows, j] + spins[i, j - 1] + spins[i, (j + 1) % columns]
                cost = 2 * spins[i, j] * field
                if cost <= 0 or draws[sweep, i, j] < math.exp(-beta * cost):
                    spins[i, j] = -spins[i, j]
        magnetisation[sweep] = spins.mean()
    return magnetisation


def _can_pair(a, b):
    """With A, C, G and U as 0 to 3: Watson-Crick pairs, and the G-U wobble."""
    return a + b == 3 or a + b == 5


def nussinov(bases, min_loop):
    """The greatest number of nested base pairs in every stretch of an RNA."""
    n = len(bases)
    pairs = np.zeros((n, n), np.int32)
    for span in range(min_loop + 1, n):
        for i in range(n - span):
            j = i + span
            best = pairs[i + 1, j - 1] + 1 if _can_pair(bases[i], bases[j]) else 0
            for k in range(i, j):
                best = max(best, pairs[i, k] + pairs[k + 1, j])
            pairs[i, j] = best
    return pairs


def _gate(x, opening, closing, dt):
    return x + dt * (opening * (1 - x) - closing * x)


def hodgkin_huxley(currents, dt, steps):
    """Each neuron's last voltage and number of spikes under a steady current, by Euler's method."""
    voltage, spikes = np.empty(len(currents)), np.zeros(len(currents), np.int64)
    for cell in range(len(currents)):
        v, m, h, n = -65.0, 0.053, 0.596, 0.318
        for _ in range(steps):
            m = _gate(m, 0.1 * (v + 40) / (1 - math.exp(-(v + 40) / 10)), 4 * math.exp(-(v + 65) / 18), dt)
            h = _gate(h, 0.07 * math.exp(-(v + 65) / 20), 1 / (1 + math.exp(-(v + 35) / 10)), dt)
            n = _gate(n, 0.01 * (v + 55) / (1 - math.exp(-(v + 55) / 10)), 0.125 * math.exp(-(v + 65) / 80), dt)
            ionic = 120 * m**3 * h * (v - 50) + 36 * n**4 * (v + 77) + 0.3 * (v + 54.387)
            new = v + dt * (currents[cell] - ionic)
            if v < 0 <= new:
                spikes[cell] += 1
            v = new
        voltage[cell] = v
    return voltage, spikes


def forest(x, feature, threshold, left, right, value):
    """A random forest's regression. The tables are (tree, node), and a leaf's children are -1."""
    prediction = np.zeros(len(x))
    for i in range(len(x)):
        for tree in range(len(feature)):
            node = 0
            while left[tree, node] != -1:
                goes_left = x[i, feature[tree, node]] <= threshold[tree, node]
                node = left[tree, node] if goes_left else right[tree, node]
            prediction[i] += value[tree, node]
    return prediction / len(feature)


def geoid(latitude, longitude, c, s):
    """Sum fully normalised spherical harmonics at scattered points. The coefficients are (degree, order)."""
    height = np.empty(len(latitude))
    for point in range(len(latitude)):
        t, u = math.sin(latitude[point]), math.cos(latitude[point])
        total, sectoral = 0.0, 1.0
        for m in range(len(c)):
            if m > 0:
                sectoral *= u * math.sqrt(3.0 if m == 1 else (2 * m + 1) / (2 * m))
            before, p = 0.0, sectoral
            sum_c, sum_s = c[m, m] * p, s[m, m] * p
            for n in range(m + 1, len(c)):
                a = math.sqrt((2 * n - 1) * (2 * n + 1) / ((n - m) * (n + m)))
                b = math.sqrt((2 * n + 1) * (n + m - 1) * (n - m - 1) / ((n - m) * (n + m) * (2 * n - 3)))
                before, p = p, a * t * p - b * before
                sum_c += c[n, m] * p
                sum_s += s[n, m] * p
            total += sum_c * math.cos(m * longitude[point]) + sum_s * math.sin(m * longitude[point])
        height[point] = total
    return height
