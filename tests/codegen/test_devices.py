"""A plugin's driver.py runs where kernelbuild is absent, or is refused with the cause."""

import pytest

from kernelbuild import sdk
from kernelbuild.codegen.devices import device_python

DRIVER = """
class Mine(Driver):
    def open(self):
        pass

    def devices(self):
        raise refusal("it has no devices é", "buy one")

driver = Mine()
"""


@pytest.mark.parametrize(
    "head",
    [
        "from kernelbuild.sdk.driver import Driver, unavailable as refusal",
        "from __future__ import annotations\nfrom kernelbuild.sdk.driver import (\n  unavailable as refusal,\n)",
        "é = 1; from kernelbuild.sdk.driver import Driver; from kernelbuild.sdk.driver import unavailable as refusal",
        "def refusal(*words):\n    from kernelbuild.sdk.driver import unavailable\n    return unavailable(*words)",
        "refusal = unavailable",
    ],
)
def test_any_spelling_of_the_import_works(head):
    assert sdk.missing_device(sdk.DeviceRuntime("", head + DRIVER)) == sdk.Obstacle("it has no devices é", "buy one")


@pytest.mark.parametrize(
    "line", ["from kernelbuild import sdk", "import kernelbuild.sdk.driver", "from . import helpers"]
)
def test_an_import_that_a_wheel_cannot_make_is_refused(line):
    runtime = sdk.DeviceRuntime("", f"def later():\n    {line}\n{DRIVER}")
    with pytest.raises(sdk.BuildError, match=f"line 2 of the plugin's driver.py, `{line}`, would fail in a wheel"):
        device_python(runtime)
    assert "would fail in a wheel" in sdk.missing_device(runtime).reason


@pytest.mark.parametrize(("text", "cause"), [("def (", "is not valid Python"), ("import absent", "named 'absent'")])
def test_a_broken_driver_is_an_obstacle_with_its_cause(text, cause):
    assert cause in sdk.missing_device(sdk.DeviceRuntime("", text)).reason
