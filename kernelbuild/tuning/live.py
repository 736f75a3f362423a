"""`kernelbuild.compile(..., beam=N)`: tuning in the running program, with no lock file."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from kernelbuild.core.errors import BuildError
from kernelbuild.core.options import Options
from kernelbuild.core.signature import Signature, spell
from kernelbuild.hooks import Target
from kernelbuild.tuning.examples import fitted, guessed
from kernelbuild.tuning.search import Schedule, Search


def tuner(
    function: Callable[..., Any], beam: int, seconds: float, example: Sequence[Any] | None
) -> Callable[[Signature, Target, Options], Schedule]:
    if type(beam) is not int or beam < 1 or not isinstance(seconds, int | float) or not seconds > 0:
        raise BuildError("`beam` must be a whole number of at least 1, and `seconds` a number above 0")
    plain = getattr(function, "py_func", function)

    def tune(signature: Signature, target: Target, options: Options) -> Schedule:
        arguments = guessed(plain, signature) if example is None else fitted(example, signature)
        if arguments is None:
            warnings.warn(f"the example does not fit ({spell(signature)}), which is not tuned", stacklevel=5)
            return ()
        result = Search(plain, signature, target, options, beam, seconds).run(arguments)
        if result.interrupted:
            warnings.warn("tuning was interrupted, and keeps the best schedule so far", stacklevel=5)
        return result.schedule

    return tune
