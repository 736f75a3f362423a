"""Times a compiled function beside the plain one, in one process."""

import statistics
import time

ROUNDS, SECONDS = 3, 0.025


def wait_until_idle():
    """Thread pools spin for a while after their work, which would slow whatever is timed next."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.005)
        if time.process_time() - used < 0.001:
            return


def best_time(function, arguments):
    times, end = [], time.perf_counter() + SECONDS
    while len(times) < 3 or time.perf_counter() < end:
        started = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - started)
    wait_until_idle()
    return min(times)


def times_as_fast(plain, compiled, arguments):
    """By the medians, over some interleaved rounds, of each round's best."""
    rounds = [[best_time(function, arguments) for function in (plain, compiled)] for _ in range(ROUNDS)]
    theirs, ours = map(statistics.median, zip(*rounds, strict=True))
    return theirs / ours
