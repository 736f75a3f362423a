"""Spellings that several messages and printers share."""

from __future__ import annotations

from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    """As in `1 kernel` and `2 kernels`."""
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def tuple_text(items: Iterable[object]) -> str:
    """As Python writes a tuple: `(a, b)`, but `(a,)`."""
    texts = [str(item) for item in items]
    return f"({texts[0]},)" if len(texts) == 1 else f"({', '.join(texts)})"
