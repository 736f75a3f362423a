"""How many threads a launch gets, on a machine whose clock, load and cgroups the tests make up."""

import ctypes
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_int64

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="builds with GCC's flags, and reads Linux's files")

TICK = 25_000_000
UNLIMITED = 2**31 - 1


class Readings(ctypes.Structure):
    _fields_ = tuple((name, c_int64) for name in ("time", "all", "own", "cores", "quota", "count"))


class Process:
    def __init__(self, library, cores, quota=UNLIMITED):
        self.library, self.cores, self.machine = library, cores, Readings.in_dll(library, "machine")
        self.machine.cores, self.machine.quota = cores, quota
        library.start()

    def launch(self, waiting=0.0, work=10**6):
        threads = self.library.begin(self.cores, c_int64(work))
        spent = TICK * (threads > 1)
        self.library.end(c_int64(spent), c_int64(int(spent * waiting)))
        return threads

    def tick(self, own=0.0, others=0.0):
        self.machine.time += TICK
        self.machine.own += int(own * TICK)
        self.machine.all += int((own + others) * TICK)
        return self.library.run_chores()

    def run(self, ticks, others=0.0, waiting=0.0):
        """Launches in each tick, while other processes use some cores. Gives the threads of each launch."""
        counts = []
        for _ in range(ticks):
            counts.append(self.launch(waiting))
            self.tick(self.cores - others, others)
        return counts

    def teams(self, uneven=False, alone=lambda: None):
        self.library.teams(sizes := (ctypes.c_int * 64)(), 64, uneven, ctypes.CFUNCTYPE(None)(alone))
        return list(sizes)


@pytest.fixture(scope="module")
def process(harness):
    parts = (
        "cache.c",
        "memory.c",
        "stack.c",
        "machine.c",
        "pretended_load.c",
        "budget.c",
        "openmp.c",
        "parallel.c",
        "launches.c",
    )
    load = harness(*parts, flags=["-fopenmp"])
    return lambda *arguments: Process(load(), *arguments)


@pytest.mark.parametrize(("cores", "others", "left"), [(2, 1, 1), (16, 15, 1), (16, 8, 8), (64, 63, 1)])
def test_it_backs_off_and_recovers_within_a_few_ticks(process, cores, others, left):
    own = process(cores)
    counts = own.run(40, others, waiting=0.9)
    assert counts[0] == cores and counts[2:] == [left] * 38
    assert own.run(20)[4:] == [cores] * 16


def test_a_process_that_shares_one_core_with_a_thread_is_noticed(process):
    assert process(2).run(8, others=0.5, waiting=0.5)[-1] == 1


def test_a_launch_that_is_held_up_for_several_ticks_counts_as_waiting(process):
    own = process(2)
    own.run(1, others=1, waiting=0.9)
    own.library.begin(2, c_int64(0))
    own.tick(1, 1)
    own.library.end(c_int64(0), c_int64(0))
    assert own.launch() == 1


def test_an_idle_machine_is_never_even_read(process):
    own = process(8)
    assert set(own.run(100, waiting=0.1)) == {8} and own.machine.count == 0


def test_waiting_is_not_enough(process):
    """Uneven work, a hypervisor and this process's own spinning pools cause that, and use no other process's time."""
    assert set(process(4).run(100, others=0.1, waiting=0.9)) == {4}


def test_load_is_not_enough(process):
    """Our cgroup may have the greater weight."""
    assert set(process(4).run(100, others=3)) == {4}


@pytest.mark.parametrize("calm", [0, 1, 2, 3])
def test_a_short_burst_is_ignored(process, calm):
    own = process(2)
    own.run(calm, waiting=0.9)
    assert {*own.run(1, others=1, waiting=0.9), *own.run(40, waiting=0.9)} == {2}


def test_processes_that_share_the_cores_settle(process):
    everyone, totals = [process(16) for _ in range(3)], []
    counts = [16] * 3
    for _ in range(60):
        counts = [one.launch(waiting=0.9 * (sum(counts) > 16)) for one in everyone]
        shares = [count * min(1, 16 / sum(counts)) for count in counts]
        for one, share in zip(everyone, shares, strict=True):
            one.tick(share, sum(shares) - share)
        totals.append(sum(counts))
    assert set(totals[3:]) == {15}


