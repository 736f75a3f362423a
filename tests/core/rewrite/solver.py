"""Integer and boolean expressions as Z3's bit vectors, which wrap around."""

import z3

from kernelbuild.core.ir import BOOL, INT, MAX_SIZE, Const, Var


class Model:
    """`int` can be narrowed, for proofs that stall the solver at 64 bits."""

    def __init__(self, int_bits=64):
        self.int_bits, self.assumptions = int_bits, []

    def bits(self, dtype):
        return self.int_bits if dtype is INT else dtype.bits

    def widened(self, expr, bits=None):
        """The value in so many bits that a product and a sum of such values are exact."""
        own = self.bits(expr.dtype)
        return (z3.SignExt if expr.dtype.kind == "i" else z3.ZeroExt)((bits or 2 * own + 2) - own, self(expr))

    def fits(self, value, dtype):
        bits = self.bits(dtype)
        least = -(1 << bits - 1) if dtype.kind == "i" else 0
        return z3.And(least <= value, value < least + (1 << bits))

    def __call__(self, expr):
        if isinstance(expr, Var):
            made = z3.Bool(expr.name) if expr.dtype is BOOL else z3.BitVec(expr.name, self.bits(expr.dtype))
            if expr.role == "size":
                self.assumptions.append(z3.ULE(made, MAX_SIZE))
            return made
        if isinstance(expr, Const):
            return z3.BoolVal(expr.value) if expr.dtype is BOOL else z3.BitVecVal(expr.value, self.bits(expr.dtype))
        name, dtype = expr.name, expr.args[-1].dtype
        if name.endswith("_overflows"):
            a, b = map(self.widened, expr.args)
            return z3.Not(self.fits({"add": a + b, "sub": a - b, "mul": a * b}[name[:3]], dtype))
        args = [self(arg) for arg in expr.args]
        a, b = args[0], args[-1]
        if name in ("select", "rarely"):
            return z3.If(*args)
        if name in ("eq", "ne"):
            return a == b if name == "eq" else a != b
        if name == "cast" and expr.dtype is BOOL:
            return a if dtype is BOOL else a != 0
        if name == "cast":
            bits = self.bits(expr.dtype)
            if dtype is BOOL:
                return z3.If(a, z3.BitVecVal(1, bits), 0)
            return z3.Extract(bits - 1, 0, self.widened(expr.args[0], 64))
        if dtype is BOOL:
            return z3.Not(a) if name == "not" else {"and": z3.And, "or": z3.Or, "xor": z3.Xor}[name](a, b)
        return _INTEGER[name](a, b, dtype.kind == "i")

    def check(self, claim):
        """`unsat` if the claim holds for all values."""
        solver = z3.SolverFor("QF_BV")
        solver.set(timeout=600_000)
        solver.add(z3.Not(claim), *self.assumptions)
        return solver.check()


def _less(a, b, signed):
    return a < b if signed else z3.ULT(a, b)


def _floordiv(a, b, signed):
    return z3.If(b == 0, b, z3.If(a % b == z3.SRem(a, b), a / b, a / b - 1) if signed else z3.UDiv(a, b))


_INTEGER = {
    "add": lambda a, b, _: a + b,
    "sub": lambda a, b, _: a - b,
    "mul": lambda a, b, _: a * b,
    "neg": lambda a, b, _: -a,
    "abs": lambda a, b, signed: z3.If(a < 0, -a, a) if signed else a,
    "and": lambda a, b, _: a & b,
    "or": lambda a, b, _: a | b,
    "xor": lambda a, b, _: a ^ b,
    "not": lambda a, b, _: ~a,
    "lt": _less,
    "le": lambda a, b, signed: z3.Not(_less(b, a, signed)),
    "min": lambda a, b, signed: z3.If(_less(a, b, signed), a, b),
    "max": lambda a, b, signed: z3.If(_less(a, b, signed), b, a),
    "shl": lambda a, b, _: a << (b & a.size() - 1),
    "shr": lambda a, b, signed: a >> (b & a.size() - 1) if signed else z3.LShR(a, b & a.size() - 1),
    "floordiv": _floordiv,
    "mod": lambda a, b, signed: z3.If(b == 0, b, a % b if signed else z3.URem(a, b)),
    "wrap": lambda a, b, _: z3.If(a < 0, a + b, a),
    "stretch": lambda a, b, _: z3.If(b == 1, 0, a),
    "broadcast": lambda a, b, _: z3.If(a == 1, b, z3.If(b == 1, a, z3.If(a < b, b, a))),
}
