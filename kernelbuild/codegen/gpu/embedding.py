"""Puts a device's code, source or binary, in an object file, where the host program finds it."""

from __future__ import annotations

from kernelbuild.codegen.c.unit import string_literal
from kernelbuild.codegen.compiler import CCompiler
from kernelbuild.hooks import Source, Toolchain


def embed(name: str, code: bytes, toolchain: Toolchain) -> bytes:
    """An object that exports `code_<name>` and its length, `size_<name>`."""
    lines = "\n".join(string_literal(code[at : at + 512]) for at in range(0, len(code), 512))
    text = f"_Alignas(64) const char code_{name}[] =\n{lines};\nconst long long size_{name} = {len(code)};\n"
    return CCompiler(toolchain).compile(Source(name, text, flags=("-std=gnu11", "-fvisibility=hidden")))
