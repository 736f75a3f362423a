"""Text to IR: the inverse of `printer.py`. Whether the result is legal is the verifier's question."""

from __future__ import annotations

import ast
import re
from operator import index
from typing import Any, TypeVar, get_args

from kernelbuild.core.errors import BuildError, Position
from kernelbuild.core.ir import statements as s
from kernelbuild.core.ir.dtypes import BOOL, F64, INT, SCALARS, DType
from kernelbuild.core.ir.expressions import TRUE, Buffer, Const, Expr, Load, Op, Order, Reduce, Role, Symbol, Var, op
from kernelbuild.core.ir.functions import ArrayInput, Function, Kernel, Layout, Place, Routine, Table
from kernelbuild.core.ir.intrinsics import INTRINSICS
from kernelbuild.core.ir.ops import OPS

S = TypeVar("S", bound=Symbol)

_INFIX: dict[type, str] = {
    **{ast.Lt: "lt", ast.LtE: "le", ast.Eq: "eq", ast.NotEq: "ne", ast.LShift: "shl", ast.RShift: "shr"},
    **{ast.BitOr: "or", ast.BitXor: "xor", ast.BitAnd: "and", ast.Add: "add", ast.Sub: "sub"},
    **{ast.Mult: "mul", ast.Div: "div", ast.FloorDiv: "floordiv", ast.Mod: "mod"},
}
_LOOPS: dict[str, s.LoopKind] = {
    "range": "serial",
    "independent": "independent",
    "vector": "vector",
    "threaded": "threaded",
    "uneven": "uneven",
    "unrolled": "unrolled",
    **{kind: kind for kind in get_args(s.GridKind)},
}
_RESULTS = ("scalar", "constant", "array", "tuple", "list", "dict", "call", "again")
_MALFORMED = (ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError)


