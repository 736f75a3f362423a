"""The reference page, and the registry that it is written from."""

import inspect
import runpy
from functools import reduce
from pathlib import Path

import numpy as np

from kernelbuild.core.frontend import registry
from kernelbuild.core.library.registry import IMPLEMENTATIONS


def test_the_page_is_up_to_date():
    tool = runpy.run_path(str(Path(__file__).parents[3] / "scripts" / "write_reference.py"))
    assert tool["PAGE"].read_text(encoding="utf-8") == tool["page"](), "run scripts/write_reference.py"


def positional(function):
    parameters = inspect.signature(function).parameters.values()
    return [item for item in parameters if item.kind in (item.POSITIONAL_ONLY, item.POSITIONAL_OR_KEYWORD)]


def test_positional_parameters_stand_where_numpys_do():
    misplaced = []
    for name in registry.names():
        if name.startswith("numpy.") and name in IMPLEMENTATIONS:
            real = reduce(getattr, name.split(".")[1:], np)
            if inspect.isfunction(inspect.unwrap(real)) and not isinstance(real, np.ufunc):
                for ours, theirs in zip(positional(IMPLEMENTATIONS[name]), positional(real), strict=False):
                    if theirs.kind is not theirs.POSITIONAL_ONLY and ours.name != theirs.name:
                        misplaced.append((name, ours.name, theirs.name))
    assert not misplaced
