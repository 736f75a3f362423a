"""Gives the IR of a function after a stage, having compared it with plain Python."""

import pytest

from kernelbuild.core.frontend import from_callable, translate
from kernelbuild.core.ir.interpret import interpret
from kernelbuild.core.ir.verify import verify
from kernelbuild.core.ir.walk import names_in
from kernelbuild.core.options import Options
from kernelbuild.core.pipeline import STAGES
from kernelbuild.core.recursion import deep_recursion
from kernelbuild.core.transform import Context
from kernelbuild.settings.signatures import parse_signatures
from kernelbuild.testing import assert_same


@pytest.fixture(scope="session")
def staged():
    """`staged(function, signature, stage, *calls)`: each call is a tuple of arguments."""

    def check(function, signature, last, *calls):
        (parsed,) = parse_signatures(signature)
        with deep_recursion():
            code = translate(from_callable(function), parsed, Options())
            context = Context(names_in(code))
            for stage in STAGES[: [stage.name for stage in STAGES].index(last) + 1]:
                for step in stage.passes:
                    code = step.run(code, context)
                verify(code, stage.level)
        for arguments in calls:
            assert_same(function, lambda *given: interpret(code, given, stage.level), *arguments)
        return code

    return check
