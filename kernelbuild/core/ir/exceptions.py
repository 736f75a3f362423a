"""How the IR spells classes of exceptions, and which of them catch a failed check."""

from __future__ import annotations

import builtins
import pkgutil
from collections.abc import Sequence
from typing import Any, TypeGuard

from kernelbuild.core.ir.externs import lineage
from kernelbuild.core.ir.statements import BY_EXPRESSION, Check


def is_exception_class(value: object) -> TypeGuard[type[BaseException]]:
    return isinstance(value, type) and issubclass(value, BaseException)


def spelling_of(kind: type[BaseException]) -> str:
    """A class as a `Check` names it. A private one goes by its public base."""
    kind = next(base for base in kind.__mro__ if not base.__name__.startswith("_"))
    return kind.__name__ if kind.__module__ == "builtins" else f"{kind.__module__}:{kind.__name__}"


def class_of(spelling: str) -> Any:
    own = spelling.removesuffix(BY_EXPRESSION).partition("|")[0]
    return pkgutil.resolve_name(own) if ":" in own else getattr(builtins, own)


def clause_for(check: Check, clauses: Sequence[Sequence[str]]) -> int | None:
    """The first clause of a `Try` that catches a check's failure."""
    classes = set(lineage(class_of(check.exception)) if check.caught_as is None else check.caught_as)
    return next((at for at, clause in enumerate(clauses) if not classes.isdisjoint(clause)), None)
