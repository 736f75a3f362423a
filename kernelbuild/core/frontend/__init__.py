"""The frontend: an abstract interpreter over the AST, which turns a function and a signature into array-level IR.

| Files                                              | Job                                                  |
|----------------------------------------------------|------------------------------------------------------|
| `sources` `modules` `constants` `live`             | finding source, and what global names mean           |
| `reads` `portraits`                                | which globals were read, so that calls can check     |
| `values` `builder` `context`                       | what is computed with, and where the IR goes         |
| `driver` `boundary`                                | the kernel's arguments and results                   |
| `statements` `expressions` `variables` `calls`     | the walk over the AST                                |
| `control` `loops` `forms` `liveness` `recursion`   | what is carried to where paths meet                  |
| `operators` `attributes` `subscripts` `iteration`  | Python's protocols, on any value                     |
| `pynumbers` `casts` `lists` `text`                 | Python's own types                                   |
| `arrays` `indexing` `nested` `ufuncs`              | NumPy's arrays; `elements` and `complexes` are loops |
| `decorators` `divergence` `parallel`               | Numba's decorators, declared types and `prange`      |
| `overloads`                                        | functions for which Numba runs other code            |
| `raising`                                          | exceptions and their arguments                       |
| `generalised`                                      | functions with a layout                              |
| `registry` `primitives/`                           | the functions that kernels call                      |
"""

from kernelbuild.core.frontend.driver import trace_scalar, translate
from kernelbuild.core.frontend.generalised import layout_of
from kernelbuild.core.frontend.live import from_callable
from kernelbuild.core.frontend.modules import load_function
from kernelbuild.core.frontend.sources import SourceFunction

__all__ = ["SourceFunction", "from_callable", "layout_of", "load_function", "trace_scalar", "translate"]
