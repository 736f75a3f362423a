"""Settings for all tests: the IR is verified after every pass, and the user's own cache is left alone."""

import os
from pathlib import Path

os.environ.setdefault("KERNELBUILD_VERIFY", "1")
os.environ.setdefault("KERNELBUILD_CACHE_DIR", str(Path(__file__).parents[1] / "build" / "test-cache"))
