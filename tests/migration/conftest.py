import pytest

# The libraries run their own tests, once they are built.
collect_ignore = ["libraries"]


@pytest.fixture(autouse=True)
def _unverified(monkeypatch):
    """These tests are about builds, and the verifier would take most of their time."""
    monkeypatch.setenv("KERNELBUILD_VERIFY", "0")
