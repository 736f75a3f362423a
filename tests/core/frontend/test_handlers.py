"""`try`, in the interpreter before and after the passes."""

import math
from collections import deque

import numpy as np
import pytest

import kernelbuild
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import from_callable, translate
from kernelbuild.core.ir import FALSE, Launch, Store, format_ir
from kernelbuild.core.ir.parser import parse_ir
from kernelbuild.core.ir.walk import statements
from kernelbuild.core.options import Options
from kernelbuild.core.runner import Pipeline
from kernelbuild.core.target import Capabilities, InstructionSet
from kernelbuild.settings.signatures import parse_signatures
from kernelbuild.testing import assert_same, interpreted
from kernelbuild.testing.corpus.handlers import gather_until, safe_logs, spread_or_undo

X = np.array([3.0, -1.0, 0.0, 8.0, 2.0])


class Rejected(ValueError):
    pass


class Worse(Rejected, KeyError):
    pass


def jittered_cholesky(x, n):
    covariance, jitter = np.outer(x, x) - n * np.eye(len(x)), 0.0
    for _ in range(8):
        try:
            factor = np.linalg.cholesky(covariance + jitter * np.eye(len(covariance)))
        except np.linalg.LinAlgError:
            jitter = max(10 * jitter, 1.5e-6)
        else:
            return factor, jitter
    raise ValueError("not a covariance")


def variables_as_they_were(x, n):
    stage, y, seen = 0, x, []
    try:
        stage = 1
        y = x[:n] * 2
        seen.append(y[1])
        stage = 2.5
        y = y + x[:3]
        seen.append(10 // (n - 3))
    except (IndexError, ZeroDivisionError):
        return stage, y, len(seen)
    except ValueError:
        return -stage, y[::-1], len(seen)


def maybe_unbound(x, n):
    try:
        y = x[n]
    except LookupError:
        x[0] = 7
    return y


def own_classes(x, n):
    try:
        try:
            if n > 3:
                raise Worse(n, x[0])
            if n > 1:
                raise Rejected(f"{n} is too many")
            x[0] = 1 / n
        except KeyError as error:
            x[1] = 5
            if n > 5:
                raise error
        except Rejected:
            x[2] = x[n + 2]
            raise
    except IndexError:
        return 1
    return 0


def else_is_not_guarded(x, n):
    try:
        y = x[n]
    except IndexError:
        y = x[n - 1]
    else:
        y += x[n + 2]
    return y


def every_way_out(x, n):
    total = 0
    for i in range(7):
        try:
            try:
                if i == n:
                    break
                if x[i] < 0:
                    continue
                if i + n == 6:
                    return total
                total += 10
            finally:
                x[i % 5] += 1
                total += 1
        finally:
            print(i, total)
    return -total


def finally_has_the_last_word(x, n):
    for k in range(2):
        try:
            return x[n + k] * 2
        finally:
            if n == 5:
                continue  # noqa: B012
            if n == 3:
                raise KeyError(k)


def _depth(x, n):
    if n == 0:
        return x[9]
    try:
        x[n % 5] += 1
        return _depth(x[: len(x) - n % 2], n - 1)
    except IndexError:
        if n < 2:
            raise
        return float(n) + x.sum()


def across_recursion(x, n):
    return _depth(x, n)


def whole_statements_fail_first(x, n):
    try:
        x[np.arange(n + 1)] = 4
        x[: n + 1] += np.ones(2)
    except Exception:
        x[-1] = n
    return x


def some_statements_fail_halfway(x, n):
    queue = deque([0.5])
    try:
        np.put(x, [1, n, 3], [7.0, 9.0])
        queue.extend(x[k] for k in range(n + 3))
    except IndexError:
        return list(queue)


def library_errors(x, n):
    try:
        stack = np.ones((3, 5, 5)) + np.eye(5) * (np.arange(3.0) != n)[:, None, None]
        return np.sort(np.linalg.solve(stack, x[:, None]).ravel())[n * 3]
    except np.linalg.LinAlgError:
        return -1.0
    except IndexError:
        return -2.0


def _spectrum(x, n, depth):
    if depth:
        return _spectrum(x, n, depth - 1)
    return np.linalg.svd(np.outer(x, x + (np.nan if n % 2 else 1.0)) + np.eye(5), compute_uv=False)


def foreign_errors(x, n):
    try:
        try:
            x[0] = 5
            return _spectrum(x, n, n % 3)[: 1 + int(x[n] > 0)]
        except (IndexError, TypeError):
            return x[:1]
    except ValueError:
        return x * 2
    except np.linalg.LinAlgError:
        return x * 3


def conversions(x, n):
    try:
        return int(x[0] * (math.inf if n == 1 else math.nan if n == 2 else 1.0)) + int(math.exp(n * 200.0) > 1)
    except OverflowError:
        return -1
    except:  # noqa: E722
        return -2


KERNELS = [
    jittered_cholesky, variables_as_they_were, maybe_unbound, own_classes, else_is_not_guarded, every_way_out,
    finally_has_the_last_word, across_recursion, whole_statements_fail_first, some_statements_fail_halfway,
    library_errors, foreign_errors, conversions,
]  # fmt: skip


@pytest.mark.parametrize("stage", [None, "linearise"])
@pytest.mark.parametrize("function", KERNELS)
def test_handlers_see_what_python_would(function, stage):
    compiled = interpreted(function, "f64[:], int", stage=stage)
    for n in range(1 if function is jittered_cholesky else 0, 8):
        assert_same(function, compiled, X.copy(), n)


@pytest.mark.slow
@pytest.mark.parametrize("function", KERNELS)
def test_natively(function):
    compiled = kernelbuild.compile(function, "f64[:], int")
    for n in range(1 if function is jittered_cholesky else 0, 8):
        assert_same(function, compiled, X.copy(), n)


def test_what_is_raised_again_keeps_its_message_and_follows_finally():
    log = np.zeros(1)
    with pytest.raises(ValueError, match=r"^cell 1 holds -1\.0$"):
        interpreted(spread_or_undo, "f64[:], int, f64[:]", stage="linearise")(X.copy(), 3, log)
    assert log[0] == 1


def test_a_handler_keeps_the_checks_that_an_option_drops(same):
    same(else_is_not_guarded, (X, 5), checks=False)


@pytest.mark.parametrize(("n", "error"), [(0, OverflowError), (1, OverflowError), (2, ValueError), (3, ValueError)])
def test_an_error_that_python_would_not_raise_is_not_caught(n, error):
    def limits(x, n):
        try:
            if n < 2:
                return float(int(x[0] * 1e30) if n else (n + 2**40) * 2**40)
            return float(n**-n) if n == 2 else np.cross(x[:2], x[:2]).sum()
        except Exception:
            return 0.0

    with pytest.raises(error):
        interpreted(limits, "f64[:], int", stage="linearise")(X, n)


@pytest.mark.parametrize(("n", "error"), [(0, OverflowError), (1, ValueError)])
def test_an_error_that_leaves_numpys_output_half_written_is_not_caught(n, error):
    def halfway(x, n):
        try:
            x[:] = [1, 300 - 299 * n]
            x **= x[::-1] - np.arange(2, dtype=np.int8) * 2
        except Exception:
            return x

    with pytest.raises(error):
        interpreted(halfway, "int8[:], int")(np.zeros(2, np.int8), n)


def test_a_write_to_a_global_is_not_caught():
    def either(x, n):
        try:
            (X if n else x)[0] = 1
        except ValueError:
            return 0

    with pytest.raises(ValueError, match="read-only"):
        interpreted(either, "f64[:], int")(X.copy(), 1)


@pytest.mark.parametrize("n", [1, 3, 300])
def test_what_numpy_raises_for_a_length_or_a_filling_is_caught(n):
    def attempts(x, n):
        try:
            return np.full(2, n, np.uint8), np.cross(x[:n], x[:3])
        except (OverflowError, ValueError):
            return np.full(2, n, np.int16) if n < 9 else None

    assert_same(attempts, interpreted(attempts, "f64[:], int"), X[:3], n)


@pytest.mark.parametrize("n", range(5))
def test_none_for_a_number_is_caught_where_python_refuses_it(n):
    def attempts(x, n):
        missing = None if n < 4 else x[0]
        try:
            if n == 0:
                return x[1] + missing
            return math.sqrt(missing) if n == 1 else max(missing, 1.0) if n == 2 else min([missing])
        except TypeError:
            return -1

    assert_same(attempts, interpreted(attempts, "f64[:], int"), X, n)


def test_none_that_numpy_would_store_as_nan_is_not_caught():
    def store(x, n):
        try:
            x[0] = 1.0 if n else None
        except TypeError:
            return -1

    with pytest.raises(TypeError, match="not None"):
        interpreted(store, "f64[:], int")(X.copy(), 0)


def out_of_memory(x):
    try:
        return np.zeros(int(x[0]))
    except MemoryError:
        return x


def reads_the_exception(x):
    try:
        return x[9]
    except IndexError as error:
        raise ValueError("short") from error


def nothing_to_raise(x):
    raise


def loses_an_assignment(x):
    count = 0

    def walk(k):
        nonlocal count
        count += 1
        return x[k] + walk(k + 1) if k < 9 else 0.0

    try:
        return walk(0)
    except IndexError:
        return count


NESTED = (KeyError, (IndexError, ValueError))


def nested_classes(x):
    try:
        return x[9]
    except NESTED:
        return 0.0


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (nested_classes, "takes classes"),
        (out_of_memory, "cannot catch MemoryError"),
        (reads_the_exception, "but raise it again"),
        (nothing_to_raise, "only in a handler"),
        (loses_an_assignment, "cannot be in `try`"),
    ],
)
def test_refusals(refusal, function, words):
    assert words in refusal(function, "f64[:]").message


