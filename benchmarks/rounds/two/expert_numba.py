"""kernels.py as an expert would rewrite it for Numba, on the terms of workloads/expert_numba.py."""

import math

import numpy as np
from numba import get_num_threads, prange
from numba_tools import f32, inlined, serial, threaded, threaded_with_nans

from .kernels import BASE_CODES, EPSILON, KAPPA

i32, u32, u64 = np.int32, np.uint32, np.uint64


@threaded
def _theta_e(pressure, temperature, dewpoint, out):
    levels, height, width = out.shape
    for row in prange(levels * height):
        z, y = row // height, row % height
        p, ts, ds, o = pressure[z], temperature[z, y], dewpoint[z, y], out[z, y]
        for x in range(width):
            t, d = ts[x], ds[x]
            vapour = 6.112 * math.exp(17.67 * (d - 273.15) / (d - 29.65))
            mixing = EPSILON * vapour / (p - vapour)
            t_lcl = 56 + 1 / (1 / (d - 56) + math.log(t / d) / 800)
            dry = KAPPA * math.log(1000 / (p - vapour)) + 0.28 * mixing * math.log(t / t_lcl)
            o[x] = t * math.exp(dry + mixing * (1 + 0.448 * mixing) * (3036 / t_lcl - 1.78))


def theta_e(pressure, temperature, dewpoint):
    out = np.empty_like(temperature)
    _theta_e(pressure, temperature, dewpoint, out)
    return out


@threaded
def _box_iou(first, x1, y1, x2, y2, areas, out):
    for i in prange(len(first)):
        left, top, right, bottom, o = first[i, 0], first[i, 1], first[i, 2], first[i, 3], out[i]
        area = (right - left) * (bottom - top)
        for j in range(len(o)):
            width = max(min(right, x2[j]) - max(left, x1[j]), f32(0))
            height = max(min(bottom, y2[j]) - max(top, y1[j]), f32(0))
            o[j] = width * height / (area + areas[j] - width * height)


def box_iou(first, second):
    out = np.empty((len(first), len(second)), f32)
    x1, y1, x2, y2 = np.ascontiguousarray(second.T)
    _box_iou(first, x1, y1, x2, y2, (x2 - x1) * (y2 - y1), out)
    return out


@inlined
def _bond(frame, a, b):
    return frame[b, 0] - frame[a, 0], frame[b, 1] - frame[a, 1], frame[b, 2] - frame[a, 2]


@inlined
def _cross(a, b):
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def _dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@threaded
def _dihedral_sides(xyz, quartets, sines, cosines):
    for f in prange(len(xyz)):
        frame = xyz[f]
        for q in range(len(quartets)):
            a, b, c, d = u64(quartets[q, 0]), u64(quartets[q, 1]), u64(quartets[q, 2]), u64(quartets[q, 3])
            b1, b2, b3 = _bond(frame, a, b), _bond(frame, b, c), _bond(frame, c, d)
            c1 = _cross(b2, b3)
            sines[f, q], cosines[f, q] = _dot(b1, c1) * np.sqrt(_dot(b2, b2)), _dot(c1, _cross(b1, b2))


def dihedrals(xyz, quartets):
    """Numba's arctan2 is scalar, so the last step is left to NumPy's."""
    sines, cosines = np.empty((len(xyz), len(quartets)), f32), np.empty((len(xyz), len(quartets)), f32)
    _dihedral_sides(xyz, quartets, sines, cosines)
    return np.arctan2(sines, cosines, out=sines)


@serial
def _drawdown_strip(returns, required, start, stop, out):
    days, n = len(returns), stop - start
    wealth, peak, deepest = np.ones(n), np.zeros(n), np.zeros(n)
    squares, gains, losses = np.zeros(n), np.zeros(n), np.zeros(n)
    for t in range(days):
        row = returns[t, start:stop]
        for j in range(n):
            w = wealth[j] * (1 + row[j])
            top = max(peak[j], w)
            drawdown, excess = w / top - 1, row[j] - required
            wealth[j], peak[j], deepest[j] = w, top, min(deepest[j], drawdown)
            squares[j] += drawdown * drawdown
            gains[j] += excess
            losses[j] += min(excess, 0.0) * min(excess, 0.0)
    for j in range(n):
        out[0, start + j], out[1, start + j] = deepest[j], math.sqrt(squares[j] / days)
        out[2, start + j] = math.sqrt(252) * gains[j] / days / math.sqrt(losses[j] / days)


