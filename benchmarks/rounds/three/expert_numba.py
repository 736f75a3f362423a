"""kernels.py as an expert would rewrite it for Numba, on the terms of workloads/expert_numba.py."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import get_num_threads, prange
from numba_tools import f32, inlined, one_blas_thread, serial, threaded, threaded_with_nans

from .kernels import CLOUD, NEIGHBOURS, SHADOW

i16, i32, u8, u32, u64 = np.int16, np.int32, np.uint8, np.uint32, np.uint64


@inlined
def _primitives(density, momentum, energy, gamma):
    inverse = 1 / density
    velocity = momentum * inverse
    pressure = (gamma - 1) * (energy - 0.5 * momentum * velocity)
    return velocity, pressure, abs(velocity) + math.sqrt(gamma * pressure * inverse)


@serial
def _rusanov(old, new, start, stop, gamma, dt):
    """The rows are density, momentum, energy, velocity, pressure and wave speed. Returns the greatest new speed."""
    faces, greatest = np.empty((3, 513)), 0
    mass, push, heat = faces[0], faces[1], faces[2]
    for at in range(start, stop, 512):
        n = min(512, stop - at)
        d, m, e, v, p, c = old[0, at:], old[1, at:], old[2, at:], old[3, at:], old[4, at:], old[5, at:]
        for i in range(n + 1):
            fastest = max(c[i], c[i + 1])
            mass[i] = m[i] + m[i + 1] - fastest * (d[i + 1] - d[i])
            push[i] = m[i] * v[i] + p[i] + m[i + 1] * v[i + 1] + p[i + 1] - fastest * (m[i + 1] - m[i])
            heat[i] = (e[i] + p[i]) * v[i] + (e[i + 1] + p[i + 1]) * v[i + 1] - fastest * (e[i + 1] - e[i])
        for row in range(3):
            before, after, face = old[row, at + 1 :], new[row, at + 1 :], faces[row]
            for i in range(n):
                after[i] = before[i] - 0.5 * dt * (face[i + 1] - face[i])
        greatest = max(greatest, _complete(new, at + 1, n, gamma))
    return greatest


@serial
def _complete(cells, at, n, gamma):
    """Positive floats are ordered as their bits are, and a maximum of integers vectorises."""
    d, m, e, v, p, c = cells[0, at:], cells[1, at:], cells[2, at:], cells[3, at:], cells[4, at:], cells[5, at:]
    greatest = 0
    for i in range(n):
        v[i], p[i], speed = _primitives(d[i], m[i], e[i], gamma)
        c[i] = speed
        greatest = max(greatest, np.float64(speed).view(np.int64))
    return greatest


@threaded
def _rusanov_step(old, new, gamma, dt, speeds):
    n, parts = old.shape[1] - 2, len(speeds)
    for part in prange(parts):
        speeds[part] = _rusanov(old, new, n * part // parts, n * (part + 1) // parts, gamma, dt)


@serial
def _shock_tube(old, new, gamma, courant, steps, speeds):
    n, time = old.shape[1] - 2, 0.0
    speeds[:] = _complete(old, 1, n, gamma)
    for _ in range(steps):
        for row in range(6):
            old[row, 0], old[row, n + 1] = old[row, 1], old[row, n]
        dt = courant / speeds.view(np.float64).max()
        _rusanov_step(old, new, gamma, dt, speeds)
        old, new, time = new, old, time + dt
    return old[:3, 1:-1], time


def shock_tube(state, gamma, courant, steps):
    old, new = np.empty((2, 6, state.shape[1] + 2))
    old[:3, 1:-1] = state
    return _shock_tube(old, new, gamma, courant, steps, np.empty(get_num_threads(), np.int64))


@threaded
def _rgb_to_hsv(rows, out):
    for y in prange(len(rows)):
        row, o = rows[y], out[y]
        for x in range(len(row) // 3):
            r, g, b = row[3 * x], row[3 * x + 1], row[3 * x + 2]
            value = max(r, g, b)
            chroma = value - min(r, g, b)
            rise = g - b if value == r else b - r if value == g else r - g
            base = f32(0) if value == r else f32(2) if value == g else f32(4)
            hue = (base + rise / (chroma if chroma > 0 else f32(1))) * f32(1 / 6)
            o[3 * x] = hue + f32(1) if hue < 0 else hue
            o[3 * x + 1] = chroma / (value if value > 0 else f32(1))
            o[3 * x + 2] = value


def rgb_to_hsv(rgb):
    out = np.empty_like(rgb)
    _rgb_to_hsv(rgb.reshape(len(rgb), -1), out.reshape(len(rgb), -1))
    return out


@serial
def _conv_pool_images(images, filters, bias, out):
    tall, wide, inputs, outputs = filters.shape
    height, width, run = 2 * out.shape[1], 2 * out.shape[2], wide * inputs
    matrix = filters.reshape(tall * run, outputs)
    patches, product = np.empty((height * width, tall * run), f32), np.empty((height * width, outputs), f32)
    for n in range(len(images)):
        pixels, flat = images[n].ravel(), patches.ravel()
        for y in range(height):
            for x in range(width):
                for v in range(tall):
                    source, target = (
                        u64(((y + v) * images.shape[2] + x) * inputs),
                        u64(((y * width + x) * tall + v) * run),
                    )
                    for k in range(u64(run)):
                        flat[target + k] = pixels[source + k]
        np.dot(patches, matrix, product)
        for y in range(height // 2):
            for x in range(width // 2):
                at = 2 * y * width + 2 * x
                a, b, c, d, o = product[at], product[at + 1], product[at + width], product[at + width + 1], out[n, y, x]
                for k in range(outputs):
                    o[k] = max(max(a[k], b[k], c[k], d[k]) + bias[k], f32(0))


@threaded
def _conv_pool(images, filters, bias, parts, out):
    for part in prange(parts):
        start, stop = len(images) * part // parts, len(images) * (part + 1) // parts
        _conv_pool_images(images[start:stop], filters, bias, out[start:stop])


def conv_pool(images, filters, bias):
    (batch, height, width, _), (tall, wide, _, outputs) = images.shape, filters.shape
    out = np.empty((batch, (height - tall + 1) // 2, (width - wide + 1) // 2, outputs), f32)
    with one_blas_thread():
        _conv_pool(images, filters, bias, get_num_threads(), out)
    return out


@threaded
def _transpose(a, out):
    for block in prange((len(a) + 63) // 64):
        for j in range(a.shape[1]):
            for i in range(block * 64, min(block * 64 + 64, len(a))):
                out[j, i] = a[i, j]


@threaded
def _spread_means(columns, order, out):
    samples, genes = columns.shape
    reference = np.zeros(genes)
    for block in prange((genes + 4095) // 4096):
        own = reference[block * 4096 : block * 4096 + 4096]
        for s in range(samples):
            column, ranked = columns[s], order[s, block * 4096 :]
            for i in range(len(own)):
                own[i] += column[u64(ranked[i])]
    for s in prange(samples):
        for i in range(genes):
            columns[s, u64(order[s, i])] = reference[i] / samples
    for i in prange(genes):
        for s in range(samples):
            out[i, s] = columns[s, i]


def quantile_norm(expression):
    """NumPy's vectorised sort is several times as fast as Numba's, and releases the GIL."""
    columns, out = np.empty(expression.shape[::-1]), np.empty_like(expression)
    order = np.empty(columns.shape, i32)
    _transpose(expression, columns)

    def rank(s):
        order[s] = np.argsort(columns[s])

    with ThreadPoolExecutor(get_num_threads()) as pool:
        list(pool.map(rank, range(len(columns))))
    _spread_means(columns, order, out)
    return out


@inlined
def _exp_of_negative(x):
    """Numba's exp is scalar, so this spells out a polynomial that vectorises."""
    t = max(x * 1.4426950408889634, -1000.0)
    n = np.floor(t + 0.5)
    r = (t - n) * 0.6931471805599453
    tail = 1 / 5040 + r * (1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800 + r / 479001600))))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * tail))))))
    return series * np.int64((np.int64(i32(n)) + 1023) << 52).view(np.float64)


