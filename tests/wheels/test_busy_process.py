"""A kernel is a guest in its process. It shares the signals, the GIL, the cores, the stack and the memory."""

import platform
import subprocess
import sys
from importlib.util import find_spec

import pytest

from kernelbuild.testing import missing

pytestmark = pytest.mark.xdist_group("running")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(params=["cpu_openmp", "llvm"])
def target(request):
    if request.param == "llvm" and not find_spec("llvmlite"):
        missing("llvm", "llvmlite is not installed")
    return request.param


UNTIL = """
    import threading, time
    from pathlib import Path
    def until(condition):
        while not condition():
            time.sleep(0.01)
    def has_background_thread():
        return "kernelbuild" in os.popen(f"cat /proc/{os.getpid()}/task/*/comm 2>&1").read()
    def megabytes():
        return int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE") >> 20
    def count_threads():
        return len(os.listdir("/proc/self/task"))
    def count_other_threads():
        return sum(path.read_text() != "kernelbuild\\n" for path in Path("/proc/self/task").glob("*/comm"))
"""


@pytest.mark.parametrize("call", ["spin(0.3)", "decay(np.full(3, np.inf), 1.0)", "fibonacci(99)"])
def test_a_long_call_lets_other_threads_run(script, target, call):
    text = f"""
        import threading
        # The main thread can then go on only if the call releases the GIL.
        sys.setswitchinterval(1000)
        threading.Thread(target=lambda: hardy.{target}.{call}, daemon=True).start()
        print(threading.active_count(), flush=True)
        os._exit(0)
    """
    assert script(text) == "2\n"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_of_processes_works_after_a_parallel_call(script, method):
    text = f"""
        import multiprocessing
        x = hardy.double(np.ones(10**6))
        with multiprocessing.get_context("{method}").Pool(1) as pool:
            print(pool.apply(hardy.double, [x]).sum())
    """
    assert script(text) == "4000000.0\n"


@on_linux
def test_threadpoolctl_sets_the_number_of_threads(script):
    text = """
    from threadpoolctl import threadpool_limits
    for limit in (1, 3):
        with threadpool_limits(limit, "openmp"):
            hardy.double(np.ones(10**6))
        print(count_other_threads())
    """
    assert script(UNTIL + text, OMP_NUM_THREADS=None) == "1\n3\n"


INTERRUPT = """
    import subprocess
    def interrupted(kernel, *arguments):
        sender = subprocess.Popen(["sh", "-c", f"sleep 0.3; kill -INT {os.getpid()}"])
        try:
            kernel(*arguments)
        except KeyboardInterrupt as error:
            return error.__context__ is None
        finally:
            sender.wait()
    signal.signal(signal.SIGINT, signal.default_int_handler)
"""


def test_ctrl_c_stops_calls_that_would_never_end(script, target):
    text = f"""
    fast, x = hardy.{target}, np.full(10**5, 0.3)
    print(interrupted(fast.spin, 0.3), interrupted(fast.count, 0.3, 10**18), interrupted(fast.fibonacci, 99))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    print(interrupted(fast.orbits, x, 10**18), interrupted(fast.relax, x, 10**18), fast.fibonacci(10))
    print(interrupted(fast.forced, x, 10**15, 1e-15))
    """
    assert script(INTERRUPT + text) == "True True True\nTrue True 89.0\nTrue\n"


def test_ctrl_c_spares_other_threads_and_a_handler_of_the_users(script):
    text = """
    import threading, time
    x, results, stop = np.ones(10**4), set(), []
    def work():
        while not stop:
            results.add(hardy.relax(x, 5000)[0])
    (thread := threading.Thread(target=work)).start()
    print(interrupted(hardy.relax, x, 10**18))
    stop.append(1), thread.join()

    def until_handled():
        while len(stop) == 1:
            results.add(hardy.relax(x, 5000)[0])
    signal.signal(signal.SIGINT, lambda *_: stop.append(1))
    print(interrupted(until_handled), *results)
    """
    assert script(INTERRUPT + text) == "True\nNone 2.0\n"


def test_handlers_run_during_a_call_which_goes_on_until_one_raises(script, target):
    text = f"""
        import faulthandler
        faulthandler.dump_traceback_later(120, exit=True)
        fast, x = hardy.{target}, np.full(10**5, 0.3)
        def handler(*_):
            seen.append(fast.relax(x, 60)[0])
            if len(seen) == 3:
                raise TimeoutError(seen)
            signal.setitimer(signal.ITIMER_REAL, 0.01)
        signal.signal(signal.SIGALRM, handler)
        # In the second, the main thread finishes its part and waits for another.
        for kernel, arguments in ((fast.count, (0.3, 10**18)), (fast.orbits, (x, 10**18))):
            seen = []
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.01)
                kernel(*arguments)
            except TimeoutError as error:
                print(*map(float, seen), error.__context__)
    """
    assert script(text) == "2.0 2.0 2.0 None\n" * 2


def test_a_call_that_handlers_have_interrupted_gives_the_same_result(script, target):
    text = f"""
        import itertools
        # The handler's arithmetic overwrites the vector registers.
        seen, x = [], np.linspace(0.1, 0.9, 32)
        signal.signal(signal.SIGVTALRM, lambda *_: seen.append(np.sin(np.arange(99.0)).sum()))
        for steps in (10**6 * 2**k for k in itertools.count()):
            seen.clear()
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.001, 0.001)
            disturbed = hardy.{target}.swirl(x, steps)
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            # Signals that wait for a call to end run their handler once between them.
            if len(seen) > 3:
                break
        print((disturbed == hardy.{target}.swirl(x, steps)).all())
    """
    assert script(text, OMP_NUM_THREADS=1) == "True\n"


