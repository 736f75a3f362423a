"""Freed blocks are kept within a bound, offered to the system after a moment, and freed when idle."""

import re
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the process's memory in /proc")


@pytest.fixture(scope="module")
def load(harness):
    return harness("cache.c", "memory.c", "cached.c")


@pytest.fixture
def cache(load):
    (library := load()).start()
    yield library
    while library.run_chores():
        pass


def megabytes(file, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self", file).read_text())[1]) >> 10


def test_the_oldest_blocks_make_room(cache):
    kept = [cache.use(size) and cache.kept_megabytes() for size in (100, 100, 50, 130, 257)]
    assert kept == [100, 100, 150, 180, 180]


def test_a_block_stays_for_as_long_as_it_is_used(cache):
    cache.use(1), cache.use(2)
    for _ in range(3):
        assert all(cache.run_chores() for _ in range(79))
        cache.use(1)
    assert cache.kept_megabytes() == 1
    assert [cache.run_chores() for _ in range(80)] == [1] * 79 + [0] and cache.kept_megabytes() == 0


def test_the_system_may_take_the_pages_of_a_waiting_block(cache):
    before = megabytes("smaps_rollup", "LazyFree")
    cache.use(128)
    for _ in range(4):
        cache.run_chores()
    assert megabytes("smaps_rollup", "LazyFree") > before + 100 and cache.kept_megabytes() == 128


def test_the_cache_is_emptied_before_an_allocation_fails(cache):
    import resource

    usual = resource.getrlimit(resource.RLIMIT_AS)
    cache.use(250)
    resource.setrlimit(resource.RLIMIT_AS, ((megabytes("status", "VmSize") + 50) << 20, usual[1]))
    try:
        assert cache.use(150) and not cache.use(2000)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, usual)
