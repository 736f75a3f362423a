"""Expressions as C: for each operation, the best way that the instruction set allows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from kernelbuild.codegen import expansions
from kernelbuild.codegen.c.memory import Access, Memory
from kernelbuild.codegen.c.neon import scalar_extremum
from kernelbuild.codegen.c.opmasks import Opmasks
from kernelbuild.codegen.c.scalars import COMPARISONS, OPERATORS, scalar_bitcast, scalar_cast, scalar_operation
from kernelbuild.codegen.c.unit import Unit, literal, name_of, scalar_type
from kernelbuild.codegen.c.vectors import Vectors
from kernelbuild.codegen.linear import Definitions
from kernelbuild.core.ir import F16, F32, F64, U8, Buffer, Const, DType, Expr, Load, Op, Symbol, Var, cast, op, select
from kernelbuild.core.ir.dtypes import integer
from kernelbuild.core.ir.walk import nodes

_ON_BITS = {"and": "&", "or": "|", "xor": "^", "ne": "^", "eq": "^"}


class Expressions(Definitions):
    """Prints the expressions of one function. Each text binds at least as tightly as a C cast."""

    def __init__(self, unit: Unit) -> None:
        super().__init__()
        self.unit = unit
        self.vectors = Vectors(unit)
        self.memory = Memory(self.vectors)
        self.x86, self.native = self.vectors.x86, self.vectors.native
        self.opmasks = Opmasks(unit, self.x86)
        self.names: dict[Expr, str] = {}
        self.in_bits: dict[Expr, str] = {}
        """The names of the masks that are held with one bit for each lane."""
        self.opposites: dict[Expr, str | None] = {}

    def __call__(self, node: Expr) -> str:
        if name := self.names.get(node):
            return name
        if name := self.in_bits.get(node):
            return self.opmasks.to_vector(node.dtype, name)
        match node:
            case Const():
                return literal(node)
            case Symbol():
                return name_of(node)
            case Load(buffer, (index,)) if node.dtype.lanes > 1:
                return self.memory.load(node.dtype, self._access(buffer, index, node.mask, node.dtype.lanes))
            case Load(buffer, (index,)):
                text = self.element(buffer, index, writes=False)
                text = f"({text} != 0)" if node.dtype.kind == "b" else text
                return text if node.mask is None else f"({self(node.mask)} ? {text} : 0)"
            case Op():
                return self._any_width(node) or (self._scalar(node) if node.dtype.lanes == 1 else self._vector(node))
        raise ValueError(f"not in linear form: {node!r}")

    def has_bits(self, node: Expr) -> bool:
        return node.dtype.kind == "b" and self.opmasks.serve(node.dtype)

    def definition(self, node: Expr, name: str, value: Expr) -> str:
        """The statement that declares a name for a node, and gives it a value."""
        if not self.has_bits(node):
            return f"{self.unit.type(node.dtype)} {name} = {self(value)};"
        text = f"{self.unit.type(self.opmasks.carrier(node.dtype))} {name} = {self.bits(value)};"
        self.in_bits[node] = name
        if isinstance(value, Op) and value.name in COMPARISONS and node.stable and value.stable:
            a, b = value.args
            self.opposites[node] = self.opmasks.compare(value.name, a.dtype, self(a), self(b), opposite=True)
        return text

    def bits(self, mask: Expr) -> str:
        """A mask with one bit for each lane."""
        if name := self.in_bits.get(mask):
            return name
        cut = partial(self.opmasks.cut, mask.dtype)
        match mask:
            case Op("splat", (flag,)):
                return cut(f"-(int64_t){self(flag)}")
            case Op("not", (a,)):
                # The opposite comparison can take a mask of its own. An inverted mask goes through other registers.
                return self.opposites.get(a) or cut(f"~{self.bits(a)}")
            case Op("and" | "or" | "xor" | "ne" | "eq" as name, (a, b)) if a.dtype.kind == "b":
                inverted = "~" if name == "eq" else ""
                return cut(f"{inverted}{self.bits(a)} {_ON_BITS[name]} {self.bits(b)}")
            case Op("select", (test, a, b)) if self.has_bits(test):
                return cut(f"({self.bits(test)} & {self.bits(a)}) | (~{self.bits(test)} & {self.bits(b)})")
            case Op(name, (a, b)) if name in COMPARISONS:
                if text := self.opmasks.compare(name, a.dtype, self(a), self(b)):
                    return text
        return self.opmasks.from_vector(mask.dtype, self(mask))

    def element(self, buffer: Buffer, index: Expr, writes: bool) -> str:
        return f"{name_of(buffer)}[{self(index)}]"

    def store(self, buffer: Buffer, index: Expr, value: Expr, mask: Expr | None, streaming: Expr | None = None) -> str:
        lanes = max(value.dtype.lanes, index.dtype.lanes)
        if lanes > 1:
            access = self._access(buffer, index, mask, lanes)
            hint = None if streaming is None else self(streaming)
            return self.memory.store(buffer.dtype.vector(lanes), access, self._widened(value, lanes), hint) + ";"
        text = f"{self.element(buffer, index, writes=True)} = {self(value)};"
        return text if mask is None else f"if ({self(mask)}) {text}"

    def _widened(self, node: Expr, lanes: int) -> str:
        return self(node) if node.dtype.lanes == lanes else self.vectors.splat(node.dtype.vector(lanes), self(node))

    def _access(self, buffer: Buffer, index: Expr, mask: Expr | None, lanes: int) -> Access:
        masked = None if mask is None else self._widened(mask, lanes)
        bits = self.bits(mask) if mask is not None and self.has_bits(mask) else None
        match self.behind(index):
            case Op("ramp", (base, step)):
                known = self.constant(step)
                pointer = f"({name_of(buffer)} + {self(base)})"
                return Access(pointer, self(step) if known is None else int(known), mask=masked, bits=bits)
        if (same := self.uniform(index)) is not None:
            return Access(f"({name_of(buffer)} + {self(same)})", 0, mask=masked, bits=bits)
        return Access(name_of(buffer), offsets=self(index), mask=masked, bits=bits)

    @property
    def may_run_on_arm(self) -> bool:
        """Scalar code is printed for no family of processors in particular."""
        return not self.x86.present

    def for_helper(self) -> Expressions:
        """A printer for the body of a helper function."""
        return Expressions(self.unit)

    def _expanded(
        self, name: str, operands: Sequence[Expr], expand: Callable[..., Expr | None], first: Sequence[str] = ()
    ) -> str:
        """A call of a helper whose body is the lines `first`, and the IR that `expand` makes of its parameters."""
        name = "_".join([name, *(str(operand.dtype) for operand in operands)])
        if f"kb_{name}" not in self.unit.definitions:
            parameters = [Var(letter, operand.dtype) for letter, operand in zip("abc", operands, strict=False)]
            root, inner, lines = expand(*parameters), self.for_helper(), list[str]()
            assert root is not None
            inner.names.update({parameter: parameter.name for parameter in parameters})
            for node in nodes(root):
                if node.args and node.free:
                    lines.append(inner.definition(node, f"t{len(lines)}", node))
                    if node not in inner.in_bits:
                        inner.names[node] = f"t{len(lines) - 1}"
            self.unit.helper(name, root.dtype, [x.dtype for x in parameters], *first, *lines, f"return {inner(root)};")
        return f"kb_{name}({', '.join(map(self, operands))})"

    def _any_width(self, node: Op) -> str | None:
        """The operations that scalars and vectors do alike."""
        name, dtype = node.name, node.dtype
        match name, node.args:
            case "address", (buffer,):
                return f"(int64_t)(intptr_t){self(buffer)}"
            case "machine", (figure, assumed):
                return f"kb_figure({self(figure)}, {self(assumed)})"
            case "lane", (vector, k) if vector in self.in_bits:
                return f"(({self.bits(vector)} >> {self(k)} & 1) != 0)"
            case "lane", (vector, k):
                return (
                    self.vectors.lane(vector.dtype, self(vector), self(k)) if vector.dtype.lanes > 1 else self(vector)
                )
            case "any", (mask,) if self.has_bits(mask):
                return f"({self.bits(mask)} != 0)"
            case "any", (mask,):
                return self.vectors.any(mask.dtype, self(mask)) if mask.dtype.lanes > 1 else self(mask)
            case "cast" | "bitcast", (x,) if x.dtype is dtype:
                return self(x)
            case "bitcast", (x,) if "b" in (x.dtype.kind, dtype.kind):
                return self(cast(x, dtype))
            case "cast", (x,) if expansions.conversion(x, dtype) is not None:
                return self._expanded(f"to_{dtype}", (x,), lambda x: expansions.conversion(x, dtype))
            case "eq" | "ne" | "lt" | "le", (a, b) if a.dtype.scalar is F16:
                return self(op(name, cast(a, F32), cast(b, F32)))
            case "min" | "max" | "fmin" | "fmax", (a, b):
                return self._extremum(name, a, b)
            case "select", (condition, then, otherwise):
                return self._select(condition, then, otherwise)
            case "floordiv" | "mod", (a, b) if (divisor := self.constant(b)) is not None and divisor > 0:
                return self._divide(name, a, int(divisor))
            case _, (x,) if name in expansions.ROUNDINGS and self.x86.present and not self.x86.avx2:
                return self._expanded(name, (x,), lambda x: expansions.rounding(name, x))
        return None

    def _extremum(self, name: str, a: Expr, b: Expr) -> str:
        if a.dtype.is_float and (text := self.native.numpy_extremum(name, a.dtype, self(a), self(b))):
            return text
        form, expand = expansions.extremum(name, a.dtype, self.constant(a), self.constant(b))
        on_arm = scalar_extremum(name, a.dtype) if a.dtype in (F32, F64) and self.may_run_on_arm else ()
        return self._expanded(f"{form}_{name}", (a, b), expand, on_arm)

    def _select(self, condition: Expr, then: Expr, otherwise: Expr) -> str:
        dtype, test = then.dtype, self.behind(condition)
        a, b = self(then), self(otherwise)
        if isinstance(test, Op) and test.name == "lt" and dtype.scalar is not F16:
            name = {(then, otherwise): "min", (otherwise, then): "max"}.get((test.args[0], test.args[1]))
            if name and (text := self.native.extremum(name, dtype, a, b)):
                return text
        if self.has_bits(condition) and (text := self.opmasks.blend(dtype, self.bits(condition), a, b)):
            return text
        if condition.dtype.lanes > 1:
            selector = self.vectors.selector(dtype)
            if isinstance(test, Op) and test.name in COMPARISONS and _same_lanes(test.args[0].dtype, dtype):
                mask = self._compare(test)
            else:
                mask = self.vectors.resize(condition.dtype, selector, self(condition))
            if self.constant(otherwise) == 0 and repr(self.constant(otherwise)) != "-0.0":
                return self.vectors.retype(dtype, f"({mask} & {self.vectors.retype(selector, a)})")
            if self.constant(then) == 0 and repr(self.constant(then)) != "-0.0":
                return self.vectors.retype(dtype, f"(~{mask} & {self.vectors.retype(selector, b)})")
            return self.vectors.blend(dtype, mask, a, b)
        if dtype in (F32, F64) and self.x86.present:
            # Compilers branch to choose between floats, which is slow where the data decides.
            if isinstance(test, Op) and test.name in COMPARISONS and test.args[0].dtype is dtype:
                mask = self.x86.compare_scalars(test.name, dtype, self(test.args[0]), self(test.args[1]))
            else:
                bits = integer("i", dtype.bits)
                mask = scalar_bitcast(self.unit, bits, dtype, f"(-({scalar_type(bits)}){self(condition)})")
            return self.x86.blend_scalars(dtype, mask, a, b)
        if text := self._branch_free(condition, then, otherwise):
            return text
        function = self.unit.helper(f"choose_{dtype}", dtype, (condition.dtype, dtype, dtype), "return a ? b : c;")
        return f"{function}({self(condition)}, {a}, {b})"

    def _branch_free(self, condition: Expr, then: Expr, otherwise: Expr) -> str | None:
        """Compilers also branch where one test of data decides several ints, as in a binary search."""
        dtype, test = then.dtype, self.behind(condition)
        if not (dtype.is_integer and condition in self.data and isinstance(test, Op) and (then.free or otherwise.free)):
            return None
        sides = self(then), self(otherwise)
        if test.name in ("and", "or"):
            return self.x86.move_if("ne", U8, "0", self(condition), dtype, *sides)
        if test.name not in COMPARISONS or not {then, otherwise}.isdisjoint(test.args):
            return None
        return self.x86.move_if(test.name, test.args[0].dtype, self(test.args[0]), self(test.args[1]), dtype, *sides)

    def _divide(self, name: str, a: Expr, divisor: int) -> str:
        """By a positive constant. Flooring a negative number is flooring its complement, which is not negative."""
        dtype = a.dtype
        own, constant = self.unit.type(dtype), literal(Const(divisor, dtype.scalar))
        if divisor & (divisor - 1) == 0:
            mask = literal(Const(divisor - 1, dtype.scalar))
            return f"({own})({self(a)} {f'& {mask}' if name == 'mod' else f'>> {divisor.bit_length() - 1}'})"
        unsigned = integer("u", dtype.bits, dtype.lanes)
        lines = [f"{own} q = a / {constant};"]
        if dtype.kind == "i":
            quotient = f"({self.unit.type(unsigned)})(a ^ sign) / {literal(Const(divisor, unsigned.scalar))}"
            lines = [f"{own} sign = a >> {dtype.bits - 1};", f"{own} q = ({own})({quotient}) ^ sign;"]
        lines.append(f"return a - q * {constant};" if name == "mod" else "return q;")
        return f"{self.unit.helper(f'{name}_{dtype}_by_{divisor}', dtype, (dtype,), *lines)}({self(a)})"

    def _scalar(self, node: Op) -> str:
        return self._on_scalars(node, [self(arg) for arg in node.args])

    def _on_scalars(self, node: Op, operands: list[str]) -> str:
        source, result = node.args[0].dtype.scalar, node.dtype.scalar
        if node.name == "cast":
            return scalar_cast(self.unit, source, result, operands[0])
        if node.name == "bitcast":
            return scalar_bitcast(self.unit, source, result, operands[0])
        return scalar_operation(self.unit, node.name, source, result, operands)

    def _compare(self, node: Op) -> str:
        a, b = node.args
        return self.vectors.retype(self.vectors.selector(a.dtype), f"({self(a)} {COMPARISONS[node.name]} {self(b)})")

    def _vector(self, node: Op) -> str:
        if text := self._whole_vector(node):
            return text
        types, operands = [arg.dtype for arg in node.args], [self(arg) for arg in node.args]
        return self.vectors.by_lane(node.name, node.dtype, types, operands, lambda lanes: self._on_scalars(node, lanes))

    def _whole_vector(self, node: Op) -> str | None:
        name, dtype, args, vectors = node.name, node.dtype, node.args, self.vectors
        match name, args:
            case "mul", (a, b) if dtype.is_integer and any(int(self.constant(x) or 0).bit_count() > 1 for x in args):
                return self.native.multiply(dtype, self(a), self(b)) or f"({self(a)} * {self(b)})"
            case _, (a, b) if name in OPERATORS:
                return f"({self(a)} {OPERATORS[name]} {self(b)})"
            case _, (a, b) if name in COMPARISONS:
                return vectors.resize(vectors.selector(a.dtype), dtype, self._compare(node), is_mask=True)
            case "neg" | "not", (a,):
                return f"({'-' if name == 'neg' else '~'}{self(a)})"
            case "splat", (a,):
                return vectors.splat(dtype, self(a))
            case "ramp", (base, step):
                return vectors.ramp(dtype, self(base), self(step))
            case "shuffle", (a, b, *picks):
                return vectors.shuffle(dtype, self(a), self(b), [int(self.constant(k) or 0) for k in picks])
            case "join", (a, b):
                return vectors.join(a.dtype, self(a), self(b))
            case "mul_high", (a, b):
                return self.native.multiply_high(dtype, self(a), self(b))
            case "popcount", _ if dtype.bits < 64:
                return self._expanded(name, args, expansions.popcount)
            case "shl" | "shr", (_, b) if self.uniform(b) is None and self.x86.lacks_shifts(dtype):
                return self._expanded(name, args, partial(expansions.shift, name))
            case "shl" | "shr", (a, b):
                count = self.uniform(b)
                places = f"({self(b)} & {dtype.bits - 1})" if count is None else f"({self(count)} & {dtype.bits - 1})"
                return f"({self(a)} {'<<' if name == 'shl' else '>>'} {places})"
            case "bitcast", (a,):
                return vectors.retype(dtype, self(a))
            case "cast", (a,):
                return self._vector_cast(a, dtype)
            case "abs", (a,) if dtype.is_float:
                return self.native.absolute(dtype, self(a)) or self._expanded(name, args, expansions.magnitude)
            case "abs", (a,) if dtype.kind == "i":
                text = self.native.absolute(dtype, self(a))
                return text or self._expanded(name, args, lambda x: select(x < 0, -x, x))
            case "abs", (a,):
                return self(a)
            case "copysign", _:
                return self._expanded(name, args, expansions.copysign)
            case "add_overflows" | "sub_overflows", _:
                return self._expanded(name, args, lambda a, b: expansions.overflows(name, a, b))
            case "sqrt", (a,):
                return self.native.sqrt(dtype, self(a))
            case "fma", (a, b, c):
                match self.behind(b):
                    case Op("neg", (x,)) if self.x86.present:
                        return self.x86.fma(dtype, [self(a), self(x), self(c)], negated=True)
                return self.native.fma(dtype, [self(arg) for arg in args])
            case _, (a,) if name in expansions.ROUNDINGS:
                return self.native.round(name, dtype, self(a))
        return None

    def _vector_cast(self, x: Expr, target: DType) -> str | None:
        source, vectors = x.dtype, self.vectors
        if x in self.in_bits and target.is_integer and self.x86.fits(target):
            return f"(-{self.opmasks.to_vector(target, self.bits(x))})"
        if not source.is_float and not target.is_float:
            resized = vectors.resize(source, target, self(x))
            return f"(-{resized})" if source.kind == "b" else resized
        if text := self.native.convert(source, target, self(x)):
            return text
        if self.x86.present and source.is_integer and source.bits == target.bits == 64:
            return self._expanded(f"to_{target}", (x,), expansions.long_to_double)
        return vectors.convert(source, target, self(x)) if target.is_float else None


def _same_lanes(compared: DType, chosen: DType) -> bool:
    """Whether a comparison's own result selects, with no detour through the width of a mask."""
    return compared.bits == chosen.bits and "b" not in (compared.kind, chosen.kind) and compared.scalar is not F16
