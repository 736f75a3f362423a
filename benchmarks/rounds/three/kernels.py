"""Round three: twenty workloads written without a look at the compiler. Ten are whole-array NumPy, and ten loops."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def _euler_flux(state, gamma):
    density, momentum, energy = state
    velocity = momentum / density
    pressure = (gamma - 1) * (energy - 0.5 * momentum * velocity)
    flux = np.stack((momentum, momentum * velocity + pressure, (energy + pressure) * velocity))
    return flux, np.abs(velocity) + np.sqrt(gamma * pressure / density)


def shock_tube(state, gamma, courant, steps):
    """Euler's equations by Rusanov's flux, with open ends. Returns the state and the time, for cells of unit width."""
    time = 0.0
    for _ in range(steps):
        padded = np.pad(state, ((0, 0), (1, 1)), mode="edge")
        flux, speed = _euler_flux(padded, gamma)
        fastest = np.maximum(speed[:-1], speed[1:])
        faces = 0.5 * (flux[:, :-1] + flux[:, 1:]) - 0.5 * fastest * np.diff(padded, axis=1)
        dt = courant / speed.max()
        state = state - dt * np.diff(faces, axis=1)
        time += dt
    return state, time


def rgb_to_hsv(rgb):
    r, g, b = rgb[..., 0], rgb[..., 1], rgb[..., 2]
    value = rgb.max(axis=-1)
    chroma = value - rgb.min(axis=-1)
    safe = np.where(chroma > 0, chroma, 1)
    sector = np.select([value == r, value == g], [(g - b) / safe, 2 + (b - r) / safe], 4 + (r - g) / safe)
    saturation = chroma / np.where(value > 0, value, 1)
    return np.stack((sector / 6 % 1, saturation, value), axis=-1)


def conv_pool(images, filters, bias):
    """Convolution, ReLU and 2 x 2 max pooling. Images are (batch, y, x, in), and filters (y, x, in, out)."""
    windows = sliding_window_view(images, filters.shape[:2], axis=(1, 2))
    active = np.maximum(np.tensordot(windows, filters, axes=((4, 5, 3), (0, 1, 2))) + bias, 0)
    batch, height, width, channels = active.shape
    return active.reshape(batch, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))


def quantile_norm(expression):
    """Give every sample, which is a column, the same distribution over the genes."""
    order = np.argsort(expression, axis=0)
    reference = np.take_along_axis(expression, order, axis=0).mean(axis=1)
    out = np.empty_like(expression)
    np.put_along_axis(out, order, reference[:, None], axis=0)
    return out


def kernel_density(samples, weights, grid):
    """A weighted Gaussian estimate, with Scott's bandwidth."""
    weights = weights / weights.sum()
    mean = np.average(samples, weights=weights)
    bandwidth = np.sqrt(np.average((samples - mean) ** 2, weights=weights)) * np.sum(weights**2) ** 0.2
    z = (grid[:, None] - samples) / bandwidth
    return np.exp(-0.5 * z**2) @ weights / (bandwidth * np.sqrt(2 * np.pi))


SHAPE_GRADIENTS = np.array([[-1.0, 1.0, 0.0, 0.0], [-1.0, 0.0, 1.0, 0.0], [-1.0, 0.0, 0.0, 1.0]])


def tetrahedra(nodes, elements, conductivity):
    """Linear finite elements for heat flow: each element's stiffness matrix, and each node's lumped volume."""
    corners = nodes[elements]
    jacobian = corners[:, 1:] - corners[:, :1]
    volume = np.abs(np.linalg.det(jacobian)) / 6
    gradients = np.linalg.inv(jacobian) @ SHAPE_GRADIENTS
    stiffness = np.einsum("e,eki,ekj->eij", conductivity * volume, gradients, gradients)
    lumped = np.zeros(len(nodes))
    np.add.at(lumped, elements, volume[:, None] / 4)
    return stiffness, lumped


CLOUD, SHADOW = 1 << 3, 1 << 4