def parse_ir(text: str, file: str = "<ir>") -> Function:
    """The function that `text` spells, with its routines and kernels. Raises a located `BuildError`."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        at = Position(file, getattr(error, "lineno", None) or 1, text=getattr(error, "text", None) or "")
        raise BuildError(f"this is not IR: {getattr(error, 'msg', error)}", at) from None
    parser = _Parser(text, file)
    try:
        return parser.function(tree.body)
    except _MALFORMED as error:
        raise BuildError(f"malformed IR: {error}", parser.at) from None


def _call(node: Any) -> tuple[str, list[Any]]:
    match node:
        case ast.Call(ast.Name(name), args):
            return name, args
    return "", []


def _texts(node: Any) -> tuple[str, ...]:
    return tuple(map(_text, node.elts))


def _number(node: Any) -> Any:
    match node:
        case ast.Constant(bool() | int() | float() as value):
            return value
        case ast.Name("inf" | "nan" as name):
            return float(name)
        case ast.UnaryOp(ast.USub(), operand) if (value := _number(operand)) is not None:
            return -value
    return None


def _text(node: Any, *choices: str) -> Any:
    match node:
        case ast.Constant(str() as text) if text in (choices or (text,)):
            return text
    raise ValueError(f"{ast.unparse(node)} is not {' or '.join(map(repr, choices)) or 'a string'}")


def _dtype(node: Any) -> DType:
    name, _, lanes = node.id.partition("x")
    return SCALARS[name].vector(int(lanes or 1))


class _Parser:
    def __init__(self, text: str, file: str) -> None:
        self.lines, self.file = re.split(r"\r\n?|\n", text), file
        self.at = Position(file, 1)
        self.scope: dict[str, Symbol] = {}
        self.abbreviations: dict[str, ast.expr] = {}
        self.expanded: dict[str, Expr] = {}
        self.tables: list[Table] = []
        self.layouts: list[Layout] = []
        self.strings: tuple[str, ...] = ()

    def locate(self, node: Any) -> Position:
        line = self.lines[node.lineno - 1]
        return Position(self.file, node.lineno, node.col_offset, len(line), line)

    def define(self, symbol: S) -> S:
        self.scope[symbol.name] = symbol
        self.expanded = {}
        return symbol

    def symbol(self, node: Any, kind: type[S]) -> S:
        found = self.scope.get(node.id)
        if not isinstance(found, kind):
            raise BuildError(f"no {kind.__name__.lower()} named {node.id} is defined here", self.locate(node))
        return found

    def each(self, nodes: Any) -> tuple[Expr, ...]:
        return tuple(map(self.expr, nodes if isinstance(nodes, list) else nodes.elts))

    def element(self, node: Any) -> Load:
        parts: list[Any] = list(node.slice.elts) if isinstance(node.slice, ast.Tuple) else [node.slice]
        mask = self.expr(parts.pop().args[0]) if parts and _call(parts[-1])[0] == "mask" else None
        return Load(self.symbol(node.value, Buffer), self.each(parts), mask)

    def expr(self, node: Any) -> Expr:
        match node:
            case ast.Name(name) if name in self.abbreviations:
                if name not in self.expanded:
                    value = self.expr(self.abbreviations[name])
                    self.expanded[name] = value
                return self.expanded[name]
            case ast.Name(name) if name in self.scope or name not in ("inf", "nan"):
                return self.symbol(node, Symbol)
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if type(sign) in _INFIX:
                return op(_INFIX[type(sign)], self.expr(left), self.expr(right))
            case ast.UnaryOp(ast.Invert(), operand):
                return op("not", self.expr(operand))
            case ast.Subscript():
                return self.element(node)
        if (number := _number(node)) is not None:
            return Const(number, {bool: BOOL, int: INT, float: F64}[type(number)])
        name, args = _call(node)
        if name in SCALARS and len(args) == 1 and (number := _number(args[0])) is not None:
            return Const(number, SCALARS[name])
        if name == "reduce":
            kind, order, loops = args
            extents = self.each([loop.iter.args[0] for loop in loops.generators])
            outer = dict(self.scope)
            axes = [self.define(Var(loop.target.id)) for loop in loops.generators]
            body = self.expr(loops.elt)
            self.scope, self.expanded = outer, {}
            return Reduce(_text(kind), axes, extents, body, _text(order, *get_args(Order)))
        if name not in OPS:
            raise BuildError("this is not an IR expression", self.locate(node))
        if OPS[name].result == "?":
            return Op(name, self.each(args[1:]), _dtype(args[0]))
        return op(name, *self.each(args))

    def message(self, args: list[Any]) -> s.Message:
        if len(args) == 1:
            return s.Message(_text(args[0]))
        return s.Message(_text(args[0]), tuple(map(_text, args[1].elts)), self.each(args[2]))

    def block(self, nodes: list[Any]) -> s.Body:
        found = []
        for node in nodes:
            self.at = at = self.locate(node)
            if (stmt := self.statement(node, at)) is not None:
                found.append(stmt)
        return tuple(found)

    def statement(self, node: Any, at: Position) -> s.Stmt | None:
        match node:
            case ast.Pass():
                return None
            case ast.AnnAssign(ast.Name(name), ast.Name("size" | "cell" as role), source):
                value = self.expr(source)
                return s.Let(self.define(Var(name, value.dtype, "size" if role == "size" else "cell")), value, at=at)
            case ast.Assign([ast.Name(name)], source):
                return self.definition(name, source, at)
            case ast.Assign([ast.Subscript() as target], source):
                place = self.element(target)
                name, args = _call(source)
                value, streaming = self.each(args) if name == "streaming" else (self.expr(source), None)
                return s.Store(place.buffer, place.indices, value, place.mask, streaming, at=at)
            case ast.Assign([ast.List()], ast.Call(ast.Name("call"))):
                return self.call(node, at)
            case ast.For(ast.List(names), ast.Call(ast.Name("each"), args), body, []):
                extents = self.each(args)
                axes = tuple(self.define(Var(ast.unparse(name))) for name in names)
                inner = self.block(body)
                stores = tuple(stmt for stmt in inner if isinstance(stmt, s.Store))
                if len(stores) != len(inner):
                    raise BuildError("a whole-array assignment holds only stores", at)
                return s.Map(axes, extents, stores, at=at)
            case ast.For(ast.Name(name), ast.Call(ast.Name(kind), args, keywords), body, []) if kind in _LOOPS:
                start, stop = self.each(args[:2])
                step = int(_number(args[2])) if len(args) > 2 else 1
                hints = s.Hints(**{str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords})
                return s.For(self.define(Var(name)), start, stop, self.block(body), _LOOPS[kind], step, hints, at=at)
            case ast.While(ast.Constant(True), body, []):
                return s.While(self.block(body), at=at)
            case ast.With([ast.withitem(ast.Call(ast.Name("block"), [ast.Name(label)]))], body):
                return s.Block(label, self.block(body), at=at)
            case ast.With([ast.withitem(ast.Call(ast.Name("catching"), given), ast.Name(name))], body):
                clauses, guarded = tuple(map(_texts, given)), self.block(body)
                return s.Try(self.define(Var(name)), clauses, guarded, at=at)
            case ast.If(test, then, otherwise):
                name, args = _call(test)
                condition = self.expr(args[0] if name == "guard" else test)
                return s.If(condition, self.block(then), self.block(otherwise), name == "guard", at=at)
            case ast.Expr(ast.Call() as effect):
                return self.effect(effect, at)
        raise BuildError("this is not an IR statement", at)

    def call(self, node: Any, at: Position) -> s.Call:
        routine, types, given = node.value.args
        extras = {keyword.arg: keyword.value for keyword in node.value.keywords}
        arguments, summary = self.each(given), None
        windows = tuple(map(self.each, extras["windows"].elts)) if "windows" in extras else ()
        if "summary" in extras:
            summary = s.Summary(**{one.arg: ast.literal_eval(one.value) for one in extras["summary"].keywords})
            if any(type(value) is not type(getattr(s.Summary, name)) for name, value in vars(summary).items()):
                raise BuildError("a part of this summary has the wrong type", at)
        pairs = zip(node.targets[0].elts, types.elts, strict=True)
        results = tuple(self.result(name.id, kind, "value") for name, kind in pairs)
        if signature := extras.get("c") or extras.get("foreign"):
            is_foreign = "foreign" in extras
            return s.ExternCall(
                _text(routine), arguments, results, windows, summary, _text(signature), is_foreign, at=at
            )
        return s.Call(routine.id, arguments, results, windows, summary, at=at)

    def result(self, name: str, kind: Any, role: Role) -> Symbol:
        mark, args = _call(kind)
        return self.define(Buffer(name, _dtype(args[0]), "cell") if mark == "buffer" else Var(name, _dtype(kind), role))

    def definition(self, name: str, source: Any, at: Position) -> s.Stmt | None:
        if re.fullmatch(r"_\d+", name):
            self.abbreviations[name], self.expanded = source, {}
            return None
        match _call(source):
            case "table", [dtype, shape, data]:
                buffer = self.define(Buffer(name, _dtype(dtype)))
                self.tables.append(
                    Table(buffer, tuple(index(_number(n)) for n in shape.elts), bytes.fromhex(_text(data)))
                )
                return None
            case "allocate", [dtype, shape, *space]:
                extents, where = self.each(shape), _text(space[0]) if space else ""
                return s.Allocate(self.define(Buffer(name, _dtype(dtype))), extents, where, at=at)
            case "view", [dtype, base, offset, shape, strides]:
                layout = self.symbol(base, Buffer), self.expr(offset), self.each(shape), self.each(strides)
                return s.View(self.define(Buffer(name, _dtype(dtype))), *layout, at=at)
            case "pointer", [dtype]:
                return s.Pointer(self.define(Buffer(name, _dtype(dtype), "cell")), at=at)
        value, known = self.expr(source), self.scope.get(name)
        if isinstance(known, Var) and known.role == "cell":
            return s.Assign(known, value, at=at)
        return s.Let(self.define(Var(name, value.dtype)), value, at=at)

    def effect(self, node: ast.Call, at: Position) -> s.Stmt | None:
        named = {keyword.arg: keyword.value for keyword in node.keywords}
        match _call(node):
            case "exit", [label]:
                return s.Exit(label.id, unusual="unusual" in named and self.expr(named["unusual"]) is TRUE, at=at)
            case "reraise", [clause]:
                return s.Reraise(self.symbol(clause, Var), at=at)
            case "check", [condition, exception, *message]:
                caught_as = _texts(named["caught_as"]) if "caught_as" in named else None
                failure = _text(exception), self.message(message)
                return s.Check(self.expr(condition), *failure, caught_as=caught_as, at=at)
            case "point", [cell, base, offset]:
                return s.Point(self.symbol(cell, Buffer), self.symbol(base, Buffer), self.expr(offset), at=at)
            case "keep", [holder, slot, base, offset]:
                where = self.symbol(holder, Buffer), self.expr(slot)
                return s.Keep(*where, self.symbol(base, Buffer), self.expr(offset), at=at)
            case "fetch", [cell, holder, slot]:
                return s.Fetch(self.symbol(cell, Buffer), self.symbol(holder, Buffer), self.expr(slot), at=at)
            case "drop", [holder, first, end]:
                return s.Drop(self.symbol(holder, Buffer), self.expr(first), self.expr(end), at=at)
            case "list_nonzero", [marks, count, lists]:
                targets = tuple(self.symbol(name, Buffer) for name in lists.elts)
                return s.Nonzero(self.symbol(marks, Buffer), self.expr(count), targets, at=at)
            case "prefetch", [element]:
                place = self.element(element)
                return s.Prefetch(place.buffer, place.indices, at=at)
            case "release", [buffer]:
                return s.Release(self.symbol(buffer, Buffer), at=at)
            case "print", message:
                return s.Print(self.message(message), at=at)
            case "push", [kind, tag, values]:
                return s.Push(_text(kind, *_RESULTS), _text(tag), self.each(values), at=at)
            case "launch", [kernel, given, *sizes]:
                grid, block = (self.each(named.pop(name, [])) for name in ("grid", "block"))
                extras = {name: self.expr(value) for name, value in named.items()}
                arguments = tuple(self.symbol(name, Symbol) for name in given.elts)
                begin, end, work = self.each(sizes)
                shared, uneven = extras.get("shared", TRUE), extras.get("uneven") is TRUE
                return s.Launch(kernel.id, arguments, begin, end, work, shared, uneven, grid, block, at=at)
            case name, given if name in INTRINSICS:
                return s.Intrinsic(name, self.each(given), at=at)
            case "strings", [texts]:
                self.strings = tuple(map(_text, texts.elts))
                return None
            case "layout", [buffer, shape, strides]:
                self.layouts.append(Layout(self.symbol(buffer, Buffer), self.each(shape), self.each(strides)))
                return None
        raise BuildError("this is not an IR statement", at)

    def variable(self, node: Any) -> Var:
        role = node.annotation.id
        return self.define(
            Var(node.arg, INT, role) if role in ("size", "type") else Var(node.arg, _dtype(node.annotation))
        )

    def parameter(self, node: Any) -> Symbol:
        name, args = _call(node.annotation)
        return self.define(Buffer(node.arg, _dtype(args[0]))) if name == "buffer" else self.variable(node)

    def input(self, node: Any) -> Var | ArrayInput:
        name, args = _call(node.annotation)
        if name != "array":
            return self.variable(node)
        dtype, shape, strides, writable = args
        for items, role in ((shape, "size"), (strides, "value")):
            for item in items.elts:
                if isinstance(item, ast.Name):
                    self.define(Var(item.id, INT, "size" if role == "size" else "value"))
        buffer = self.define(Buffer(node.arg, _dtype(dtype)))
        return ArrayInput(buffer, self.each(shape), self.each(strides), self.define(Var(writable.id, BOOL)))

    def function(self, units: list[Any]) -> Function:
        if not units or not isinstance(units[0], ast.FunctionDef):
            raise BuildError("IR starts with a function", self.at)
        main: Any = units[0]
        self.at = self.locate(main)
        returns = "None" if main.returns is None else _text(main.returns)
        inputs = tuple(map(self.input, main.args.args))
        body = self.block(main.body)
        routines, kernels = [], []
        for unit in units[1:]:
            self.at, self.layouts = self.locate(unit), []
            self.scope = {table.buffer.name: table.buffer for table in self.tables}
            (mark,) = unit.decorator_list
            extras = {keyword.arg: keyword.value for keyword in mark.keywords}
            match _call(mark):
                case "routine", marks:
                    parameters = tuple(map(self.parameter, unit.args.args))
                    results = tuple(self.result(name, kind, "cell") for name, kind in extras.items())
                    words = [_text(one, "bounded", "shared", *get_args(Place)) for one in marks]
                    place: Any = next((word for word in words if word in get_args(Place)), "any")
                    flags = "bounded" not in words, place, "shared" in words
                    routines.append(Routine(unit.name, parameters, results, self.block(unit.body), *flags))
                case "kernel", [first, last]:
                    parameters = tuple(map(self.parameter, unit.args.args))
                    begin, end = self.define(Var(first.id)), self.define(Var(last.id))
                    names = extras["exclusive"].elts if "exclusive" in extras else []
                    exclusive = tuple(self.symbol(name, Buffer) for name in names)
                    general = "general" in extras and bool(extras["general"].value)
                    inner = self.block(unit.body)
                    kernels.append(
                        Kernel(unit.name, parameters, begin, end, inner, exclusive, general, tuple(self.layouts))
                    )
                case _:
                    raise BuildError("only routines and kernels follow the function", self.at)
        return Function(
            main.name, inputs, body, tuple(self.tables), tuple(routines), tuple(kernels), self.strings, returns
        )
