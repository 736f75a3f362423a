"""The frontend: an abstract interpreter over the AST, which turns a function and a signature into array-level IR.

| Part                        | Job                                                                 |
|-----------------------------|---------------------------------------------------------------------|
| `driver` `boundary`         | the kernel's arguments and results                                  |
| `builder` `context`         | where the IR goes, and the state of one translation                 |
| `origins`                   | the construct of the source that each loop stands for               |
| `source/`                   | finding source, what global names mean, and which were read         |
| `flow/`                     | the walk over the AST: statements, branches, loops and calls        |
| `values/`                   | what is computed with: a file for each kind of value                |
| `operations/`               | operators, subscripts, attributes and iteration, for any kind       |
| `numbers/`                  | Python's arithmetic, conversions, and numbers of mixed type         |
| `numpy/`                    | views, indexing, ufuncs and memory order                            |
| `numba/`                    | Numba's decorators, declared types and `prange`                     |
| `registry` `primitives/`    | the functions that kernels call                                     |
"""

from kernelbuild.core.frontend.driver import trace_scalar, translate
from kernelbuild.core.frontend.numpy.generalised import layout_of
from kernelbuild.core.frontend.source.live import from_callable
from kernelbuild.core.frontend.source.modules import load_function
from kernelbuild.core.frontend.source.sources import SourceFunction

__all__ = ["SourceFunction", "from_callable", "layout_of", "load_function", "trace_scalar", "translate"]