def greenest(red, infrared, quality):
    """From scenes that are (date, y, x): each pixel's highest clear NDVI, or NaN, with its date and red band."""
    r, n = red.astype(np.float32), infrared.astype(np.float32)
    clear = (quality & (CLOUD | SHADOW) == 0) & (red > 0)
    ndvi = np.where(clear, (n - r) / (n + r), -np.inf)
    date = ndvi.argmax(axis=0)
    return np.where(clear.any(axis=0), ndvi.max(axis=0), np.nan), date, np.take_along_axis(red, date[None], axis=0)[0]


def sinkhorn(supply, demand, cost, regularisation, iterations):
    """The entropic optimal transport plan, and its cost."""
    gibbs = np.exp(-cost / regularisation)
    u, v = np.ones_like(supply), np.ones_like(demand)
    for _ in range(iterations):
        u = supply / (gibbs @ v)
        v = demand / (gibbs.T @ u)
    plan = u[:, None] * gibbs * v
    return plan, np.sum(plan * cost)


def reflectivity(q, density, thickness, roughness):
    """Parratt's recursion for X-rays or neutrons on rough layers, listed from the air to the substrate."""
    k = np.sqrt((q[:, None] / 2) ** 2 - 4 * np.pi * (density - density[0]))
    upper, lower = k[:, :-1], k[:, 1:]
    fresnel = (upper - lower) / (upper + lower) * np.exp(-2 * upper * lower * roughness**2)
    amplitude = fresnel[:, -1]
    for layer in range(len(density) - 2, 0, -1):
        below = amplitude * np.exp(2j * k[:, layer] * thickness[layer])
        amplitude = (fresnel[:, layer - 1] + below) / (1 + fresnel[:, layer - 1] * below)
    return np.abs(amplitude) ** 2


def bond_risk(maturity, coupon, tenors, zero_rates, frequency):
    """Each bond's price, duration and convexity on a curve of continuously compounded rates."""
    periods = np.arange(int(np.ceil(maturity.max() * frequency)))
    times = maturity[:, None] - periods / frequency
    flows = np.where(times > 0, 100 * coupon[:, None] / frequency, 0.0)
    flows[:, 0] += 100
    present = flows * np.exp(-np.interp(times, tenors, zero_rates) * times)
    price = present.sum(axis=1)
    return price, (present * times).sum(axis=1) / price, (present * times**2).sum(axis=1) / price


def clustering(indptr, indices):
    """Each node's clustering coefficient, in an undirected graph whose lists of neighbours are sorted."""
    coefficient = np.zeros(len(indptr) - 1)
    for node in range(len(coefficient)):
        start, stop = indptr[node], indptr[node + 1]
        links = 0
        for neighbour in indices[start:stop]:
            a, b = start, indptr[neighbour]
            while a < stop and b < indptr[neighbour + 1]:
                if indices[a] < indices[b]:
                    a += 1
                elif indices[a] > indices[b]:
                    b += 1
                else:
                    links += 1
                    a += 1
                    b += 1
        degree = stop - start
        if degree > 1:
            coefficient[node] = links / (degree * (degree - 1))
    return coefficient


def _cubic_spline(q):
    if q < 1:
        return 1 - 1.5 * q**2 + 0.75 * q**3
    return 0.25 * (2 - q) ** 3


def sph_density(position, mass, h, box):
    """Smoothed-particle densities in a closed cube, with neighbours found through linked cells."""
    n, side = len(mass), int(box / (2 * h))
    cell = (position * (side / box)).astype(np.int64)
    head, following = np.full((side, side, side), -1), np.empty(n, np.int64)
    for i in range(n):
        following[i] = head[cell[i, 0], cell[i, 1], cell[i, 2]]
        head[cell[i, 0], cell[i, 1], cell[i, 2]] = i
    density = np.zeros(n)
    for i in range(n):
        for cx in range(max(cell[i, 0] - 1, 0), min(cell[i, 0] + 2, side)):
            for cy in range(max(cell[i, 1] - 1, 0), min(cell[i, 1] + 2, side)):
                for cz in range(max(cell[i, 2] - 1, 0), min(cell[i, 2] + 2, side)):
                    j = head[cx, cy, cz]
                    while j >= 0:
                        r2 = 0.0
                        for axis in range(3):
                            r2 += (position[i, axis] - position[j, axis]) ** 2
                        if r2 < 4 * h * h:
                            density[i] += mass[j] * _cubic_spline(math.sqrt(r2) / h)
                        j = following[j]
    return density / (math.pi * h**3)


