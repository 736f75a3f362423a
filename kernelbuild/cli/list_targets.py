"""List the targets, and whether each can build and run here."""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict
from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    from kernelbuild.codegen.compiler import find_toolchain
    from kernelbuild.registry import installed

    registry, toolchain = installed(), find_toolchain()
    rows: list[dict[str, Any]] = []
    broken = dict(registry.broken)
    for name, target in registry.targets.items():
        plugin = registry.providers[name]
        try:
            obstacles = {"build": target.cannot_build(toolchain), "run": target.cannot_run()}
            sets = [one.name for one in target.instruction_sets(toolchain.machine)]
        except Exception as error:
            broken[plugin] = f"{type(error).__name__}: {error}"
            continue
        row = {"name": name, "plugin": plugin, "summary": target.summary, "instruction_sets": sets}
        able = {f"can_{step}": obstacle is None for step, obstacle in obstacles.items()}
        rows.append({**row, **able, "obstacles": {step: asdict(why) for step, why in obstacles.items() if why}})
    if arguments.json:
        print(json.dumps({"targets": rows, "broken_plugins": broken}, indent=2))
        return 0
    for shown in rows:
        print(f"{shown['name']}: {shown['summary']} (plugin {shown['plugin']})")
        print(f"  instruction sets: {', '.join(shown['instruction_sets'])}")
        for step in ("build", "run"):
            why = shown["obstacles"].get(step)
            print(f"  can {step} here: " + (f"no, {why['reason']}\n    help: {why['remedy']}" if why else "yes"))
    for plugin, fault in broken.items():
        print(f"the plugin {plugin} is broken: {fault}")
    return 0
