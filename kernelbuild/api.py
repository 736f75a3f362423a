"""What Python programs call. The compiler is imported on first use."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any


def compile(
    function: Callable[..., Any],
    signatures: str | Sequence[str],
    target: str = "cpu_openmp",
    *,
    types: Mapping[str, Sequence[str]] | None = None,
    **options: Any,
) -> Callable[..., Any]:
    """Compile a plain function to the native callable that a wheel would hold, for this processor alone.

    `signatures`, `types` and the options (`math`, `checks`, `parallel`, `isa` and so on) are written as they are in
    pyproject.toml. Raises `BuildError`, whose text says what is wrong and where.

        fast = kernelbuild.compile(softmax, ["f32[:, :]", "f64[:, :]"], math="fast")
    """
    from kernelbuild.project.live import compile_function

    return compile_function(function, signatures, target, types, options)