def test_a_foreign_exception_cannot_be_raised_again():
    def counted(a, calls):
        try:
            return np.linalg.eigvalsh(a)
        finally:
            calls[0] += 1

    with pytest.raises(BuildError, match="cannot raise again"):
        interpreted(counted, "f64[:, :], i64[:]", stage="rangeify")


def translated(function, signature):
    return translate(from_callable(function), parse_signatures(signature, None)[0], Options())


def test_the_ir_reads_back():
    text = format_ir(translated(own_classes, "f64[:], int"))
    assert "catching(" in text and "reraise(" in text and format_ir(parse_ir(text)) == text


def scaled(x, y):
    out = np.zeros(len(x))
    try:
        for i in range(len(x)):
            out[i] = x[i] * y[i]
    except IndexError:
        out[0] = -1
    return out


@pytest.mark.parametrize(
    ("function", "signature", "shared"),
    [(scaled, "f64[:], f64[:]", True), (safe_logs, "f64[:]", True), (gather_until, "f64[:], i64[:]", False)],
)
def test_a_loop_is_threaded_unless_a_failure_may_leave_it(function, signature, shared):
    program = Pipeline(Capabilities(), [InstructionSet("wide", 256)]).run(translated(function, signature), Options())
    threaded = {x.kernel for x in statements(program.host.body) if isinstance(x, Launch) and x.shared is not FALSE}
    computing = [
        kernel
        for kernel in program.kernels["wide"]
        if not kernel.general and any(isinstance(x, Store) and x.value.free for x in statements(kernel.body))
    ]
    assert computing and any(kernel.name in threaded for kernel in computing) == shared
