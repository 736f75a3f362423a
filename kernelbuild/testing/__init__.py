"""Tools to test kernels, passes and targets against the plain Python function."""

from kernelbuild.testing.comparison import assert_close, assert_same, copy_arguments
from kernelbuild.testing.interpretation import interpreted
from kernelbuild.testing.requirements import missing, require_target

__all__ = ["assert_close", "assert_same", "copy_arguments", "interpreted", "missing", "require_target"]
