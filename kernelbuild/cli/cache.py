"""Show where the compile cache is and how large, or clear it."""

from __future__ import annotations

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("show", "clear"), default="show")


def run(arguments: argparse.Namespace) -> int:
    from kernelbuild.codegen.compiler import Cache

    store = Cache()
    if arguments.action == "clear":
        print(f"removed {store.trim(-1, spare_seconds=0) / 1e6:.1f} MB")
    entries = store.entries()
    size = sum(entry.size for entry in entries)
    print(f"{store.directory}: {len(entries)} entries, {size / 1e6:.1f} MB of at most {store.cap // 1_000_000}")
    return 0
