"""PoCL is given two devices, and told to compile quickly: once for all sizes of group, and without its optimiser."""

import os
from pathlib import Path

os.environ.setdefault("POCL_DEVICES", "pthread pthread")
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
os.environ.setdefault("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable")
os.environ.setdefault("POCL_CACHE_DIR", str(Path(__file__).parents[3] / "build" / "test-cache" / "pocl"))
