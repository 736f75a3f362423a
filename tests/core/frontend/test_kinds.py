"""The protocol for kinds of value, and the ranges that show it."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest

import kernelbuild
from kernelbuild.core import ir
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.values import forms
from kernelbuild.core.frontend.values.protocol import Kind
from kernelbuild.testing import interpreted

BOUNDS = list(itertools.product((-3, 0, 7), (-4, 0, 1, 8), (-2, 1, 3)))
EVENS = range(0, 10, 2)


def as_result(a, b, c):
    span = range(a, b, c) if a else EVENS
    return span, (span.start, span.stop, span.step), len(span), bool(span), isinstance(span, range)


def sliced(a, b, c):
    span = range(a, b, c)
    return [(s.start, s.stop, s.step) for s in (span[1:], span[::-1], span[a:b:c], span[-2:9], span[b::-2], span[:a])]


def searched(a, b, c):
    span = range(a, b, c)
    found = [x in span for x in (a, b, 3, np.uint64(2**63 + 3), np.int8(-1), 3.0, 0.5, True)]
    return found, span.count(3), span.index(3), span.index(3.0)


def compared(a, b, c):
    span = range(a, b, c)
    return span == range(0), span != range(7, 8), span == range(0, 7, 3), span == (0,), span == EVENS[:1]


def shown(a, b, c):
    raise ValueError(f"{range(a, b)} {range(a, b, 2)!r}")


def in_a_list(a, b, c):
    spans = [range(i, b, c) for i in range(a)]
    return spans, [sum(span) for span in spans]


@pytest.mark.parametrize("function", [as_result, sliced, searched, compared, shown, in_a_list])
def test_ranges(same, function):
    same(function, *BOUNDS)


def test_a_built_module_returns_ranges():
    span, *_ = kernelbuild.compile(as_result, "int, int, int")(7, -4, -2)
    assert repr(span) == "range(7, -4, -2)"


def dicts(x):
    table, alias = {"a": x, "b": 2}, {"b": 2.0, "a": 1}
    other, both = table, table | {"c": 3, "a": 0}
    equal = table == alias, table != alias, table == {"a": x}, table == 3
    table |= [("d", 4)]
    return equal, both, other


def itself(x):
    pairs, part = zip(x, x, strict=False), slice(len(x))
    return pairs == pairs, isinstance(pairs, zip), part == slice(None, 3), callable(x.sum), callable(pairs)


def test_values_compare_as_in_python(same):
    same(dicts, (1,), (5,))
    same(itself, (np.ones(3),), (np.ones(2),))


def shows_an_exception(x):
    raise ValueError(f"{KeyError(x)}")


def test_an_exception_is_not_formatted_as_the_value_that_stands_for_it(refusal):
    assert "cannot format an exception" in refusal(shows_an_exception, "int").message


@dataclass(frozen=True)
class Countdown(values.RunTime):
    start: object


class Launch:
    pass


LAUNCH = Launch()


def uses_a_new_kind(n):
    clock = LAUNCH
    for _ in range(n):
        clock = clock(2)
    return clock.start, len(clock), bool(clock)


def test_a_new_kind_needs_no_change_elsewhere(monkeypatch):
    monkeypatch.setattr(values, "KINDS", dict(values.kinds()))
    monkeypatch.setattr(values, "kinds", lambda: values.KINDS)

    class Countdowns(Kind[Countdown], of=Countdown):
        adopts = (Launch,)

        def describe(self, value):
            return "a countdown"

        def adopt(self, ctx, constant):
            return Countdown(10)

        def parts(self, ctx, value):
            return (value.start,)

        def form(self, ctx, value, birth):
            return forms.compound(ctx, value, birth)

        def attribute(self, ctx, value, name):
            return value.start

        def length(self, ctx, value):
            return ir.op("max", *values.parts_of(value.start), 0)

        def call(self, ctx, value, args, keywords):
            return Countdown(values.integer(values.parts_of(value.start)[0] - args[0]))

    run = interpreted(uses_a_new_kind, "int")
    assert [run(n) for n in (0, 3, 6)] == [(10, 10, True), (4, 4, True), (-2, 0, False)]


def asks_an_array(x):
    return x.is_integer()


def test_a_method_of_scalars_is_no_method_of_arrays(same, refusal):
    same(asks_an_array, (np.float64(2.0),), (np.float32(2.5),))
    assert "has no attribute is_integer" in refusal(asks_an_array, "f64[:]").message