def test_long_launches_keep_their_share_of_busy_cores(process):
    own = process(16, 8)
    own.run(5, others=15, waiting=0.9)
    assert [own.launch(work=work) for work in (10**6, 4 * 10**8, 10**12)] == [1, 4, 8]


def test_contention_is_forgotten_while_nothing_is_launched(process):
    own = process(2)
    assert own.run(5, others=1, waiting=0.9)[-1] == 1
    needed = [own.tick(others=2) for _ in range(50)]
    assert needed[0] and not needed[-1] and own.launch() == 2


def test_the_threads_of_one_process_divide_the_cores(process):
    own = process(12)
    for _ in range(3):
        own.library.begin(12, c_int64(0))
    counts = []
    for _ in range(3):
        counts.append(own.launch())
        own.tick()
    for _ in range(3):
        own.library.end(c_int64(0), c_int64(0))
    assert (*counts, own.launch()) == (12, 12, 4, 12)


def test_the_affinity_and_the_quota_are_followed(process):
    own = process(16, 6)
    assert own.launch() == 6
    own.machine.cores = 4
    assert own.launch() == 4
    own.machine.quota = 3
    assert own.run(45)[-1] == 3


@pytest.fixture
def crowded(process):
    """A process that has backed off to one thread."""
    if "OMP_NUM_THREADS" in os.environ or len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs OpenMP's default, and that to be several threads")
    own = process(len(os.sched_getaffinity(0)))
    own.run(5, others=own.cores - 0.5, waiting=0.9)
    return own


def test_a_count_that_the_user_sets_is_kept(crowded):
    def with_a_limit():
        crowded.library.omp_set_num_threads(crowded.cores + 1)
        return crowded.teams()

    # OpenMP keeps the count for each thread.
    with ThreadPoolExecutor(1) as other:
        assert other.submit(with_a_limit).result() == [crowded.cores + 1] * 64
    assert crowded.teams() == [1] * 64 and crowded.library.thread_count() == crowded.cores


def test_so_is_one_from_the_environment(crowded, process, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", str(crowded.cores))
    own = process(crowded.cores, 1)
    assert own.teams() == [own.cores] * 64


def test_an_uneven_launch_recovers_on_its_way(crowded):
    assert crowded.teams(uneven=True, alone=lambda: crowded.run(4) and None) == [1] * 8 + [crowded.cores] * 56


@pytest.fixture(scope="module")
def readings(harness):
    return harness("load.c", "readings.c", flags=['-DKB_ROOT="."'])()


def version_1(group, quota):
    return {f"cpu{group}/cpu.cfs_quota_us": quota, f"cpu{group}/cpu.cfs_period_us": "50000"}


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, UNLIMITED),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "300000 100000", "c/cpu.max": "1 100000"}, 3),
        ("0::/a/b", {"a/b/cpu.max": "200000 100000", "a/cpu.max": "300000 100000"}, 2),
        ("5:cpuset:/x\n4:cpu,cpuacct:/a\n0::/", version_1("/a", "200000") | version_1("/x", "1"), 4),
        ("4:cpuacct,cpu:/docker/unmounted", version_1("", "100000"), 2),
        ("4:cpu:/", version_1("", "-1"), UNLIMITED),
        ("3:memory:/a,cpu,b", version_1("", "1"), UNLIMITED),
        ("nonsense", {}, UNLIMITED),
        (None, {}, UNLIMITED),
    ],
)
def test_quotas_are_read_from_either_version_of_cgroups(readings, tmp_path, monkeypatch, groups, files, cores):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.chdir(tmp_path)
    assert readings.quota() == cores


def test_the_load_is_that_of_our_own_cores(readings, tmp_path, monkeypatch):
    ours = os.sched_getaffinity(os.getpid())
    lines = [f"cpu{core} 3 50 4 900 0 0 0 700 0 0" for core in ["", *sorted(ours), max(ours) + 1]]
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc" / "stat").write_text("\n".join([*lines, "intr 1 2 3 4", ""]).replace("cpu ", "cpu  "))
    monkeypatch.chdir(tmp_path)
    ticks = 7 + 50 * (os.getpriority(os.PRIO_PROCESS, 0) > 0)
    assert readings.busy_milliseconds() == len(ours) * ticks * 1000 // os.sysconf("SC_CLK_TCK")