@threaded
def _drawdowns(returns, required, parts, out):
    n = returns.shape[1]
    for part in prange(parts):
        _drawdown_strip(returns, required, n * part // parts, n * (part + 1) // parts, out)


def drawdowns(returns, required):
    out = np.empty((3, returns.shape[1]))
    _drawdowns(returns, required, get_num_threads(), out)
    return tuple(out)


@serial
def _ssim_rows(x, y, size, c1, c2, start, stop):
    full, width = x.shape[1], x.shape[1] - size + 1
    sx, sy, sxx, syy, sxy = np.empty(full), np.empty(full), np.empty(full), np.empty(full), np.empty(full)
    boxes = np.empty((5, width))
    scale, unbiased, total = 1 / size**2, size**2 / (size**2 - 1), 0.0
    for i in range(start, stop):
        for j in range(full):
            sx[j] = sy[j] = sxx[j] = syy[j] = sxy[j] = 0.0
        for k in range(size):
            p, q = x[i + k], y[i + k]
            for j in range(full):
                a, b = p[j], q[j]
                sx[j] += a
                sy[j] += b
                sxx[j] += a * a
                syy[j] += b * b
                sxy[j] += a * b
        for moment, columns in enumerate((sx, sy, sxx, syy, sxy)):
            box = boxes[moment]
            for j in range(width):
                box[j] = columns[j]
            for k in range(1, size):
                shifted = columns[k:]
                for j in range(width):
                    box[j] += shifted[j]
        for j in range(width):
            ux, uy = scale * boxes[0, j], scale * boxes[1, j]
            variances = unbiased * (scale * (boxes[2, j] + boxes[3, j]) - ux * ux - uy * uy)
            vxy = unbiased * (scale * boxes[4, j] - ux * uy)
            total += (2 * ux * uy + c1) * (2 * vxy + c2) / ((ux * ux + uy * uy + c1) * (variances + c2))
    return total


@threaded
def _ssim(x, y, size, c1, c2, parts):
    height, total = len(x) - size + 1, 0.0
    for part in prange(parts):
        total += _ssim_rows(x, y, size, c1, c2, height * part // parts, height * (part + 1) // parts)
    return total / (height * (x.shape[1] - size + 1))


def ssim(x, y, size, data_range):
    return _ssim(x, y, size, (0.01 * data_range) ** 2, (0.03 * data_range) ** 2, get_num_threads())


@threaded
def adamw(weights, gradient, m, v, step, rate, beta1, beta2, decay):
    squares = 0.0
    for i in prange(len(gradient)):
        squares += gradient[i] * gradient[i]
    norm = math.sqrt(squares)
    clip, b1, b2, r1, r2 = f32(1 / max(norm, 1.0)), f32(beta1), f32(beta2), f32(1 - beta1), f32(1 - beta2)
    pace, unbias, shrink = f32(rate / (1 - beta1**step)), f32(1 / (1 - beta2**step)), f32(rate * decay)
    for i in prange(len(weights)):
        g = gradient[i] * clip
        first, second = b1 * m[i] + r1 * g, b2 * v[i] + r2 * g * g
        m[i], v[i] = first, second
        weights[i] -= pace * first / (np.sqrt(second * unbias) + f32(1e-8)) + shrink * weights[i]
    return f32(norm)


@inlined
def _react(u, v, around_u, around_v, feed, kill):
    reaction = u * v * v
    new_u = u + 0.16 * (around_u - 4 * u) - reaction + feed * (1 - u)
    return new_u, v + 0.08 * (around_v - 4 * v) + reaction - (feed + kill) * v


@threaded
def _gray_scott_step(u, v, feed, kill, new_u, new_v):
    rows, n = u.shape
    for row in prange(rows):
        i = np.int64(row)
        above, below = (i + rows - 1) % rows, (i + 1) % rows
        ua, uc, ub, va, vc, vb, ou, ov = u[above], u[i], u[below], v[above], v[i], v[below], new_u[i], new_v[i]
        for j in range(n - 2):
            around_u, around_v = ua[j + 1] + ub[j + 1] + uc[j] + uc[j + 2], va[j + 1] + vb[j + 1] + vc[j] + vc[j + 2]
            ou[j + 1], ov[j + 1] = _react(uc[j + 1], vc[j + 1], around_u, around_v, feed, kill)
        for j in (0, n - 1):
            k = (j + 1) % n
            around_u, around_v = ua[j] + ub[j] + uc[j - 1] + uc[k], va[j] + vb[j] + vc[j - 1] + vc[k]
            ou[j], ov[j] = _react(uc[j], vc[j], around_u, around_v, feed, kill)


def gray_scott(u, v, feed, kill, steps):
    buffers = [(np.empty_like(u), np.empty_like(v)) for _ in range(2)]
    for step in range(steps):
        _gray_scott_step(u, v, feed, kill, *buffers[step % 2])
        u, v = buffers[step % 2]
    return u, v


@serial
def _soft_block(received, constellation, labels, scale, out):
    n, bits = out.shape
    real, imaginary, distance = received.real.copy(), received.imag.copy(), np.empty(n)
    least = np.full((bits, 2, n), 1e300)
    for point in range(len(constellation)):
        a, b = constellation[point].real, constellation[point].imag
        for i in range(n):
            distance[i] = (real[i] - a) * (real[i] - a) + (imaginary[i] - b) * (imaginary[i] - b)
        for bit in range(bits):
            own = least[bit, 1 if labels[point, bit] else 0]
            for i in range(n):
                own[i] = min(own[i], distance[i])
    for i in range(n):
        for bit in range(bits):
            out[i, bit] = (least[bit, 1, i] - least[bit, 0, i]) * scale


@threaded
def _soft_bits(received, constellation, labels, scale, out):
    for block in prange((len(received) + 255) // 256):
        start = block * 256
        _soft_block(received[start : start + 256], constellation, labels, scale, out[start : start + 256])


def soft_bits(received, constellation, labels, noise):
    out = np.empty((len(received), labels.shape[1]))
    _soft_bits(received, constellation, labels, 1 / noise, out)
    return out.ravel()


@serial
def _count_kmers(reads, k, counts):
    """Sixteen reads are encoded as one long one, and the k-mers that span two are not counted."""
    length, size = reads.shape[1], 16 * reads.shape[1]
    codes, forward, reverse, seen = (
        np.zeros(size + k, u32),
        np.zeros(size, u32),
        np.zeros(size, u32),
        np.zeros(size, u32),
    )
    for start in range(0, len(reads), 16):
        letters = reads[start : start + 16].ravel()
        for j in range(len(letters)):
            codes[j] = BASE_CODES[letters[j]]
        for j in range(size):
            forward[j] = reverse[j] = seen[j] = 0
        for offset in range(k):
            ahead, behind = codes[offset:], codes[k - 1 - offset :]
            for j in range(size):
                a, b = ahead[j], behind[j]
                forward[j] = forward[j] << 2 | a
                reverse[j] = reverse[j] << 2 | b ^ 3
                seen[j] |= a
        for first in range(0, len(letters), length):
            for j in range(u64(first), u64(first + length - k + 1)):
                if seen[j] < 4:
                    counts[min(forward[j], reverse[j])] += 1


@threaded
def _kmer_counts(reads, k, counts):
    parts = len(counts)
    for part in prange(parts):
        _count_kmers(reads[len(reads) * part // parts : len(reads) * (part + 1) // parts], k, counts[part])


def kmer_counts(reads, k):
    counts = np.zeros((get_num_threads(), 4**k), i32)
    _kmer_counts(reads, k, counts)
    return counts.sum(axis=0, dtype=np.int64)


@threaded_with_nans
def _clipped_stack(frames, sigmas, iterations, out, kept):
    """A pixel's kept values are those between two bounds, which close in."""
    depth, height, n = frames.shape
    for y in prange(height):
        low, high, mean, count, squares = np.empty(n), np.empty(n), np.empty(n), np.empty(n), np.empty(n)
        for x in range(n):
            low[x], high[x] = -1.7e308, 1.7e308
        for iteration in range(iterations + 1):
            for x in range(n):
                mean[x] = count[x] = squares[x] = 0.0
            for f in range(depth):
                row = frames[f, y]
                for x in range(n):
                    value = row[x]
                    keep = (value >= low[x]) & (value <= high[x])
                    mean[x] += value if keep else 0.0
                    count[x] += 1.0 if keep else 0.0
            for x in range(n):
                mean[x] /= count[x]
            if iteration == iterations:
                break
            for f in range(depth):
                row = frames[f, y]
                for x in range(n):
                    value = row[x]
                    square = (value - mean[x]) * (value - mean[x])
                    squares[x] += square if (value >= low[x]) & (value <= high[x]) else 0.0
            for x in range(n):
                reach = sigmas * math.sqrt(squares[x] / count[x])
                low[x], high[x] = max(low[x], mean[x] - reach), min(high[x], mean[x] + reach)
        for x in range(n):
            out[y, x], kept[y, x] = mean[x], count[x]


def clipped_stack(frames, sigmas, iterations):
    out, kept = np.empty(frames.shape[1:]), np.empty(frames.shape[1:], np.int64)
    _clipped_stack(frames, sigmas, iterations, out, kept)
    return out, kept


@serial
def _shortest_paths(indptr, indices, lengths, source, distance):
    """The binary heap is two arrays, counted from 1."""
    keys, nodes = np.empty(len(indices) + 3), np.empty(len(indices) + 3, u32)
    one = size = u64(1)
    distance[:] = np.inf
    distance[source] = keys[1] = 0.0
    nodes[1] = source
    while size:
        reached, node, key, last = keys[1], nodes[1], keys[size], nodes[size]
        size -= one
        at, child = one, u64(2)
        while child <= size:
            child += u64(keys[child + one] < keys[child])
            if keys[child] >= key:
                break
            keys[at], nodes[at] = keys[child], nodes[child]
            at, child = child, child + child
        keys[at], nodes[at] = key, last
        if reached > distance[node]:
            continue
        for edge in range(u64(indptr[node]), u64(indptr[node + one])):
            neighbour, candidate = u32(indices[edge]), reached + lengths[edge]
            if candidate < distance[neighbour]:
                distance[neighbour] = candidate
                size += one
                at = size
                while at > one and keys[at >> one] > candidate:
                    keys[at], nodes[at] = keys[at >> one], nodes[at >> one]
                    at >>= one
                keys[at], nodes[at] = candidate, neighbour


@threaded
def _dijkstra(indptr, indices, lengths, sources, out):
    for s in prange(len(sources)):
        _shortest_paths(indptr, indices, lengths, sources[s], out[s])


def dijkstra(indptr, indices, lengths, sources):
    out = np.empty((len(sources), len(indptr) - 1))
    _dijkstra(indptr, indices, lengths, sources, out)
    return out


@inlined
def _find_root(parent, node):
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@serial
def _provisional_labels(mask, labels, parent):
    used, previous = 0, np.zeros(mask.shape[1], u32)
    for y in range(len(mask)):
        row, own, left = mask[y], labels[y], u32(0)
        for x in range(len(row)):
            above = previous[x]
            if not row[x]:
                left = u32(0)
            elif above == 0:
                if left == 0:
                    used += 1
                    parent[used] = left = u32(used)
            elif left == 0:
                left = above
            elif left != above:
                a, b = _find_root(parent, above), _find_root(parent, left)
                parent[max(a, b)] = left = min(a, b)
            own[x] = left
        previous = own
    final, count = np.zeros(used + 1, u32), 0
    for label in range(1, used + 1):
        if parent[label] == label:
            count += 1
            final[label] = count
        else:
            final[label] = final[parent[label]]
    return final, count


@threaded
def _relabel(labels, final):
    for i in prange(len(labels)):
        labels[i] = final[labels[i]]


def label_regions(mask):
    labels = np.empty(mask.shape, u32)
    final, count = _provisional_labels(mask, labels, np.empty(mask.size + 1, u32))
    _relabel(labels.ravel(), final)
    return labels.view(i32), count


@threaded
def _garch(residuals, parameters, variance, likelihood):
    for s in prange(len(residuals)):
        omega, alpha, gamma, beta = parameters[s, 0], parameters[s, 1], parameters[s, 2], parameters[s, 3]
        row, out, total = residuals[s], variance[s], 0.0
        current = omega / (1 - alpha - gamma / 2 - beta)
        for t in range(len(row)):
            square = row[t] * row[t]
            out[t] = current
            total += math.log(current) + square / current
            current = omega + (alpha + gamma * (row[t] < 0)) * square + beta * current
        likelihood[s] = -0.5 * (total + len(row) * math.log(2 * math.pi))


def garch(residuals, parameters):
    variance, likelihood = np.empty_like(residuals), np.empty(len(residuals))
    _garch(residuals, parameters, variance, likelihood)
    return variance, likelihood


@serial
def _tau_b(x, y):
    balance = differ_x = differ_y = 0
    for i in range(len(x)):
        xi, yi, xs, ys = x[i], y[i], x[i + 1 :], y[i + 1 :]
        for j in range(len(xs)):
            product = (xi - xs[j]) * (yi - ys[j])
            balance += np.int64(product > 0) - np.int64(product < 0)
            differ_x += xi != xs[j]
            differ_y += yi != ys[j]
    return balance / math.sqrt(differ_x * differ_y)


@threaded
def _kendall(columns, first, second, tau):
    for pair in prange(len(first)):
        a, b = first[pair], second[pair]
        tau[a, b] = tau[b, a] = _tau_b(columns[a], columns[b])


def kendall(table):
    tau = np.eye(table.shape[1])
    _kendall(np.ascontiguousarray(table.T), *np.tril_indices(len(tau), -1), tau)
    return tau


@threaded
def _kirchhoff(traces, source_x, receiver_x, image_x, slowness, image):
    """Times are in samples. The square roots have a loop of their own, which vectorises."""
    count, samples = traces.shape
    depth = len(slowness)
    for ix in prange(len(image_x)):
        column, positions, weights = image[ix], np.empty(depth), np.empty(depth)
        for trace in range(count):
            row, a, b = traces[trace], (image_x[ix] - source_x[trace]) ** 2, (image_x[ix] - receiver_x[trace]) ** 2
            for it in range(depth):
                steps = np.float64(i32(it))
                vertical = 0.25 * steps * steps
                position = math.sqrt(vertical + a * slowness[it]) + math.sqrt(vertical + b * slowness[it])
                positions[it], weights[it] = position, steps / position
            for it in range(1, depth):
                sample = np.int64(positions[it])
                if sample < samples - 1:
                    near, far = row[u64(sample)], row[u64(sample + 1)]
                    column[it] += (near + (positions[it] - sample) * (far - near)) * weights[it]


def kirchhoff(traces, source_x, receiver_x, image_x, velocity, dt):
    image = np.zeros((len(image_x), len(velocity)))
    _kirchhoff(traces, source_x, receiver_x, image_x, (velocity * dt) ** -2, image)
    return image


@serial
def ising(spins, beta, draws):
    """What does not depend on the row's other spins is worked out ahead, and the flip needs no branch."""
    rows, columns = spins.shape
    likely, rare = np.exp(-4 * beta), np.exp(-8 * beta)
    magnetisation, limits = np.empty(len(draws)), np.empty(columns, np.int8)
    for sweep in range(len(draws)):
        total = 0
        for i in range(rows):
            above, row, below, draw = spins[i - 1], spins[i], spins[(i + 1) % rows], draws[sweep, i]
            for j in range(columns):
                limits[j] = 2 * (draw[j] < likely) + 2 * (draw[j] < rare) - row[j] * (above[j] + below[j])
            left = np.int64(row[columns - 1])
            for j in range(columns):
                spin = np.int64(row[j])
                slack = limits[j] - spin * row[u64(j + 1 if j + 1 < columns else 0)]
                keep = (slack - spin * left) >> 63
                left = (-spin) ^ (keep & -2)
                row[j] = left
                total += left
        magnetisation[sweep] = total / spins.size
    return magnetisation


@threaded
def _nussinov(bases, min_loop, pairs, transposed):
    n = len(bases)
    for span in range(min_loop + 1, n):
        for start in prange(n - span):
            i = np.int64(start)
            j = i + span
            kind = bases[i] + bases[j]
            best = i32(pairs[i + 1, j - 1] + 1 if kind == 3 or kind == 5 else 0)
            row, column = pairs[i, i:j], transposed[j, i + 1 :]
            for k in range(span):
                best = max(best, i32(row[k] + column[k]))
            pairs[i, j] = transposed[j, i] = best


def nussinov(bases, min_loop):
    pairs = np.zeros((len(bases), len(bases)), i32)
    _nussinov(bases, min_loop, pairs, np.zeros(pairs.shape, i32))
    return pairs


@inlined
def _gate(x, opening, closing, dt):
    return x + dt * (opening * (1 - x) - closing * x)


@threaded
def _hodgkin_huxley(currents, dt, steps, parts, voltage, spikes):
    """Time is the outer loop, so that the cells' chains overlap. Three rates share one exponential."""
    for part in prange(parts):
        start, stop = len(currents) * part // parts, len(currents) * (part + 1) // parts
        size, drive, fired = stop - start, currents[start:stop], spikes[start:stop]
        vs, ms, hs, ns = np.full(size, -65.0), np.full(size, 0.053), np.full(size, 0.596), np.full(size, 0.318)
        rates = np.empty((4, size))
        for _ in range(steps):
            for cell in range(size):
                w = -(vs[cell] + 65)
                rates[0, cell], rates[1, cell] = math.exp(w / 10), math.exp(w / 18)
                rates[2, cell], rates[3, cell] = math.exp(w / 20), math.exp(w / 80)
            for cell in range(size):
                v, e = vs[cell], rates[0, cell]
                m = _gate(ms[cell], 0.1 * (v + 40) / (1 - e * math.exp(2.5)), 4 * rates[1, cell], dt)
                h = _gate(hs[cell], 0.07 * rates[2, cell], 1 / (1 + e * math.exp(3.0)), dt)
                n = _gate(ns[cell], 0.01 * (v + 55) / (1 - e * math.exp(1.0)), 0.125 * rates[3, cell], dt)
                ionic = 120 * m**3 * h * (v - 50) + 36 * n**4 * (v + 77) + 0.3 * (v + 54.387)
                new = v + dt * (drive[cell] - ionic)
                fired[cell] += (v < 0) & (new >= 0)
                vs[cell], ms[cell], hs[cell], ns[cell] = new, m, h, n
        voltage[start:stop] = vs


def hodgkin_huxley(currents, dt, steps):
    voltage, spikes = np.empty(len(currents)), np.zeros(len(currents), np.int64)
    _hodgkin_huxley(currents, dt, steps, get_num_threads(), voltage, spikes)
    return voltage, spikes


@threaded
def _forest(x, feature, threshold, left, right, value, out):
    """A block of rows descends one tree together, so that no step waits for the last or for a branch."""
    for block in prange((len(x) + 255) // 256):
        rows, own = x[block * 256 : block * 256 + 256], out[block * 256 : block * 256 + 256]
        nodes, active = np.empty(len(rows), u32), np.empty(len(rows), u32)
        for tree in range(len(feature)):
            features, thresholds, lefts, rights = feature[tree], threshold[tree], left[tree], right[tree]
            for i in range(len(rows)):
                nodes[i], active[i] = 0, i
            count = len(rows) if lefts[0] != -1 else 0
            while count:
                remaining = 0
                for slot in range(count):
                    i = active[slot]
                    node = nodes[i]
                    goes_left = rows[i, u32(features[node])] <= thresholds[node]
                    child = u32(rights[node] + goes_left * (lefts[node] - rights[node]))
                    nodes[i], active[u64(remaining)] = child, i
                    remaining += lefts[child] != -1
                count = remaining
            for i in range(len(rows)):
                own[i] += value[tree, nodes[i]]


def forest(x, feature, threshold, left, right, value):
    out = np.zeros(len(x))
    _forest(x, feature, threshold, left, right, value, out)
    return out / len(feature)


@serial
def _geoid_block(latitude, longitude, c, s, a, b, out):
    size = len(out)
    t, u, sectoral = np.sin(latitude), np.cos(latitude), np.ones(size)
    before, p, sum_c, sum_s = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    for m in range(len(c)):
        growth = math.sqrt(3.0 if m <= 1 else (2 * m + 1) / (2 * m))
        for i in range(size):
            sectoral[i] *= u[i] * growth if m else 1.0
            before[i], p[i], sum_c[i], sum_s[i] = 0.0, sectoral[i], c[m, m] * sectoral[i], s[m, m] * sectoral[i]
        for n in range(m + 1, len(c)):
            an, bn, cn, sn = a[m, n], b[m, n], c[n, m], s[n, m]
            for i in range(size):
                new = an * t[i] * p[i] - bn * before[i]
                before[i] = new
                sum_c[i] += cn * new
                sum_s[i] += sn * new
            before, p = p, before
        for i in range(size):
            out[i] += sum_c[i] * math.cos(m * longitude[i]) + sum_s[i] * math.sin(m * longitude[i])


@threaded
def geoid(latitude, longitude, c, s):
    a, b, out = np.empty(c.shape), np.empty(c.shape), np.zeros(len(latitude))
    for m in range(len(c)):
        for n in range(m + 1, len(c)):
            a[m, n] = math.sqrt((2 * n - 1) * (2 * n + 1) / ((n - m) * (n + m)))
            b[m, n] = math.sqrt((2 * n + 1) * (n + m - 1) * (n - m - 1) / ((n - m) * (n + m) * (2 * n - 3)))
    for block in prange((len(out) + 255) // 256):
        start, stop = block * 256, block * 256 + 256
        _geoid_block(latitude[start:stop], longitude[start:stop], c, s, a, b, out[start:stop])
    return out