def echo_cancel(far, microphone, taps, mu):
    """A normalised least-mean-squares filter. Returns what is left of the microphone's signal, and the weights."""
    weights, error = np.zeros(taps), np.zeros(len(far))
    for n in range(taps - 1, len(far)):
        estimate, power = 0.0, 1e-6
        for k in range(taps):
            estimate += weights[k] * far[n - k]
            power += far[n - k] ** 2
        error[n] = microphone[n] - estimate
        for k in range(taps):
            weights[k] += mu * error[n] / power * far[n - k]
    return error, weights


def disparity(left, right, radius, levels):
    """Stereo block matching, by the least sum of absolute differences."""
    height, width = left.shape
    out = np.zeros((height, width), np.uint8)
    for y in range(radius, height - radius):
        for x in range(radius, width - radius):
            least = 1 << 30
            for d in range(min(levels, x - radius + 1)):
                cost = 0
                for v in range(y - radius, y + radius + 1):
                    for u in range(x - radius, x + radius + 1):
                        cost += abs(np.int32(left[v, u]) - np.int32(right[v, u - d]))
                if cost < least:
                    least = cost
                    out[y, x] = d
    return out


NEIGHBOURS = ((-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1))


def flow_accumulation(elevation):
    """How many cells drain through each one, if each drains to the steepest of its eight neighbours."""
    rows, columns = elevation.shape
    receiver, donors = np.full(rows * columns, -1), np.zeros(rows * columns, np.uint8)
    for i in range(rows):
        for j in range(columns):
            steepest, target = 0.0, -1
            for di, dj in NEIGHBOURS:
                if 0 <= i + di < rows and 0 <= j + dj < columns:
                    slope = float(elevation[i, j] - elevation[i + di, j + dj]) / math.hypot(di, dj)
                    if slope > steepest:
                        steepest, target = slope, (i + di) * columns + j + dj
            if target >= 0:
                receiver[i * columns + j] = target
                donors[target] += 1
    area = np.ones(rows * columns, np.int32)
    for source in np.flatnonzero(donors == 0):
        cell = source
        while donors[cell] == 0 and receiver[cell] >= 0:
            area[receiver[cell]] += area[cell]
            cell = receiver[cell]
            donors[cell] -= 1
    return area.reshape(rows, columns)


def knapsack(values, weights, capacity):
    """The most valuable choice of items that fits, and its value."""
    best, taken = np.zeros(capacity + 1, np.int64), np.zeros((len(values), capacity + 1), np.bool_)
    for item in range(len(values)):
        for room in range(capacity, weights[item] - 1, -1):
            candidate = best[room - weights[item]] + values[item]
            if candidate > best[room]:
                best[room] = candidate
                taken[item, room] = True
    chosen, room = np.zeros(len(values), np.bool_), capacity
    for item in range(len(values) - 1, -1, -1):
        if taken[item, room]:
            chosen[item] = True
            room -= weights[item]
    return chosen, best[capacity]


def _dipole_field(x, y, z):
    r2 = x * x + y * y + z * z
    scale = -1 / (r2 * r2 * math.sqrt(r2))
    return 3 * x * z * scale, 3 * y * z * scale, (3 * z * z - r2) * scale


