"""Expressions as LLVM instructions.

Every operation of the IR is total and may be computed early, so none may give poison: there are no `nsw` or fast-math
flags, divisors and shift counts are made safe, and a conversion that may be out of range is frozen.
"""

from __future__ import annotations

from kernelbuild.plugins.llvm.builder import Builder, Value, literal, stored_type, suffix_of, type_of, vector_of, zero
from kernelbuild.plugins.llvm.memory import Access, Memory, multiples
from kernelbuild.sdk import ir
from kernelbuild.sdk.linear import MATH, Definitions, expand

_INTRINSICS = {"abs": "fabs", "rint": "roundeven"} | {
    name: name for name in ("sqrt", "floor", "ceil", "trunc", "copysign", "fma")
}
_ARM_EXTREMA = {"min": "minimum", "max": "maximum", "fmin": "minnum", "fmax": "maxnum"}
"""NumPy uses AArch64's own instructions, which take -0 to be less than 0."""
_FLOAT_TESTS = {"lt": "olt", "le": "ole", "eq": "oeq", "ne": "une"}
_NO = Value("i1", "false")


class Expressions(Definitions):
    """Emits the expressions of one function."""

    def __init__(self, builder: Builder) -> None:
        super().__init__()
        self.builder, self.memory = builder, Memory(builder)
        self.values: dict[ir.Expr, Value] = {}
        """Of each symbol; for a cell, its stack slot."""
        self.computed: dict[ir.Expr, Value] = {}
        """Within one statement."""

    def __call__(self, node: ir.Expr) -> Value:
        if isinstance(node, ir.Symbol) and node.stable:
            return self.values[node]
        if node not in self.computed:
            self.computed[node] = self._compute(node)
        return self.computed[node]

    def _compute(self, node: ir.Expr) -> Value:
        match node:
            case ir.Const():
                return literal(node)
            case ir.Symbol():
                held = self.builder.load(self._cell_type(node.dtype), self.values[node])
                if held.type == type_of(node.dtype):
                    return held
                return self.builder.compare("icmp slt", held, zero(held.type), node.dtype.lanes)
            case ir.Load(buffer, (index,)):
                return self.memory.load(self.access(buffer, index, node.mask, node.dtype.lanes))
            case ir.Op():
                simpler = self._expanded(node)
                return self._instruction(node) if simpler is None else self(simpler)
        raise ValueError(f"not in linear form: {node!r}")

    def _cell_type(self, dtype: ir.DType) -> str:
        """Without mask registers, LLVM would pack a vector of bits and unpack it again on each trip round a loop."""
        module = self.builder.module
        bits = min(module.vector_bits // dtype.lanes, 64)
        wide = dtype.kind == "b" and dtype.lanes > 1 and bits >= 8 and module.x86 and "avx512f" not in module.features
        return vector_of(f"i{bits}", dtype.lanes) if wide else type_of(dtype)

    def to_cell(self, dtype: ir.DType, value: Value) -> Value:
        if (held := self._cell_type(dtype)) == value.type:
            return value
        # Empty assembly hides where the wide lanes came from, or LLVM would narrow them again.
        wide = self.builder.convert("sext", value, held)
        return self.builder.emit(held, f'call {held} asm "", "=x,0"({wide}) nounwind willreturn memory(none)')

    def element(self, buffer: ir.Buffer, index: ir.Expr) -> Value:
        return self.builder.offset(stored_type(buffer.dtype), self(buffer), self(index))

    def access(self, buffer: ir.Buffer, index: ir.Expr, mask: ir.Expr | None, lanes: int) -> Access:
        dtype, masked = buffer.dtype.vector(lanes), None if mask is None else self(ir.splat(mask, lanes))
        match self.behind(index):
            case ir.Op("ramp", (base, step)):
                known = self.constant(step)
                return Access(
                    dtype, self.element(buffer, base), self(step) if known is None else int(known), mask=masked
                )
        if (same := self.uniform(index)) is not None:
            return Access(dtype, self.element(buffer, same), 0, mask=masked)
        return Access(dtype, self(buffer), offsets=self(index), mask=masked)

    def _expanded(self, node: ir.Op) -> ir.Expr | None:
        """The operation in simpler ones, where LLVM has no instruction for it or a slow one."""
        name, dtype, module = node.name, node.dtype, self.builder.module
        match name, node.args:
            case "cast" | "bitcast" | "lane" | "any", (x, *_) if x.dtype is dtype:
                return x
            case "bitcast", (x,) if "b" in (x.dtype.kind, dtype.kind):
                return ir.cast(x, dtype)
            case "cast", (x,) if x.dtype.is_float or not dtype.is_float or dtype.scalar is ir.F16:
                return expand(node, self)
            case "cast", (x,) if x.dtype.bits == dtype.bits == 64 and dtype.lanes > 1:
                return expand(node, self) if module.x86 and "avx512dq" not in module.features else None
            case "eq" | "ne" | "lt" | "le", (a, b) if a.dtype.scalar is ir.F16:
                return ir.op(name, ir.cast(a, ir.F32), ir.cast(b, ir.F32))
            case "min" | "max" | "fmin" | "fmax", _ if not (module.neon and dtype.is_float):
                return expand(node, self)
            case "abs", (x,) if dtype.kind == "u":
                return x
            case "not", (x,):
                return x ^ -1
            case "neg", (x,) if dtype.is_integer:
                return 0 - x
            case "floor" | "ceil" | "trunc" | "rint", _ if module.x86 and "avx2" not in module.features:
                return expand(node, self)
        return None

    def _instruction(self, node: ir.Op) -> Value:
        b, name, dtype, source = self.builder, node.name, node.dtype, node.args[0].dtype
        if name in ("floordiv", "mod"):
            return self._divide(name, *node.args)
        own, values, sign = type_of(dtype), [self(arg) for arg in node.args], "s" if source.kind == "i" else "u"
        match name, values:
            case "add" | "sub" | "mul" | "div" | "and" | "or" | "xor", (x, y):
                return b.binary(f"f{name}" if dtype.is_float else name, x, y)
            case "lt" | "le" | "eq" | "ne", (x, y):
                if source.is_float:
                    test = f"fcmp {_FLOAT_TESTS[name]}"
                else:
                    test = f"icmp {sign}{name}" if name in ("lt", "le") else f"icmp {name}"
                return b.compare(test, x, y, dtype.lanes)
            case "select", (condition, x, y):
                # The data decides, so a branch in its place would be mispredicted.
                return b.emit(own, f"select {condition}, {x}, {y}, !unpredictable {b.module.node('nothing')}")
            case "neg", (x,):
                return b.emit(own, f"fneg {x}")
            case "abs", (x,) if dtype.is_integer:
                return b.intrinsic("abs", x, _NO)
            case "shl" | "shr", (x, _):
                right = "ashr" if dtype.kind == "i" else "lshr"
                shift = "shl" if name == "shl" else right
                return b.binary(shift, x, self(node.args[1] & dtype.bits - 1))
            case "mul_high", (x, y):
                wide = f"i{2 * dtype.bits}" if dtype.lanes == 1 else vector_of(f"i{2 * dtype.bits}", dtype.lanes)
                places = b.convert("zext", self(ir.constant(dtype.bits, dtype)), wide)
                product = b.binary("mul", b.convert("zext", x, wide), b.convert("zext", y, wide))
                return b.convert("trunc", b.binary("lshr", product, places), own)
            case "popcount", (x,):
                return b.intrinsic("ctpop", x)
            case "clz", (x,):
                return b.intrinsic("ctlz", x, _NO)
            case "add_overflows" | "sub_overflows" | "mul_overflows", (x, y):
                pair = b.call(f"{{{x.type}, {own}}}", f"llvm.s{name[:3]}.with.overflow.{suffix_of(x.type)}", x, y)
                return b.emit(own, f"extractvalue {pair}, 1")
            case "cast", (x,):
                return self._cast(x, source, dtype)
            case "bitcast", (x,):
                return b.convert("bitcast", x, own)
            case "address", (x,):
                return b.convert("ptrtoint", x, own)
            case "splat", (x,):
                return b.splat(x, dtype.lanes)
            case "ramp", (base, step):
                return b.binary("add", b.splat(base, dtype.lanes), multiples(b, step, dtype.lanes))
            case "lane", (x, k):
                return b.emit(own, f"extractelement {x}, {k}")
            case "shuffle", (x, y, *_):
                return b.shuffle(x, y, [int(self.constant(k) or 0) for k in node.args[2:]])
            case "join", (x, y):
                return b.shuffle(x, y, range(dtype.lanes))
            case "any", (x,):
                return b.call(own, f"llvm.vector.reduce.or.{suffix_of(x.type)}", x)
        if name in _ARM_EXTREMA:
            return b.intrinsic(_ARM_EXTREMA[name], *values)
        if name in _INTRINSICS:
            return b.intrinsic(_INTRINSICS[name], *values)
        if name not in MATH:
            raise ValueError(f"not in linear form: {node!r}")
        if dtype.lanes == 1:
            return self._library(name, values)
        return b.vector([self._library(name, [b.lane(x, k) for x in values]) for k in range(dtype.lanes)])

    def _library(self, name: str, values: list[Value]) -> Value:
        """`nobuiltin` keeps LLVM from putting another function, which rounds otherwise, in its place."""
        b, own = self.builder, values[0].type
        function = f"{name}f" if own == "float" else name
        if name == "lgamma":
            # Plain lgamma writes a global, which threads would fight over.
            effects = "nobuiltin nounwind willreturn memory(argmem: write)"
            return b.call(own, f"{function}_r", *values, b.slot("sign", "i32"), attributes=effects)
        return b.call(own, function, *values, attributes="nobuiltin nounwind willreturn memory(none)")

    def _cast(self, x: Value, source: ir.DType, target: ir.DType) -> Value:
        b, own = self.builder, type_of(target)
        if source.is_float and target.is_float:
            return b.convert("fpext" if source.bits < target.bits else "fptrunc", x, own)
        if source.is_float:
            return b.emit(own, f"freeze {b.convert('fptosi', x, own)}")
        if target.is_float:
            return b.convert("sitofp" if source.kind == "i" else "uitofp", x, own)
        if target.bits < source.bits:
            return b.convert("trunc", x, own)
        return b.convert("sext" if source.kind == "i" else "zext", x, own)

    def _divide(self, name: str, x: ir.Expr, y: ir.Expr) -> Value:
        b, dtype, known = self.builder, x.dtype, self.constant(y)
        if known is not None and known > 0:
            if int(known).bit_count() == 1:
                return self(x & y - 1 if name == "mod" else ir.op("shr", x, int(known).bit_length() - 1))
            # Flooring a negative number is flooring its complement, which is not negative.
            sign = self(ir.op("shr", x, dtype.bits - 1) if dtype.kind == "i" else x & 0)
            floor = b.binary("xor", b.binary("udiv", b.binary("xor", self(x), sign), self(y)), sign)
            return floor if name == "floordiv" else b.binary("sub", self(x), b.binary("mul", floor, self(y)))
        # Dividing by 1 instead gives the right remainder, and then the product is the right quotient.
        unsafe = ir.op("eq", y, 0) | ir.op("eq", y, -1) if dtype.kind == "i" else ir.op("eq", y, 0)
        divisor, letter = self(ir.select(unsafe, 1, y)), "s" if dtype.kind == "i" else "u"
        quotient, remainder = (
            self._named(b.binary(letter + instruction, self(x), divisor), dtype) for instruction in ("div", "rem")
        )
        if dtype.kind == "i":
            inexact = ir.op("ne", remainder, 0) & ((remainder ^ y) < 0)
            quotient, remainder = quotient - ir.cast(inexact, dtype), ir.select(inexact, remainder + y, remainder)
        return self(remainder if name == "mod" else ir.select(unsafe, x * y, quotient))

    def _named(self, value: Value, dtype: ir.DType) -> ir.Expr:
        """An expression that stands for what has been emitted."""
        self.values[var := ir.Var(value.name, dtype)] = value
        return var