def test_the_main_thread_is_known_though_another_imports_the_module(script):
    before = "import _thread, threading\nfirst = threading.Thread(target=__import__, args=['hardy'])\n"
    before += "first.start(), first.join()\n"
    text = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Timer(0.05, _thread.interrupt_main).start()
            hardy.spin(0.3)
        except KeyboardInterrupt:
            print("stopped")
    """
    assert script(text, before) == "stopped\n"


@on_linux
def test_the_background_thread_leaves_when_idle_and_before_a_fork(script):
    text = """
    alone = count_threads()
    hardy.count(0.3, 1), until(has_background_thread), until(lambda: count_threads() == alone)
    hardy.count(0.3, 1), until(has_background_thread)
    if not (child := os.fork()):
        signal.signal(signal.SIGALRM, lambda *_: os._exit(7)), signal.setitimer(signal.ITIMER_REAL, 0.05)
        hardy.count(0.3, 10**11)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), has_background_thread())
    """
    assert script(UNTIL + text) == "7 False\n"


@on_linux
def test_a_fork_in_another_thread_leaves_a_call_interruptible(script):
    text = """
    def fork_and_interrupt():
        until(has_background_thread)
        os.fork() or os._exit(0)
        os.kill(os.getpid(), signal.SIGTERM)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    threading.Thread(target=fork_and_interrupt).start()
    hardy.spin(0.3)
    """
    assert script(UNTIL + text) == ""


@on_linux
@pytest.mark.parametrize(("parent", "threads"), [("team()", 1), ("", 2)], ids=["used", "unused"])
def test_a_child_that_loads_the_module_has_threads_unless_its_parent_had_openmp(script, tmp_path, parent, threads):
    source = b"int team(void) { int n = 0;\n#pragma omp parallel reduction(+ : n)\nn++; return n; }"
    library = tmp_path / "other.so"
    subprocess.run(["cc", "-fopenmp", "-shared", "-fPIC", "-xc", "-", "-o", library], input=source, check=True)
    before = f"import ctypes, os\n{parent and f'ctypes.CDLL({str(library)!r}).{parent}'}\n"
    before += "if os.fork(): os._exit(os.wait()[1] != 0)\n"
    text = """
    # Where there are two modules, the second finds libgomp loaded already.
    hardy.cpu_openmp, getattr(hardy, "llvm", hardy).halve(x := np.ones(10**6))
    print(x.sum(), count_other_threads())
    """
    assert script(UNTIL + text, before) == f"500000.0 {threads}\n"


@on_linux
def test_threads_keep_to_an_affinity_that_is_set_after_the_import(script):
    text = """
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    hardy.damp(np.ones(10**6))
    print(count_other_threads())
    """
    assert script(UNTIL + text, OMP_NUM_THREADS=None) == "1\n"


@pytest.mark.skipif((platform.machine(), platform.libc_ver()[0]) != ("x86_64", "glibc"), reason="sets MXCSR by glibc")
def test_every_thread_has_the_callers_floating_point_mode(script, target):
    text = f"""
        import ctypes
        libm, usual, changed = ctypes.CDLL("libm.so.6"), *((ctypes.c_uint32 * 8)() for _ in range(2))
        libm.fegetenv(usual), libm.fegetenv(changed)
        changed[7] |= 0x8000 | 0x4000  # flush to zero, round upwards
        x = np.tile([1e-300, 1 / 3], 10**6)
        for mode in (usual, changed, usual):
            libm.fesetenv(mode)
            bits = hardy.{target}.damp(x).view("i8")
            print((bits == (x * 1e-10).view("i8")).all(), bits[-2] == 0)
    """
    assert script(text).split() == ["True", "False", "True", "True", "True", "False"]


def test_recursion_raises_before_a_stack_runs_out(script, target):
    text = f"""
        import threading
        def attempt(*counts):
            try:
                print(hardy.{target}.depths(np.pad(counts, 10**5)).max())
            except RecursionError:
                print("raised")
        # Only the main thread has room for 900 calls, and it takes the first half.
        attempt(50, 50), attempt(900, 0), attempt(0, 900)
        threading.stack_size(128 << 10)
        (thread := threading.Thread(target=attempt, args=[900, 0])).start(), thread.join()
    """
    assert script(text, OMP_STACKSIZE="128K").split() == ["11.0", "11.0", "raised", "raised"]


@on_linux
def test_modules_share_one_cache_which_is_given_back_when_idle(script):
    if not find_spec("llvmlite"):
        missing("llvm", "llvmlite is not installed")
    text = """
    x = np.ones(25 * 10**6)
    hardy.damp(x[: 10**6]), until(has_background_thread)
    before = megabytes()
    first, second = (fast.damp(x).ctypes.data for fast in (hardy.cpu_openmp, hardy.llvm))
    hardy.cpu_openmp.damp(x[: 15 * 10**6])
    print(first == second, megabytes() - before < 256)
    until(lambda: megabytes() - before < 100)
    """
    assert script(UNTIL + text, MALLOC_ARENA_MAX=1) == "True True\n"


def test_a_module_with_another_runtime_keeps_apart(script, tmp_path):
    text = f"""
        import importlib.util
        [name] = [one for one in vars(sys) if one.startswith("_kernelbuild_process_")]
        data = open(hardy.cpu_openmp.__file__, "rb").read()
        open(path := {str(tmp_path / "other.so")!r}, "wb").write(data.replace(name.encode(), name[:-1].encode() + b"_"))
        other = importlib.util.module_from_spec(spec := importlib.util.spec_from_file_location("cpu_openmp", path))
        spec.loader.exec_module(other)
        x = np.ones(10**6)
        print(hardy.damp(x).ctypes.data != other.damp(x).ctypes.data, hasattr(sys, name[:-1] + "_"))
    """
    assert script(text) == "True True\n"
