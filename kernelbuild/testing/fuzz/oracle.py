"""Decides whether what a compiled kernel did is what the contract allows.

Everything is first compared bit for bit. Where that fails, Python runs again several times with the errors that the
contract allows. An element may then differ only as far as those runs make it differ: not at all if they never move it,
a little if it is well conditioned, and freely if it hangs on a comparison that they turn.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbuild.testing.fuzz.inputs import Input
from kernelbuild.testing.fuzz.kernels import Kernel
from kernelbuild.testing.fuzz.reference import Outcome, Perturbed, Run, Unreused, Unspecified, outcome_of

_WITNESSES = 40
_WITNESS_OPERATIONS = 100_000
_MARGIN = 4
"""How many times further than any perturbed run an element may be."""

_TURNED = "rounding decides a type, or whether it raises"

PASSES = ("exact", "close", "raised", "declined", "undecided")


@dataclass(frozen=True)
class Verdict:
    kind: str
    """One of `PASSES`, `refused` by the frontend, `unsupported` by the target, or a kind of fault."""
    detail: str = ""

    @property
    def fault(self) -> bool:
        return self.kind not in (*PASSES, "refused", "unsupported")


def judge(kernel: Kernel, compiled: Callable[..., Any], given: Input) -> Verdict:
    plain = Run(kernel)
    try:
        expected = plain(given.arguments(kernel))
        if not kernel.checks and (plain.long_integer or _needs_checks(kernel, given, expected)):
            return Verdict("undecided", "`checks = false` meets an error")
        actual = outcome_of(compiled, given.arguments(kernel))
        if plain.long_integer and isinstance(actual.error, OverflowError):
            return Verdict("raised", "a Python integer leaves 64 bits")
        if isinstance(actual.error, ValueError) and "elements overlap" in str(actual.error) and _repeats(actual):
            return Verdict("declined", "a write through a mask meets elements that overlap")
        if _asks_for_signature(actual):
            return Verdict("declined", "a narrow integer that is passed for `int` needs its own signature")
        if isinstance(actual.error, OverflowError) and _overflows_as_int(kernel, given):
            return Verdict("declined", "an `int64` that is passed for `int` would wrap")
        if expected.error or actual.error:
            return _errors(kernel, given, plain, expected, actual)
        for (place, own), (_, right) in zip(_parts(kernel, actual), _parts(kernel, expected), strict=False):
            if _describe(own, actual) != _describe(right, expected):
                if any(
                    not one.error and _shapes(kernel, one) == _shapes(kernel, actual)
                    for one in _witnesses(kernel, given, plain)
                ):
                    return Verdict("undecided", _TURNED)
                return Verdict("wrong type", f"{place} is {_describe(own, actual)}, not {_describe(right, expected)}")
            if _strides(own) != _strides(right):
                if _orders(kernel, actual) == _orders(kernel, Unreused(kernel)(given.arguments(kernel))):
                    return Verdict("undecided", "NumPy reuses a large temporary, and with it its memory order")
                return Verdict("wrong order", f"{place} has strides {own.strides}, not {right.strides}")
        return _values(kernel, given, plain, expected, actual)
    except Unspecified as reason:
        return Verdict("undecided", str(reason))


def first_difference(kernel: Kernel, one: Outcome, other: Outcome) -> str | None:
    """Where two calls that must agree to the bit do not."""
    if one.error or other.error:
        return None if type(one.error) is type(other.error) else "the exception"
    parts = zip(_parts(kernel, one), _flat(kernel, one), _flat(kernel, other), strict=True)
    return next((place for (place, _), a, b in parts if _differs(a, b).any()), None)


def _asks_for_signature(actual: Outcome) -> bool:
    """Whether a call asked for a signature of the narrow type that it was given. The usual types never need one."""
    asked = isinstance(actual.error, TypeError | OverflowError) and ", or list it" in str(actual.error)
    return asked and any(type(argument) in (np.uint8, np.int32) for argument in actual.arguments)


def _repeats(actual: Outcome) -> bool:
    return any(isinstance(x, np.ndarray) and x.flags.writeable and 0 in x.strides for x in actual.arguments)


def _overflows_as_int(kernel: Kernel, given: Input) -> bool:
    """Whether arithmetic on an `int64` that is passed for `int` leaves 64 bits."""
    pairs = zip(kernel.parameters, given.arguments(kernel), strict=True)
    exact = Run(kernel)
    exact(tuple(int(value) if one.type == "int" and type(value) is np.int64 else value for one, value in pairs))
    return exact.long_integer


def _needs_checks(kernel: Kernel, given: Input, expected: Outcome) -> bool:
    """Whether an error is due that `checks = false` makes undefined. One may hide behind an error of another kind."""
    if expected.error is None:
        return False
    onward = Run(kernel)
    onward(given.arguments(kernel), persist=True)
    return onward.long_integer or any(isinstance(one, IndexError | OverflowError | NameError) for one in onward.errors)


def _parts(kernel: Kernel, outcome: Outcome) -> Iterator[tuple[str, Any]]:
    if isinstance(outcome.result, tuple):
        yield "the number of results", len(outcome.result)
        yield from ((f"result {at}", item) for at, item in enumerate(outcome.result))
    else:
        yield "the result", outcome.result
    yield from ((f"argument {p.name}", value) for p, value in zip(kernel.parameters, outcome.arguments, strict=True))


def _describe(value: Any, outcome: Outcome) -> str:
    if not isinstance(value, np.ndarray):
        return f"numpy.{value.dtype}" if isinstance(value, np.generic) else type(value).__name__
    arrays = [(at, one) for at, one in enumerate(outcome.arguments) if isinstance(one, np.ndarray)]
    links = [f", which is argument {at}" for at, one in arrays if one is value]
    links = links or [f", a view of argument {at}" for at, one in arrays if np.may_share_memory(one, value)]
    access = "" if value.flags.writeable else ", read-only"
    return f"{value.dtype}{list(value.shape)}{access}{''.join(links)}"


def _strides(value: Any) -> list[int]:
    """Those that say where any element lies."""
    if not isinstance(value, np.ndarray) or not value.size:
        return []
    return [stride for stride, extent in zip(value.strides, value.shape, strict=True) if extent > 1]


def _same_error(actual: Exception | None, expected: Exception | None) -> bool:
    if actual is None or expected is None:
        return actual is expected
    # NumPy raises private subclasses, whose public base is what callers catch.
    return isinstance(actual, next(k for k in type(expected).__mro__ if not k.__qualname__.startswith(("_", "UFunc"))))


def _witness_count(plain: Run) -> int:
    return min(max(_WITNESS_OPERATIONS // (plain.operations + 1), 2), _WITNESSES)


def _orders(kernel: Kernel, outcome: Outcome) -> list[object]:
    return [_strides(part) for _, part in _parts(kernel, outcome)]


def _witnesses(kernel: Kernel, given: Input, plain: Run) -> Iterator[Outcome]:
    if not plain.inexact:
        return
    for seed in range(_witness_count(plain)):
        yield Perturbed(kernel, seed)(given.arguments(kernel))


def _errors(kernel: Kernel, given: Input, plain: Run, expected: Outcome, actual: Outcome) -> Verdict:
    if _same_error(actual.error, expected.error):
        return Verdict("raised")
    if actual.error and expected.error and not isinstance(actual.error, AssertionError):
        # Where several errors are due, any may be raised. A statement that lacks its operands may hide one.
        onward = Run(kernel)
        onward(given.arguments(kernel), persist=True)
        if any(_same_error(actual.error, error) for error in onward.errors):
            return Verdict("raised", "a later error comes first")
        if onward.long_integer or any(isinstance(error, NameError) for error in onward.errors):
            return Verdict("undecided", "one error may hide another")
    if any(_same_error(actual.error, other.error) for other in _witnesses(kernel, given, plain)):
        return Verdict("close")
    own, right = (repr(one.error) if one.error else "no exception" for one in (actual, expected))
    kinds = (type(one.error).__name__ if one.error else "no exception" for one in (actual, expected))
    return Verdict(" for ".join(kinds), f"got {own}, but Python gives {right}")


def _flat(kernel: Kernel, outcome: Outcome) -> list[NDArray[Any]]:
    """Real arrays, in which a complex number is two elements. A zero has no sign where none is promised."""
    arrays = [np.ravel(value) for _, value in _parts(kernel, outcome)]
    arrays = [np.ascontiguousarray(one).view(one.real.dtype) if one.dtype.kind == "c" else one for one in arrays]
    return [one + 0 if kernel.math == "fast" and one.dtype.kind == "f" else one for one in arrays]


def _differs(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.bool_]:
    if a.dtype.kind != "f" or b.dtype.kind != "f":
        return np.asarray(a != b)
    return np.asarray(((a != b) | (np.signbit(a) != np.signbit(b))) & ~(np.isnan(a) & np.isnan(b)))


def _explains(witness: NDArray[Any], own: NDArray[Any], right: NDArray[Any], margin: float) -> NDArray[np.bool_]:
    moved = _differs(witness, right)
    if right.dtype.kind != "f":
        return moved
    with np.errstate(all="ignore"):
        spread, error = (abs(one.astype(np.longdouble) - right) for one in (witness, own))
        return np.asarray(moved & (~np.isfinite(spread) | (error <= margin * spread)))


def _shapes(kernel: Kernel, outcome: Outcome) -> list[str]:
    return [_describe(value, outcome) for _, value in _parts(kernel, outcome)]


def _is_gross(wrong: list[NDArray[np.bool_]]) -> bool:
    """A few runs may leave some elements unmoved by chance, but not a large share of many."""
    return any(mask.sum() > max(mask.size // 4, 16) for mask in wrong)


def _values(kernel: Kernel, given: Input, plain: Run, expected: Outcome, actual: Outcome) -> Verdict:
    own, right = _flat(kernel, actual), _flat(kernel, expected)
    wrong = [_differs(a, b) for a, b in zip(own, right, strict=True)]
    if not any(mask.any() for mask in wrong):
        return Verdict("exact")
    # Fewer runs are less likely to come near the worst that rounding can do.
    margin, doubt = _MARGIN * (_WITNESSES / _witness_count(plain)) ** 2, None
    for witness in _witnesses(kernel, given, plain):
        if witness.error or _shapes(kernel, witness) != _shapes(kernel, expected):
            doubt = _TURNED
            continue
        for mask, other, a, b in zip(wrong, _flat(kernel, witness), own, right, strict=True):
            mask &= ~_explains(other, a, b, margin)
        if not any(mask.any() for mask in wrong):
            return Verdict("close")
    if plain.inexact and plain.out_of_range:
        doubt = "rounding decides whether it overflows"
    elif plain.inexact and _witness_count(plain) < _WITNESSES and not _is_gross(wrong):
        doubt = "it takes too long to tell what rounding can do"
    if doubt:
        return Verdict("undecided", doubt)
    at = next(at for at, mask in enumerate(wrong) if mask.any())
    place, first = [place for place, _ in _parts(kernel, expected)][at], int(wrong[at].argmax())
    where = f"{place} differs in {wrong[at].sum()} of {wrong[at].size} elements"
    return Verdict("wrong value", f"{where}; at flat index {first} it is {own[at][first]}, not {right[at][first]}")