def boris(position, velocity, charge_to_mass, dt, steps):
    """Push charged particles through a planet's dipole field, in place."""
    half = 0.5 * charge_to_mass * dt
    for p in range(len(position)):
        x, y, z = position[p]
        vx, vy, vz = velocity[p]
        for _ in range(steps):
            bx, by, bz = _dipole_field(x, y, z)
            tx, ty, tz = half * bx, half * by, half * bz
            s = 2 / (1 + tx * tx + ty * ty + tz * tz)
            ux, uy, uz = vx + vy * tz - vz * ty, vy + vz * tx - vx * tz, vz + vx * ty - vy * tx
            vx += s * (uy * tz - uz * ty)
            vy += s * (uz * tx - ux * tz)
            vz += s * (ux * ty - uy * tx)
            x, y, z = x + dt * vx, y + dt * vy, z + dt * vz
        position[p, 0], position[p, 1], position[p, 2] = x, y, z
        velocity[p, 0], velocity[p, 1], velocity[p, 2] = vx, vy, vz


def isotonic(y, weights):
    """The closest non-decreasing fit, by pooling adjacent violators."""
    n = len(y)
    level, mass, end = np.empty(n), np.empty(n), np.empty(n, np.int64)
    top = -1
    for i in range(n):
        top += 1
        level[top], mass[top] = y[i], weights[i]
        while top > 0 and level[top - 1] >= level[top]:
            pooled = mass[top - 1] + mass[top]
            level[top - 1] = (mass[top - 1] * level[top - 1] + mass[top] * level[top]) / pooled
            mass[top - 1] = pooled
            top -= 1
        end[top] = i + 1
    fit, start = np.empty(n), 0
    for block in range(top + 1):
        fit[start : end[block]] = level[block]
        start = end[block]
    return fit


def _boys(t):
    if t < 1e-10:
        return 1 - t / 3
    return 0.5 * math.sqrt(math.pi / t) * math.erf(math.sqrt(t))


def _gaussian_product(centres, exponents, i, j):
    a, b = exponents[i], exponents[j]
    r2 = 0.0
    for axis in range(3):
        r2 += (centres[i, axis] - centres[j, axis]) ** 2
    x = (a * centres[i, 0] + b * centres[j, 0]) / (a + b)
    y = (a * centres[i, 1] + b * centres[j, 1]) / (a + b)
    z = (a * centres[i, 2] + b * centres[j, 2]) / (a + b)
    return a + b, (4 * a * b / math.pi**2) ** 0.75 * math.exp(-a * b / (a + b) * r2), x, y, z


def coulomb_matrix(centres, exponents, density):
    """Hartree-Fock's J, from the repulsion integrals of s-type Gaussians and a symmetric density matrix."""
    n = len(exponents)
    out = np.empty((n, n))
    for i in range(n):
        for j in range(i + 1):
            p, bra, px, py, pz = _gaussian_product(centres, exponents, i, j)
            total = 0.0
            for k in range(n):
                for m in range(k + 1):
                    q, ket, qx, qy, qz = _gaussian_product(centres, exponents, k, m)
                    t = p * q / (p + q) * ((px - qx) ** 2 + (py - qy) ** 2 + (pz - qz) ** 2)
                    integral = 2 * math.pi**2.5 / (p * q * math.sqrt(p + q)) * bra * ket * _boys(t)
                    total += (1 if k == m else 2) * density[k, m] * integral
            out[i, j] = out[j, i] = total
    return out


def _minus(a, b):
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


def _cross(a, b):
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def _dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def ray_cast(origins, directions, vertices, faces):
    """The first triangle that each ray hits, or -1, and the distance to it, by Moller and Trumbore's test."""
    hit, distance = np.full(len(origins), -1), np.full(len(origins), np.inf)
    for ray in range(len(origins)):
        for face in range(len(faces)):
            corner = vertices[faces[face, 0]]
            edge1, edge2 = _minus(vertices[faces[face, 1]], corner), _minus(vertices[faces[face, 2]], corner)
            p = _cross(directions[ray], edge2)
            determinant = _dot(edge1, p)
            if abs(determinant) < 1e-12:
                continue
            offset = _minus(origins[ray], corner)
            u = _dot(offset, p) / determinant
            if u < 0 or u > 1:
                continue
            q = _cross(offset, edge1)
            v = _dot(directions[ray], q) / determinant
            if v < 0 or u + v > 1:
                continue
            t = _dot(edge2, q) / determinant
            if 0 < t < distance[ray]:
                hit[ray], distance[ray] = face, t
    return hit, distance
