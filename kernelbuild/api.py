"""What Python programs call. The compiler is imported on first use."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

from kernelbuild.settings.defaults import DEFAULT_TARGET

if TYPE_CHECKING:
    from kernelbuild.live.jit import Jitted


def compile(
    function: Callable[..., Any],
    signatures: str | Sequence[str],
    target: str = DEFAULT_TARGET,
    *,
    types: Mapping[str, Sequence[str]] | None = None,
    beam: int | None = None,
    seconds: float = 60,
    example: Sequence[Any] | None = None,
    **options: Any,
) -> Callable[..., Any]:
    """Compile a plain function to the native callable that a wheel would hold, for this processor alone.

    `signatures`, `types` and the options (`math`, `checks`, `parallel`, `isa` and so on) are written as they are in
    pyproject.toml. Raises `BuildError`, whose text says what is wrong and where.

        fast = kernelbuild.compile(softmax, ["f32[:, :]", "f64[:, :]"], math="fast")

    With `beam`, each signature is first tuned for up to `seconds`, on `example`: the arguments of a typical call.
    """
    from kernelbuild.live.modules import compile_function
    from kernelbuild.tuning.live import tuner

    tune = None if beam is None else tuner(function, beam, seconds, example)
    return compile_function(function, signatures, target, types, options, tune=tune)


@overload
def jit(function: Callable[..., Any], /, *, target: str = ..., **options: Any) -> Jitted: ...
@overload
def jit(*, target: str = ..., **options: Any) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(function: Callable[..., Any] | None = None, /, *, target: str = DEFAULT_TARGET, **options: Any) -> Any:
    """A decorator that compiles a function when it is first called with each set of argument types.

    The result has `py_func`, `signatures`, and `pyproject()`, which gives its entry for pyproject.toml.
    """
    from kernelbuild.live.jit import Jitted

    def decorate(plain: Callable[..., Any]) -> Jitted:
        return Jitted(plain, target, options)

    return decorate if function is None else decorate(function)
