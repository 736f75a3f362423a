"""Simple annotations, as the types of a signature."""

from __future__ import annotations

import ast

from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend.source.modules import FileModule
from kernelbuild.core.wording import tuple_text
from kernelbuild.settings.signatures import parse_signatures

_DEEPEST_ALIAS = 8


def spelt(node: ast.expr, module: FileModule, depth: int = 0) -> str:
    """Raises BuildError if the annotation does not say enough."""

    def each(*nodes: ast.expr) -> list[str]:
        return [spelt(one, module, depth + 1) for one in nodes]

    if depth > _DEEPEST_ALIAS:
        raise BuildError("its annotation is nested too deeply")
    match node:
        case ast.Constant(str() as text):
            if _is_type(text):
                return text
            try:
                return spelt(ast.parse(text, mode="eval").body, module, depth + 1)
            except SyntaxError:
                pass
        case ast.BinOp(left, ast.BitOr(), right):
            return " | ".join(each(left, right))
        case ast.Name(name) if isinstance(alias := module.bindings.get(name, [None])[-1], ast.Assign | ast.AnnAssign):
            return spelt(alias.value or node, module, depth + 1)
        case ast.Subscript(generic, inside):
            items = inside.elts if isinstance(inside, ast.Tuple) else [inside]
            match _last_name(generic), items:
                case "Optional" | "Union" as kind, _:
                    members = " | ".join(each(*items))
                    return f"{members} | None" if kind == "Optional" else members
                case "tuple" | "Tuple", _:
                    return tuple_text(each(*items))
                case "Literal", _ if all(isinstance(getattr(item, "value", 0), str) for item in items):
                    return " | ".join(map(ast.unparse, items))
                case "Annotated", [first, *_]:
                    return each(first)[0]
                case "ndarray", [ast.Subscript(_, shape), ast.Subscript(_, dtype)] if "..." not in ast.unparse(shape):
                    rank = len(shape.elts) if isinstance(shape, ast.Tuple) else 1
                    return f"{each(dtype)[0]}[{', '.join(':' * rank) or '()'}]"
                case "NDArray" | "ndarray", _:
                    raise BuildError(f"`{ast.unparse(node)}` gives no rank")
    if _is_type(text := ast.unparse(node)):
        return text
    raise BuildError(
        f"`{text}` is not a type that a kernel can take"
        if "array" not in text.lower()
        else f"`{text}` gives no dtype or rank"
    )


def _last_name(node: ast.expr) -> str:
    return ast.unparse(node).rpartition(".")[2]


def _is_type(text: str) -> bool:
    try:
        return all(len(signature) == 1 for signature in parse_signatures(text))
    except BuildError:
        return False
