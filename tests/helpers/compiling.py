"""Takes a function through the whole pipeline, for tests that read the remarks or the kernels."""

from kernelbuild.core.frontend import from_callable, translate
from kernelbuild.core.options import Options
from kernelbuild.core.recursion import deep_recursion
from kernelbuild.core.runner import Pipeline
from kernelbuild.core.target import Capabilities, InstructionSet
from kernelbuild.settings.signatures import parse_signatures

SCALAR = InstructionSet("scalar", 0)
WIDE = InstructionSet("wide", 256)
FUSING = InstructionSet("wide", 256, fma=True)


def program_of(function, signature, instruction_set, observe=None, **options):
    [types], chosen = parse_signatures(signature, None), Options(**options)
    with deep_recursion():
        translated = translate(from_callable(function), types, chosen)
        return Pipeline(Capabilities(), [instruction_set]).run(translated, chosen, observe)
