"""Expressions."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import partial

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Abandoned, Context
from kernelbuild.core.frontend.flow import calls, control, variables
from kernelbuild.core.frontend.numbers import casts
from kernelbuild.core.frontend.operations import attributes, iteration, operators, subscripts
from kernelbuild.core.frontend.values import Misuse, StaticDict, Value, dicts, iterators, lists, text

OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod"},
    **{ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.MatMult: "matmul"},
    **{ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"},
}
_NAMES = {ast.Set: "a set", ast.SetComp: "a set"}


def evaluate(ctx: Context, node: ast.expr) -> Value:
    return casts.settle(ctx, unsettled(ctx, node))


def unsettled(ctx: Context, node: ast.expr) -> Value:
    """A value that, if it is a Python int, has not been checked for overflow: a mask may yet make that needless."""
    site, outer = ctx.site, ctx.node
    ctx.visit(node)
    value = _evaluate(ctx, node)
    # An error leaves these as they were where it was raised.
    ctx.site, ctx.node = site, outer
    if value is values.POISON:
        raise Abandoned
    return value


def _evaluate(ctx: Context, node: ast.expr) -> Value:
    match node:
        case ast.Constant(constant):
            return variables.adopt(ctx, constant)
        case ast.Name(name):
            return variables.read(ctx, name)
        case ast.BinOp():
            return _chain(ctx, node)
        case ast.UnaryOp(ast.Not(), operand):
            return values.boolean(~condition(ctx, operand))
        case ast.UnaryOp(operator, operand):
            return operators.unary(ctx, OPERATORS[type(operator)], unsettled(ctx, operand))
        case ast.BoolOp(operator, operands):
            return _short_circuit(ctx, isinstance(operator, ast.And), operands)
        case ast.Compare(left, comparisons, operands):
            return _compare(ctx, evaluate(ctx, left), comparisons, operands)
        case ast.IfExp(test, then, otherwise):
            return control.fork(
                ctx, condition(ctx, test), partial(evaluate, ctx, then), partial(evaluate, ctx, otherwise)
            )
        case ast.NamedExpr(target, source):
            variables.write(ctx, target.id, value := evaluate(ctx, source), node)
            return value
        case ast.Attribute(owner, name):
            return attributes.get(ctx, evaluate(ctx, owner), name)
        case ast.Subscript(container, key):
            return subscripts.get(ctx, evaluate(ctx, container), evaluate(ctx, key))
        case ast.Slice(lower, upper, step):
            return slice(*(None if part is None else evaluate(ctx, part) for part in (lower, upper, step)))
        case ast.Tuple(items):
            return tuple(_spread(ctx, items))
        case ast.List(items):
            return lists.new_list(ctx, _spread(ctx, items))
        case ast.Dict(keys, sources):
            pairs: list[tuple[values.DictKey, Value]] = []
            for entry, source in zip(keys, sources, strict=True):
                if entry is None:
                    pairs += _pairs(ctx, source)
                else:
                    pairs.append((dicts.key_of(evaluate(ctx, entry)), evaluate(ctx, source)))
            return dicts.new(ctx, pairs)
        case ast.GeneratorExp() | ast.ListComp() | ast.DictComp():
            first = evaluate(ctx, node.generators[0].iter)
            generator = iterators.Generator(node, ctx.frame, first, loops=ctx.loop_depth)
            if isinstance(node, ast.DictComp):
                return calls.call(ctx, dict, generator)
            return lists.collect(ctx, generator) if isinstance(node, ast.ListComp) else generator
        case ast.Lambda():
            return calls.closure(ctx, node)
        case ast.Call():
            return _call(ctx, node)
        case ast.JoinedStr(pieces):
            return text.concatenate([text.formatted(ctx, evaluate(ctx, piece)) for piece in pieces])
        case ast.FormattedValue(source, conversion, spec):
            value = evaluate(ctx, source)
            how = "" if conversion < 0 else chr(conversion)
            return text.formatted(ctx, value, "" if spec is None else evaluate(ctx, spec), how)
    raise BuildError(f"a kernel cannot use {_NAMES.get(type(node), 'this expression')}")


def _chain(ctx: Context, node: ast.BinOp) -> Value:
    """A long sum leans to the left, so it is walked without recursion."""
    spine = [node]
    while isinstance(spine[-1].left, ast.BinOp):
        spine.append(spine[-1].left)
    value = unsettled(ctx, spine[-1].left)
    for step in reversed(spine):
        ctx.visit(step)
        value = operators.binary(ctx, OPERATORS[type(step.op)], value, unsettled(ctx, step.right))
    return value


def condition(ctx: Context, node: ast.expr) -> ir.Expr:
    """The truth of an expression."""
    if not isinstance(node, ast.BoolOp):
        return operators.truth(ctx, evaluate(ctx, node))
    is_and = isinstance(node.op, ast.And)
    result = condition(ctx, node.values[0])
    for operand in node.values[1:]:

        def rest(operand: ast.expr = operand) -> Value:
            return values.boolean(condition(ctx, operand))

        result = operators.truth(ctx, control.fork(ctx, result if is_and else ~result, rest, lambda: not is_and))
    return result


def _short_circuit(ctx: Context, is_and: bool, operands: Sequence[ast.expr]) -> Value:
    first = evaluate(ctx, operands[0])
    if len(operands) == 1:
        return first

    def decide(first: Value) -> Value:
        holds = operators.truth(ctx, first)
        return control.fork(
            ctx, holds if is_and else ~holds, lambda: _short_circuit(ctx, is_and, operands[1:]), lambda: first
        )

    return control.split(ctx, decide, first, deep=False)


def _compare(ctx: Context, left: Value, comparisons: Sequence[ast.cmpop], operands: Sequence[ast.expr]) -> Value:
    how, source = comparisons[0], operands[0]
    is_set = isinstance(how, ast.In | ast.NotIn) and isinstance(source, ast.Set)
    right = tuple(_spread(ctx, source.elts)) if is_set and isinstance(source, ast.Set) else evaluate(ctx, source)
    if isinstance(how, ast.Is | ast.IsNot):
        result = operators.identical(ctx, left, right)
    elif isinstance(how, ast.In | ast.NotIn):
        result = operators.contains(ctx, right, left)
    else:
        result = operators.binary(ctx, OPERATORS[type(how)], left, right)
    if isinstance(how, ast.IsNot | ast.NotIn):
        result = values.boolean(~operators.truth(ctx, result))
    if len(operands) == 1:
        return result
    rest = partial(_compare, ctx, right, comparisons[1:], operands[1:])
    return control.fork(ctx, operators.truth(ctx, result), rest, lambda: result)


def _spread(ctx: Context, nodes: Sequence[ast.expr]) -> list[Value]:
    items = []
    for node in nodes:
        items += (
            iteration.unpack(ctx, evaluate(ctx, node.value)) if isinstance(node, ast.Starred) else [evaluate(ctx, node)]
        )
    return items


def _pairs(ctx: Context, node: ast.expr) -> Sequence[tuple[values.DictKey, Value]]:
    mapping = evaluate(ctx, node)
    if not isinstance(mapping, StaticDict):
        raise Misuse(f"what follows ** must be a dict, not {values.describe(mapping)}")
    return dicts.pairs(ctx, mapping)


def _arguments(ctx: Context, callee: Value, node: ast.Call) -> list[Value]:
    """Where the callee's parameters fix how many items a `*` gives, their number can be checked at run time."""
    stars = [item for item in node.args if isinstance(item, ast.Starred)]
    wanted = calls.positional_count(callee, [keyword.arg for keyword in node.keywords]) if len(stars) == 1 else None
    if wanted is None or wanted < len(node.args):
        return _spread(ctx, node.args)
    place, count = node.args.index(stars[0]), wanted - len(node.args) + 1
    before, source = _spread(ctx, node.args[:place]), evaluate(ctx, stars[0].value)
    if isinstance(source, values.Array | values.DynamicList):
        given = iteration.length(ctx, source)
        complaint = f"the function takes {wanted} positional arguments but {{}} were given"
        ctx.check(ir.op("eq", given, count), "TypeError", complaint, given + (wanted - count))
        middle = iteration.unpack(ctx, source, count)
    else:
        middle = iteration.unpack(ctx, source)
    return [*before, *middle, *_spread(ctx, node.args[place + 1 :])]


def _call(ctx: Context, node: ast.Call) -> Value:
    callee = evaluate(ctx, node.func)
    args = _arguments(ctx, callee, node)
    keywords: dict[str, Value] = {}
    for keyword in node.keywords:
        if keyword.arg is None:
            keywords |= {values.expect(key.value, str): value for key, value in _pairs(ctx, keyword.value)}
        else:
            keywords[keyword.arg] = evaluate(ctx, keyword.value)
    try:
        return calls.call(ctx, callee, *args, **keywords)
    except calls.UnknownFunction:
        ctx.visit(node.func)
        raise