@serial
def _density_at(point, samples, weights, scale):
    total = 0.0
    for i in range(len(samples)):
        total += weights[i] * _exp_of_negative(scale * (point - samples[i]) * (point - samples[i]))
    return total


@threaded
def kernel_density(samples, weights, grid):
    total = mean = squares = variance = 0.0
    for i in range(len(samples)):
        total += weights[i]
        mean += weights[i] * samples[i]
        squares += weights[i] * weights[i]
    for i in range(len(samples)):
        variance += weights[i] * (samples[i] - mean / total) ** 2
    bandwidth = math.sqrt(variance / total) * (squares / total**2) ** 0.2
    out, scale = np.empty(len(grid)), 1 / (total * bandwidth * math.sqrt(2 * math.pi))
    for g in prange(len(grid)):
        out[g] = scale * _density_at(grid[g], samples, weights, -0.5 / bandwidth**2)
    return out


@inlined
def _between(points, a, b):
    return points[b, 0] - points[a, 0], points[b, 1] - points[a, 1], points[b, 2] - points[a, 2]


@inlined
def _cross(a, b):
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def _dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _stiffness_row(out, e, i, scale, own, g0, g1, g2, g3):
    out[e, i, 0], out[e, i, 1] = scale * _dot(own, g0), scale * _dot(own, g1)
    out[e, i, 2], out[e, i, 3] = scale * _dot(own, g2), scale * _dot(own, g3)


