"""NumPy's and Python's functions, written in the kernel language. They are inlined and optimised like user code.

To add a function, write it in any module of this package and name what it stands for:

    @implements("numpy.trace", "ndarray.trace")
    def trace(a: Any) -> Any:
        a = np.asarray(a)
        return reduce("add", min(a.shape), lambda i: a[i, i])

- A name is a real object's (`numpy.linalg.norm`, `builtins.sum`, `math.gcd`) or a method's: `ndarray.`, which NumPy
  scalars share, `ufunc.`, `list.`, `tuple.`, `number.`; or `mgrid.__getitem__`, which takes only the key, and likewise
  `ogrid`, `r_`, `c_` and `s_`. A name given here wins over a primitive in `frontend/primitives/`.
- Give it NumPy's parameter names. A call that does not fit them is a build error.
- Ranks, dtypes, strings, None, and tuples and lists of known length are evaluated at build time: use `if`,
  `isinstance`, comprehensions and loops over `range(a.ndim)` freely.
- `raise` raises at run time; `intrinsics.refuse` stops the build. Both point at the user's call.
- Prefer whole-array operations and `intrinsics.build`, `reduce` and `reindex` to loops: those fuse.
"""
