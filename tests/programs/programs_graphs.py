"""Graph algorithms on dense matrices, edge lists and compressed rows."""

import heapq
from collections import deque

import numpy as np


def breadth_first(indptr, indices, source):
    n = len(indptr) - 1
    distance = -np.ones(n, dtype=np.int32)
    distance[source] = 0
    queue = deque([source])
    while queue:
        u = queue.popleft()
        for v in indices[indptr[u] : indptr[u + 1]]:
            if distance[v] < 0:
                distance[v] = distance[u] + 1
                queue.append(v)
    return distance


def dijkstra(weights, source):
    n = weights.shape[0]
    dist = [float("inf")] * n
    dist[source] = 0.0
    heap = [(0.0, source)]
    while heap:
        d, u = heapq.heappop(heap)
        if d > dist[u]:
            continue
        for v in np.flatnonzero(weights[u]):
            if (candidate := d + weights[u, v]) < dist[v]:
                dist[v] = candidate
                heapq.heappush(heap, (candidate, v))
    return np.array(dist)


def kruskal(n, edges, weights):
    parent = np.arange(n)
    components = n

    def find(i):
        while parent[i] != i:
            parent[i] = parent[parent[i]]
            i = parent[i]
        return i

    def union(a, b):
        nonlocal components
        a, b = find(a), find(b)
        if a == b:
            return False
        parent[max(a, b)] = min(a, b)
        components -= 1
        return True

    chosen = []
    for e in weights.argsort():
        if union(*edges[e]):
            chosen.append(e)
    return edges[chosen], weights[chosen].sum(), components


def pagerank(src, dst, n, damping=0.85, tol=1e-4):
    degree = np.bincount(src, minlength=n)
    dangling = degree == 0
    rank = np.repeat(1.0 / n, n)
    while True:
        share = np.divide(rank, degree, out=np.zeros(n), where=~dangling)
        new = np.bincount(dst, weights=share[src], minlength=n)
        new = damping * (new + rank[dangling].sum() / n) + (1 - damping) / n
        if np.linalg.norm(new - rank, ord=1) < tol:
            return new
        rank = new


def label_regions(mask):
    labels = np.zeros(mask.shape, np.int32)
    rows, cols = mask.shape
    sizes = []
    for r, c in np.argwhere(mask):
        if labels[r, c]:
            continue
        sizes.append(0)
        stack = [(r, c)]
        while len(stack) > 0:
            y, x = stack.pop()
            if y not in range(rows) or not 0 <= x < cols or labels[y, x] or not mask[y, x]:
                continue
            labels[y, x] = len(sizes)
            sizes[-1] += 1
            stack.extend([(y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)])
    return labels, sorted(sizes, reverse=True)


def topological_order(n, edges):
    successors = [[] for _ in range(n)]
    indegree = [0] * n
    for u, v in edges:
        successors[u].append(v)
        indegree[v] += 1
    ready = [u for u in range(n) if indegree[u] == 0]
    order = []
    while ready:
        u = ready.pop(0)
        order += [u]
        for v in successors[u]:
            indegree[v] -= 1
            if not indegree[v]:
                ready.append(v)
    if len(order) != n:
        raise ValueError("the graph has a cycle")
    return np.array(order)


def floyd_warshall(adjacency, start, goal):
    n = len(adjacency)
    dist = np.where(adjacency > 0, adjacency, np.inf)
    dist[np.diag_indices(n)] = 0
    following = np.tile(np.arange(n), (n, 1))
    for k in range(n):
        through = dist[:, k, None] + dist[k]
        following = np.where(through < dist, following[:, [k]], following)
        np.minimum(dist, through, out=dist)
    route = [start]
    while route[-1] != goal and np.isfinite(dist[start, goal]):
        route.append(following[route[-1], goal])
    return dist, np.array(route)


def _weights(rng, n):
    return rng.random((n, n)) * (rng.random((n, n)) < 0.5)


PROGRAMS = [
    (
        breadth_first,
        "i32[:], i32[:], int",
        lambda r: (np.arange(0, 18, 2, dtype=np.int32), r.integers(0, 8, 16, np.int32), 0),
    ),
    (dijkstra, "f64[:, :], int", lambda r: (_weights(r, 7), 0)),
    (kruskal, "int, i64[:, :], f64[:]", lambda r: (7, r.integers(0, 7, (12, 2)), r.random(12))),
    (pagerank, "i64[:], i64[:], int", lambda r: (r.integers(0, 6, 14), r.integers(0, 7, 14), 7)),
    (label_regions, "bool[:, :]", lambda r: (r.random((6, 7)) < 0.5,)),
    (topological_order, "int, i64[:, :]", lambda r: (8, np.cumsum(r.integers(1, 4, (9, 2)), axis=1))),
    (floyd_warshall, "f64[:, :], int, int", lambda r: (_weights(r, 6), 0, 5)),
]
