"""Print the JSON schema of the table [tool.kernelbuild]."""

from __future__ import annotations

import argparse
import json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> int:
    from kernelbuild.settings.schema import schema

    print(json.dumps(schema(), indent=2))
    return 0
