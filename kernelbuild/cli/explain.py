"""Print a kernel's source with what the compiler did to each line (+), and why it did not do more (-)."""

from __future__ import annotations

import argparse
import linecache
from typing import TYPE_CHECKING

from kernelbuild.cli.common import add_selection, selected

if TYPE_CHECKING:
    from kernelbuild.core.program import Loop, Remark


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)


def run(arguments: argparse.Namespace) -> int:
    from kernelbuild.registry import installed

    for variant in selected(arguments):
        program = variant.generate(variant.translate(installed()), installed()).program
        home, node = variant.function.position.file, variant.function.node
        lines: dict[tuple[str, int], list[Remark]] = {
            (home, line): [] for line in range(node.lineno, (node.end_lineno or node.lineno) + 1)
        }
        for remark in program.remarks:
            lines.setdefault((remark.at.file, remark.at.line) if remark.at else (home, node.lineno), []).append(remark)
        loops: dict[tuple[str, int], list[Loop]] = {}
        for loop in program.loops:
            place = (loop.at.file, loop.at.line) if loop.at else (home, node.lineno)
            loops.setdefault(place, []).append(loop)
            lines.setdefault(place, [])
        print(f"{variant} for {variant.target.name}, {variant.instruction_sets[0].name}")
        previous = None
        for file, line in sorted(lines, key=lambda place: (place[0] != home, place)):
            if previous != (file, line - 1):
                print(f"  --> {file}:{line}")
            previous = file, line
            text = linecache.getline(file, line).expandtabs(4).rstrip()
            print(f"{line:4} | {text}")
            indent = " " * (len(text) - len(text.lstrip()))
            if here := loops.get((file, line)):
                names = (f"{loop.name} (in {loop.outer})" if loop.outer else loop.name for loop in here)
                print(f"     | {indent}loops: {', '.join(names)}")
                print(f"     | {indent}constructs: {', '.join(f'{loop.name} = {loop.construct}' for loop in here)}")
            for note in dict.fromkeys(f"{'+' if r.applied else '-'} {r.text} [{r.source}]" for r in lines[file, line]):
                print(f"     | {indent}{note}")
        print()
    return 0
