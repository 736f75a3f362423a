"""The plugin's pass."""

from dataclasses import dataclass

from kernelbuild import sdk
from kernelbuild.sdk import ir
from kernelbuild_zig.target import ZigOptions

_LEAST_NORMAL = {ir.F32: 2.0**-126, ir.F64: 2.0**-1022}


@dataclass(frozen=True)
class FlushSubnormals(sdk.BodyPass):
    """Under the option flush-subnormals, round a product or a quotient that is too small to be normal to zero.

    p = a * b    =>    p = a * b; p = copysign(0, p) if abs(p) < least else p
    """

    # It changes results, so `optimize = false` must not leave it out.
    optional = False

    def rewrite(self, body: ir.Body, unit: sdk.Unit) -> ir.Body:
        if not unit.context.options.table(ZigOptions).flush_subnormals:
            return body
        return sdk.rewrite_expressions(body, sdk.transformer(_flushed))


def _flushed(node: ir.Expr) -> ir.Expr:
    if not (isinstance(node, ir.Op) and node.name in ("mul", "div") and node.dtype in _LEAST_NORMAL):
        return node
    return ir.select(ir.op("abs", node) < _LEAST_NORMAL[node.dtype], ir.op("copysign", 0.0, node), node)
