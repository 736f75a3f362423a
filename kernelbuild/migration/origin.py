"""How a project can require this very kernelbuild. By name alone, pip would run whatever has that name in an index."""

from __future__ import annotations

import json
from importlib import metadata


def own_url() -> str | None:
    """The repository, directory or archive that it was installed from, where the installer recorded one (PEP 610)."""
    try:
        recorded = metadata.distribution("kernelbuild").read_text("direct_url.json")
    except metadata.PackageNotFoundError:
        return None
    if recorded is None:
        return None
    origin = json.loads(recorded)
    url: str = origin["url"]
    if control := origin.get("vcs_info"):
        url = f"{control['vcs']}+{url}@{control['commit_id']}"
    return f"{url}#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else url
