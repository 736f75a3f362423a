"""The test file that `pytest --kernelbuild-target NAME` runs."""

import pytest

from kernelbuild.testing.conformance import Conformance


class TestConformance(Conformance):
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        metafunc.parametrize("subject", metafunc.config.getoption("kernelbuild_target"), indirect=True, scope="class")
