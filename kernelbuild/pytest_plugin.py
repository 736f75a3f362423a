"""Gives pytest the option `--kernelbuild-target`. Every run of pytest imports this, so it imports nothing itself."""

from __future__ import annotations

from pathlib import Path

import pytest

_SUITE = str(Path(__file__).parent / "testing" / "conformance" / "selected.py")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--kernelbuild-target",
        action="append",
        default=[],
        metavar="NAME",
        help="run kernelbuild's conformance suite on this target, and no other tests but those named; may be repeated",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "xdist_group(name): tests that share a build, and so had best share a process")
    if config.getoption("kernelbuild_target") and _SUITE not in config.args:
        named = config.args if config.args_source is pytest.Config.ArgsSource.ARGS else []
        config.args = [*named, _SUITE]
