"""The entries of an extension's table of external functions."""

from __future__ import annotations

from hashlib import sha256

from kernelbuild.core import ir


def entry_expression(call: ir.ExternCall) -> str:
    """What fills a call's entry at import, in the names of `core/ir/externs.py`."""
    return f"entry{(call.routine, call.signature, call.is_foreign)!a}"


def entry_symbol(call: ir.ExternCall) -> str:
    """The hidden pointer that holds it. Its name depends on the call alone, so a compiled kernel suits any module."""
    return f"kb_extern_{sha256(entry_expression(call).encode()).hexdigest()[:16]}"
