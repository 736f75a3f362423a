"""The tests that every target must pass. Run `pytest --kernelbuild-target NAME`, or put this in a test file:

from kernelbuild.testing.conformance import Conformance

class TestMine(Conformance):
    target = "mine"
"""

from kernelbuild.testing.conformance.suite import Conformance

__all__ = ["Conformance"]
