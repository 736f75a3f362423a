"""Compares a function, as the frontend translates it, with plain Python."""

import numpy as np
import pytest

from kernelbuild.core.errors import BuildError
from kernelbuild.core.signature import dtype_name
from kernelbuild.testing import assert_same, interpreted


def spell(value):
    if isinstance(value, np.ndarray):
        return f"{dtype_name(value.dtype)}[{', '.join(':' * value.ndim) or '()'}]"
    if isinstance(value, np.generic):
        return "bool_" if value.dtype.kind == "b" else dtype_name(value.dtype)
    if isinstance(value, tuple):
        return f"({', '.join(map(spell, value))},)"
    return "None" if value is None else type(value).__name__


@pytest.fixture(scope="session")
def same():
    """`same(function, *calls)`: each call is a tuple of arguments, whose types give the signature."""

    def check(function, *calls, rtol=None, **options):
        assert calls
        compiled = {}
        for args in calls:
            signature = ", ".join(map(spell, args))
            if signature not in compiled:
                compiled[signature] = interpreted(function, signature, **options)
            assert_same(function, compiled[signature], *args, rtol=rtol)

    return check


@pytest.fixture(scope="session")
def refusal():
    """`refusal(function, signature)`: the build error."""

    def refuse(function, signature):
        with pytest.raises(BuildError) as caught:
            interpreted(function, signature)
        assert caught.value.__cause__ is None, "an internal fault was reported as a build error"
        return caught.value

    return refuse
