"""The help line for a name that is not among those allowed."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches


def suggest(name: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """The nearest known name if one is near, else `otherwise`, else all of them."""
    choices = list(known)
    if near := get_close_matches(name, choices, 1) or get_close_matches(name.lower(), choices, 1):
        return f"did you mean `{near[0]}`?"
    return otherwise or f"the choices are {', '.join(f'`{choice}`' for choice in choices) or 'none'}"
