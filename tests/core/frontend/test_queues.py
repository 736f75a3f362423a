"""Deques, heaps, sorted lists, and lists that change at the front."""

import bisect
import heapq
from collections import deque

import numpy as np
import pytest

import kernelbuild
from kernelbuild.testing import assert_same


def both_ends(moves, limit):
    queue, taken = deque([7, 8], maxlen=limit), []
    for k, move in enumerate(moves):
        if move == 0:
            queue.append(k)
        elif move == 1:
            queue.appendleft(k)
        elif queue:
            taken.append(queue.pop() if move == 2 else queue.popleft())
    queue.extend(queue)
    queue.reverse()
    return list(queue), taken, 7 in queue, sum(queue), isinstance(queue, list)


def front_of_list(moves):
    items, short = [], [1, 2]
    short.insert(0, short.pop(0) + 5)
    for k, move in enumerate(moves):
        if move < 2:
            items.insert(0, (k, k / 2))
        elif move == 2:
            items.append((-k, 0.5))
        else:
            items.pop(0)
    return items, short


def heap_order(x):
    heap = [(value, k) for k, value in enumerate(x)]
    heapq.heapify(heap)
    first = heap[:]
    taken = [heapq.heappushpop(heap, (x.sum() / 9, -1)), heapq.heappop(heap)]
    heapq.heappush(heap, (x[0], -2))
    return first, taken, heapq.heapreplace(heap, (x[-1], -3)), heap


def sorted_list(x, probe):
    items = []
    for value in x:
        bisect.insort(items, value)
    return items, bisect.bisect_left(items, probe), bisect.bisect(items, probe), bisect.bisect(x, -probe, 1, key=abs)


def changed_in_loop(n, grow):
    queue, total = deque(range(n)), 0
    for item in queue:
        total += item
        if grow:
            queue.append(item)
    return total, queue.popleft()


def changed_and_restored(how, trip):
    queue, seen = deque(range(3)), []
    for k, item in enumerate(queue):
        seen.append(item)
        if k == trip and how == 0:
            queue.append(queue.pop())
        elif k == trip and how == 1:
            queue.appendleft(queue.popleft())
        elif k == trip and how == 2:
            queue.reverse()
        elif k == trip:
            queue[-1] = 9
            queue.extend(())
    return seen


def changed_before_the_last_look(n, trip):
    queue, total = deque(range(3)), 0
    for k, item in zip(range(n), queue):  # noqa: B905
        total += item
        if k == trip:
            queue.append(queue.pop())
    for item in reversed(queue):
        if item == trip - n:
            queue.clear()
    return total


def shrinks_under_reversed(n, drop):
    items, short, seen = list(range(n)), [1, 2, 3, 4], []
    backwards = reversed(items)
    items.append(-1)
    for item in backwards:
        seen.append(item)
        del items[max(len(items) - drop, 0) :]
    for item in reversed(short):
        seen.append(item)
        short.pop()
        short.pop()
    return seen, items, short


def spread_row(rows):
    def area(scale, width, height, *, offset=1):
        return scale * width * height + offset

    return [area(2, *row, offset=3) for row in rows]


MOVES = [np.random.default_rng(seed).integers(0, 4, 40) for seed in range(4)]
CALLS = [
    (changed_and_restored, "int, int", [(how, trip) for how in range(4) for trip in (0, 2, 3)]),
    (changed_before_the_last_look, "int, int", [(n, trip) for n in range(5) for trip in range(4)]),
    (shrinks_under_reversed, "int, int", [(n, drop) for n in (0, 1, 6) for drop in range(4)]),
    (both_ends, "i64[:], int", [(moves, limit) for moves in MOVES for limit in (-1, 0, 3, 99)]),
    (front_of_list, "i64[:]", [(moves,) for moves in (*MOVES, np.arange(60) % 4, np.array([3]))]),
    (heap_order, "f64[:]", [(MOVES[0][:n] * 1.0,) for n in (0, 1, 2, 9, 40)]),
    (sorted_list, "i64[:], int", [(moves, probe) for moves in MOVES[:2] for probe in (-2, 2, 9)]),
    (changed_in_loop, "int, bool", [(3, False), (1, True), (0, True)]),
    (spread_row, "f64[:, :]", [(np.arange(6.0).reshape(-1, width),) for width in (1, 2, 3)]),
]


@pytest.mark.parametrize(("function", "signature", "calls"), CALLS, ids=[row[0].__name__ for row in CALLS])
def test_compiled(function, signature, calls):
    compiled = kernelbuild.compile(function, signature)
    for args in calls:
        assert_same(function, compiled, *args)


def returned(n):
    return deque(range(n))


def sliced(n):
    return deque(range(n))[1:]


def compared(n):
    return deque(range(n)) == [0]


def mixed(n):
    items = deque(range(n)) if n else [1]
    return items[0]


@pytest.mark.parametrize("function", [returned, sliced, compared, mixed])
def test_a_deque_is_not_a_list(refusal, function):
    assert "deque" in refusal(function, "int").message


def every_state_of_a_heap(keys):
    heap, seen = [(0.5, -1)], [(0.5, -1)]
    for i in range(len(keys)):
        heapq.heappush(heap, (keys[i] + 0.0, i % 3))
        if i % 3 == 2:
            seen.append(heapq.heappop(heap))
            seen.append(heapq.heapreplace(heap, (keys[i - 1] + 0.0, i)))
        seen.extend(heap)
    heap.reverse()
    heapq.heapify(heap)
    while heap:
        seen.append(heapq.heappop(heap))
    return seen


def test_ties_and_nans_lie_where_python_puts_them(same):
    for count in (0, 1, 2, 3, 20):
        keys = np.random.default_rng(count).integers(4, size=count).astype(float)
        same(every_state_of_a_heap, (keys,))
        keys[::3] = np.nan
        same(every_state_of_a_heap, (keys,))