@threaded
def _tetrahedra(nodes, elements, conductivity, stiffness, lumped):
    parts = len(lumped)
    for part in prange(parts):
        own = lumped[part]
        for e in range(u64(len(elements) * part // parts), u64(len(elements) * (part + 1) // parts)):
            n0, n1, n2, n3 = u32(elements[e, 0]), u32(elements[e, 1]), u32(elements[e, 2]), u32(elements[e, 3])
            a, b, c = _between(nodes, n0, n1), _between(nodes, n0, n2), _between(nodes, n0, n3)
            g1, g2, g3 = _cross(b, c), _cross(c, a), _cross(a, b)
            g0 = -g1[0] - g2[0] - g3[0], -g1[1] - g2[1] - g3[1], -g1[2] - g2[2] - g3[2]
            determinant = abs(_dot(a, g1))
            scale = conductivity[e] / (6 * determinant)
            _stiffness_row(stiffness, e, 0, scale, g0, g0, g1, g2, g3)
            _stiffness_row(stiffness, e, 1, scale, g1, g0, g1, g2, g3)
            _stiffness_row(stiffness, e, 2, scale, g2, g0, g1, g2, g3)
            _stiffness_row(stiffness, e, 3, scale, g3, g0, g1, g2, g3)
            for node in (n0, n1, n2, n3):
                own[node] += determinant / 24


def tetrahedra(nodes, elements, conductivity):
    stiffness, lumped = np.empty((len(elements), 4, 4)), np.zeros((get_num_threads(), len(nodes)))
    _tetrahedra(nodes, elements, conductivity, stiffness, lumped)
    return stiffness, lumped.sum(axis=0)


@threaded_with_nans
def _greenest(red, infrared, quality, highest, date, band):
    dates, height, width = red.shape
    for y in prange(height):
        top, when, shown = highest[y], np.empty(width, i32), band[y]
        for x in range(width):
            top[x], when[x], shown[x] = -2, 0, red[0, y, x]
        for t in range(dates):
            reds, infrareds, flags = red[t, y], infrared[t, y], quality[t, y]
            for x in range(width):
                raw, best, day, kept = reds[x], top[x], when[x], shown[x]
                r, n = f32(raw), f32(infrareds[x])
                ndvi = (n - r) / (n + r)
                better = (flags[x] & (CLOUD | SHADOW) == 0) & (raw > 0) & (ndvi > best)
                top[x], when[x], shown[x] = ndvi if better else best, i32(t) if better else day, raw if better else kept
        for x in range(width):
            top[x], date[y, x] = top[x] if top[x] > -2 else f32(np.nan), when[x]


def greenest(red, infrared, quality):
    out = tuple(np.empty(red.shape[1:], dtype) for dtype in (f32, np.int64, red.dtype))
    _greenest(red, infrared, quality, *out)
    return out


@threaded
def _sinkhorn(supply, demand, cost, scale, iterations, parts, plan):
    """Each iteration reads the matrix once: a row is used for both products while it is in the cache."""
    n, m = cost.shape
    u, v, sums = np.empty(n), np.empty(m), np.empty((parts, m))
    for j in range(m):
        v[j] = 1.0
    for i in prange(n):
        u[i] = 1.0
        for j in range(m):
            plan[i, j] = _exp_of_negative(scale * cost[i, j])
    for _ in range(iterations):
        for part in prange(parts):
            own = sums[part]
            own[:] = 0.0
            for i in range(n * part // parts, n * (part + 1) // parts):
                row, product = plan[i], 0.0
                for j in range(m):
                    product += row[j] * v[j]
                factor = u[i] = supply[i] / product
                for j in range(m):
                    own[j] += row[j] * factor
        for j in range(m):
            column = 0.0
            for k in range(parts):
                column += sums[k, j]
            v[j] = demand[j] / column
    total = 0.0
    for i in prange(n):
        row, costs, factor, spent = plan[i], cost[i], u[i], 0.0
        for j in range(m):
            row[j] *= factor * v[j]
            spent += row[j] * costs[j]
        total += spent
    return total


def sinkhorn(supply, demand, cost, regularisation, iterations):
    plan = np.empty_like(cost)
    return plan, _sinkhorn(supply, demand, cost, -1 / regularisation, iterations, get_num_threads(), plan)


@inlined
def _root(z):
    large = math.sqrt(0.5 * (math.sqrt(z.real * z.real + z.imag * z.imag) + abs(z.real)))
    small = 0.5 * z.imag / large
    return complex(large, small) if z.real >= 0 else complex(abs(small), math.copysign(large, z.imag))


@inlined
def _quotient(a, b):
    product, scale = a * b.conjugate(), 1 / (b.real * b.real + b.imag * b.imag)
    return complex(product.real * scale, product.imag * scale)


@inlined
def _complex_exp(z):
    size = math.exp(z.real)
    return complex(size * math.cos(z.imag), size * math.sin(z.imag))


@threaded
def _reflectivity(q, potential, thickness, damping, out):
    last = len(potential) - 1
    for i in prange(len(q)):
        square = 0.25 * q[i] * q[i]
        lower, amplitude = _root(square - potential[last]), 0j
        for layer in range(last, 0, -1):
            upper = _root(square - potential[layer - 1])
            fresnel = _quotient(upper - lower, upper + lower) * _complex_exp(upper * lower * damping[layer - 1])
            below = amplitude * _complex_exp(2j * lower * thickness[layer])
            amplitude, lower = _quotient(fresnel + below, 1 + fresnel * below), upper
        out[i] = amplitude.real**2 + amplitude.imag**2


def reflectivity(q, density, thickness, roughness):
    out = np.empty(len(q))
    _reflectivity(q, 4 * np.pi * (density - density[0]), thickness, -2 * roughness**2, out)
    return out


@threaded
def _bond_risk(maturity, coupon, tenors, rates, slopes, frequency, out):
    """A bond's dates are in order, so the search along the curve goes on from the last one."""
    for bond in prange(len(maturity)):
        payment, knot = 100 * coupon[bond] / frequency, len(tenors) - 1
        price = duration = convexity = 0.0
        for period in range(math.ceil(maturity[bond] * frequency)):
            t = maturity[bond] - period / frequency
            while knot > 0 and tenors[u64(knot)] > t:
                knot -= 1
            rate = rates[u64(knot)] + slopes[u64(knot)] * max(t - tenors[u64(knot)], 0.0)
            present = (payment if period else payment + 100) * math.exp(-rate * t)
            price += present
            duration += present * t
            convexity += present * t * t
        out[0, bond], out[1, bond], out[2, bond] = price, duration / price, convexity / price


def bond_risk(maturity, coupon, tenors, zero_rates, frequency):
    out, slopes = np.empty((3, len(maturity))), np.append(np.diff(zero_rates) / np.diff(tenors), 0)
    _bond_risk(maturity, coupon, tenors, zero_rates, slopes, frequency, out)
    return tuple(out)


@threaded
def clustering(indptr, indices):
    coefficient = np.zeros(len(indptr) - 1)
    for node in prange(len(coefficient)):
        start, stop, links = u64(indptr[node]), u64(indptr[node + 1]), 0
        for edge in range(start, stop):
            neighbour = u32(indices[edge])
            a, b, end = start, u64(indptr[neighbour]), u64(indptr[neighbour + 1])
            while a < stop and b < end:
                x, y = indices[a], indices[b]
                links += x == y
                a += u64(x <= y)
                b += u64(x >= y)
        degree = indptr[node + 1] - indptr[node]
        if degree > 1:
            coefficient[node] = links / (degree * (degree - 1))
    return coefficient


@serial
def _sort_by_cell(position, mass, side, scale):
    cell, starts = np.empty(len(mass), np.int64), np.zeros(side**3 + 2, np.int64)
    for i in range(len(mass)):
        cx, cy, cz = int(position[i, 0] * scale), int(position[i, 1] * scale), int(position[i, 2] * scale)
        cell[i] = (cx * side + cy) * side + cz
        starts[cell[i] + 2] += 1
    starts, order, packed = np.cumsum(starts), np.empty(len(mass), np.int64), np.empty((4, len(mass)))
    for i in range(len(mass)):
        at = starts[cell[i] + 1]
        starts[cell[i] + 1] += 1
        order[at], packed[3, at] = i, mass[i]
        for axis in range(3):
            packed[axis, at] = position[i, axis]
    return starts, order, packed


@threaded
def sph_density(position, mass, h, box):
    """Each cell's particles are kept together, and its neighbours are gathered once for all of them."""
    side = int(box / (2 * h))
    starts, order, packed = _sort_by_cell(position, mass, side, side / box)
    density = np.empty(len(mass))
    for column in prange(side * side):
        cx, cy, near = np.int64(column) // side, np.int64(column) % side, np.empty((4, len(mass)))
        x, y, z, m = near[0], near[1], near[2], near[3]
        for cz in range(side):
            count = 0
            for a in range(max(cx - 1, 0), min(cx + 2, side)):
                for b in range(max(cy - 1, 0), min(cy + 2, side)):
                    base = (a * side + b) * side
                    for j in range(starts[base + max(cz - 1, 0)], starts[base + min(cz + 2, side)]):
                        x[count], y[count], z[count], m[count] = packed[0, j], packed[1, j], packed[2, j], packed[3, j]
                        count += 1
            cell = (cx * side + cy) * side + cz
            for i in range(starts[cell], starts[cell + 1]):
                xi, yi, zi, total = packed[0, i], packed[1, i], packed[2, i], 0.0
                for j in range(count):
                    q = math.sqrt((xi - x[j]) ** 2 + (yi - y[j]) ** 2 + (zi - z[j]) ** 2) / h
                    outer = max(2 - q, 0.0)
                    total += m[j] * (1 + q * q * (0.75 * q - 1.5) if q < 1 else 0.25 * outer * outer * outer)
                density[order[i]] = total / (math.pi * h**3)
    return density


@serial
def echo_cancel(far, microphone, taps, mu):
    """The weights are kept in reverse, and each update is fused with the next sample's sums."""
    weights, error, gain = np.zeros(taps), np.zeros(len(far)), 0.0
    previous = far[:taps]
    for n in range(taps - 1, len(far)):
        window, estimate, power = far[n - taps + 1 : n + 1], 0.0, 1e-6
        for k in range(taps):
            weight, sample = weights[k] + gain * previous[k], window[k]
            weights[k] = weight
            estimate += weight * sample
            power += sample * sample
        error[n] = microphone[n] - estimate
        gain, previous = mu * error[n] / power, window
    return error, (weights + gain * previous)[::-1].copy()


@threaded
def disparity(left, right, radius, levels):
    """Every window is summed in full, but a whole row at a time. The costs fit 16 bits up to a radius of 5."""
    height, width = left.shape
    out = np.zeros((height, width), u8)
    for y in prange(radius, height - radius):
        cost, least = np.empty(width, i16), np.full(width, 32767, i16)
        for d in range(min(levels, width - 2 * radius)):
            n = width - 2 * radius - d
            for x in range(n):
                cost[x] = 0
            for v in range(np.int64(y) - radius, np.int64(y) + radius + 1):
                for u in range(2 * radius + 1):
                    a, b = left[v, u + d :], right[v, u:]
                    for x in range(n):
                        cost[x] += u8(max(a[x], b[x]) - min(a[x], b[x]))
            lowest, chosen = least[d:], out[y, radius + d :]
            for x in range(n):
                new, old, level = cost[x], lowest[x], chosen[x]
                lowest[x], chosen[x] = min(new, old), u8(d) if new < old else level
    return out


@threaded
def _receivers(elevation, receiver):
    rows, columns = elevation.shape
    for row in prange(rows):
        i, steepest, own = np.int64(row), np.zeros(columns), receiver[row]
        own[:] = -1
        for di, dj in NEIGHBOURS:
            if 0 <= i + di < rows:
                first, scale = max(-dj, 0), 1 / math.hypot(di, dj)
                here, there = elevation[i, first:], elevation[i + di, first + dj :]
                slopes, targets, base = steepest[first:], own[first:], (i + di) * columns + first + dj
                for j in range(columns - abs(dj)):
                    slope, best, target = (here[j] - there[j]) * scale, slopes[j], targets[j]
                    slopes[j], targets[j] = max(slope, best), i32(base + j) if slope > best else target


@serial
def _accumulate(receiver, donors, area):
    for cell in range(len(receiver)):
        if receiver[cell] >= 0:
            donors[u32(receiver[cell])] += 1
    for source in range(len(receiver)):
        cell = u32(source)
        while donors[cell] == 0 and receiver[cell] >= 0:
            donors[cell], target = 255, u32(receiver[cell])
            area[target] += area[cell]
            donors[target] -= 1
            cell = target


def flow_accumulation(elevation):
    receiver, area = np.empty(elevation.shape, i32), np.ones(elevation.shape, i32)
    _receivers(elevation, receiver)
    _accumulate(receiver.ravel(), np.zeros(elevation.size, u8), area.ravel())
    return area


@serial
def _offer(old, new, taken, value, weight, start, stop):
    middle = min(max(start, weight), stop)
    for room in range(u64(start), u64(middle)):
        new[room], taken[room] = old[room], False
    lighter, without, best, flags = old[max(middle - weight, 0) :], old[middle:], new[middle:], taken[middle:]
    for j in range(stop - middle):
        candidate, kept = lighter[j] + value, without[j]
        best[j], flags[j] = max(candidate, kept), candidate > kept


@threaded
def _offer_in_parts(old, new, taken, value, weight, parts):
    for part in prange(parts):
        _offer(old, new, taken, value, weight, len(old) * part // parts, len(old) * (part + 1) // parts)


@serial
def _knapsack(values, weights, capacity, parts, taken):
    """With two rows in turn, the rooms are independent."""
    old, new = np.zeros(capacity + 1, np.int64), np.empty(capacity + 1, np.int64)
    for item in range(len(values)):
        _offer_in_parts(old, new, taken[item], values[item], weights[item], parts)
        old, new = new, old
    chosen, room = np.zeros(len(values), np.bool_), capacity
    for item in range(len(values) - 1, -1, -1):
        if taken[item, room]:
            chosen[item] = True
            room -= weights[item]
    return chosen, old[capacity]


def knapsack(values, weights, capacity):
    return _knapsack(values, weights, capacity, get_num_threads(), np.empty((len(values), capacity + 1), np.bool_))


@serial
def _push_block(position, velocity, half, dt, steps):
    """Time is the outer loop, so that the particles fill the vectors."""
    xs, ys, zs = position[:, 0].copy(), position[:, 1].copy(), position[:, 2].copy()
    vxs, vys, vzs = velocity[:, 0].copy(), velocity[:, 1].copy(), velocity[:, 2].copy()
    for _ in range(steps):
        for p in range(len(xs)):
            x, y, z, vx, vy, vz = xs[p], ys[p], zs[p], vxs[p], vys[p], vzs[p]
            r2 = x * x + y * y + z * z
            scale = -half / (r2 * r2 * math.sqrt(r2))
            tx, ty, tz = 3 * x * z * scale, 3 * y * z * scale, (3 * z * z - r2) * scale
            s = 2 / (1 + tx * tx + ty * ty + tz * tz)
            ux, uy, uz = vx + vy * tz - vz * ty, vy + vz * tx - vx * tz, vz + vx * ty - vy * tx
            vx += s * (uy * tz - uz * ty)
            vy += s * (uz * tx - ux * tz)
            vz += s * (ux * ty - uy * tx)
            xs[p], ys[p], zs[p], vxs[p], vys[p], vzs[p] = x + dt * vx, y + dt * vy, z + dt * vz, vx, vy, vz
    for p in range(len(xs)):
        position[p, 0], position[p, 1], position[p, 2] = xs[p], ys[p], zs[p]
        velocity[p, 0], velocity[p, 1], velocity[p, 2] = vxs[p], vys[p], vzs[p]


@threaded
def boris(position, velocity, charge_to_mass, dt, steps):
    for block in prange((len(position) + 127) // 128):
        start, stop = block * 128, block * 128 + 128
        _push_block(position[start:stop], velocity[start:stop], 0.5 * charge_to_mass * dt, dt, steps)


@serial
def _isotonic(y, weights, total, mass, end, fit):
    """Blocks hold weighted sums, so that pooling needs no division."""
    one, blocks = u64(1), u64(0)
    for i in range(len(y)):
        s, w = y[i] * weights[i], weights[i]
        while blocks and total[blocks - one] * w >= s * mass[blocks - one]:
            blocks -= one
            s += total[blocks]
            w += mass[blocks]
        total[blocks], mass[blocks], end[blocks] = s, w, i + 1
        blocks += one
    start = 0
    for block in range(blocks):
        fit[start : end[block]] = total[block] / mass[block]
        start = end[block]


def isotonic(y, weights):
    fit = np.empty_like(y)
    _isotonic(y, weights, np.empty_like(y), np.empty_like(y), np.empty(len(y), np.int64), fit)
    return fit


@threaded
def _coulomb_matrix(centres, exponents, density, first, second, out):
    pairs = len(first)
    sums, factors, charges, middles = np.empty(pairs), np.empty(pairs), np.empty(pairs), np.empty((3, pairs))
    for pair in range(pairs):
        i, j = first[pair], second[pair]
        a, b, apart = exponents[i], exponents[j], _between(centres, i, j)
        sums[pair] = a + b
        factors[pair] = (4 * a * b / math.pi**2) ** 0.75 * math.exp(-a * b / (a + b) * _dot(apart, apart)) / (a + b)
        charges[pair] = (1 if i == j else 2) * density[i, j] * factors[pair]
        for axis in range(3):
            middles[axis, pair] = (a * centres[i, axis] + b * centres[j, axis]) / (a + b)
    for bra in prange(pairs):
        p, x, y, z, total = sums[bra], middles[0, bra], middles[1, bra], middles[2, bra], 0.0
        roots, scales = np.empty(pairs), np.empty(pairs)
        for ket in range(pairs):
            q, r2 = sums[ket], (x - middles[0, ket]) ** 2 + (y - middles[1, ket]) ** 2 + (z - middles[2, ket]) ** 2
            roots[ket] = math.sqrt(max(p * q / (p + q) * r2, 1e-20))
            scales[ket] = charges[ket] / (roots[ket] * math.sqrt(p + q))
        for ket in range(pairs):
            total += scales[ket] * math.erf(roots[ket])
        out[first[bra], second[bra]] = out[second[bra], first[bra]] = math.pi**3 * factors[bra] * total


def coulomb_matrix(centres, exponents, density):
    out = np.empty_like(density)
    _coulomb_matrix(centres, exponents, density, *np.tril_indices(len(out)), out)
    return out


@serial
def _cast_block(origins, directions, vertices, faces, hit, distance):
    """Triangles are the outer loop, so that the rays fill the vectors."""
    ox, oy, oz = origins[:, 0].copy(), origins[:, 1].copy(), origins[:, 2].copy()
    dx, dy, dz = directions[:, 0].copy(), directions[:, 1].copy(), directions[:, 2].copy()
    for face in range(len(faces)):
        a = faces[face, 0]
        edge1, edge2 = _between(vertices, a, faces[face, 1]), _between(vertices, a, faces[face, 2])
        x, y, z = vertices[a, 0], vertices[a, 1], vertices[a, 2]
        for ray in range(len(hit)):
            direction, offset = (dx[ray], dy[ray], dz[ray]), (ox[ray] - x, oy[ray] - y, oz[ray] - z)
            p, q = _cross(direction, edge2), _cross(offset, edge1)
            determinant = _dot(edge1, p)
            inverse = 1 / determinant
            u, v, t = _dot(offset, p) * inverse, _dot(direction, q) * inverse, _dot(edge2, q) * inverse
            nearest, found = distance[ray], hit[ray]
            closer = (abs(determinant) >= 1e-12) & (u >= 0) & (v >= 0) & (u + v <= 1) & (t > 0) & (t < nearest)
            hit[ray], distance[ray] = face if closer else found, t if closer else nearest


@threaded
def _ray_cast(origins, directions, vertices, faces, hit, distance):
    for block in prange((len(hit) + 255) // 256):
        a, b = block * 256, block * 256 + 256
        _cast_block(origins[a:b], directions[a:b], vertices, faces, hit[a:b], distance[a:b])


def ray_cast(origins, directions, vertices, faces):
    hit, distance = np.full(len(origins), -1), np.full(len(origins), np.inf)
    _ray_cast(origins, directions, vertices, faces, hit, distance)
    return hit, distance
