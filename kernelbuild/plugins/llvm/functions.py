"""Kernels and routines as LLVM functions, with the ABI that `codegen/c/abi.h` sets out."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from kernelbuild.plugins.llvm.builder import Builder, Module, Value, i32, i64, stored_type, type_of, zero
from kernelbuild.plugins.llvm.expressions import Expressions
from kernelbuild.plugins.llvm.memory import Memory
from kernelbuild.sdk import ir
from kernelbuild.sdk.linear import INTERRUPTED, TOO_DEEP, Storage, byte_count, entry_symbol, failure_text, polls

_CONTEXT = Value("ptr", "%context")
_FAILURE, _RECURSION_LIMIT, _VALUES, _LISTENS, _CHUNK, _FIRST_FAILED, _STACK_LIMIT = 0, 1, 2, 34, 35, 36, 37
"""Where the fields of `kb_context` start, in slots of 8 bytes."""
_WIDENINGS = {"i": "signext ", "u": "zeroext "}
_PRESERVING = (
    "kb_attend_preserving",
    '"no_caller_saved_registers" memory(argmem: readwrite, inaccessiblemem: readwrite)',
)
"""A call to this costs the loop around it no registers."""


def _parameter(symbol: ir.Symbol) -> Value:
    return Value("ptr" if isinstance(symbol, ir.Buffer) else type_of(symbol.dtype), f"%v.{symbol.name}")


def _define(head: str, builder: Builder) -> str:
    return "\n".join([f"define {head} #0 {{", *builder.body(), "}\n"])


def kernel_functions(module: Module, kernel: ir.Kernel, symbol: str) -> str:
    """The body is a function of its own so that parameters can be `noalias`, which inlining turns into alias scopes."""
    body = _Function(module, (*kernel.parameters, kernel.begin, kernel.end), Storage(kernel))
    body.block(kernel.body)
    body.finish()
    declared = []
    for one in (*kernel.parameters, kernel.begin, kernel.end):
        value = _parameter(one)
        declared.append(f"{value.type} noalias {value.name}" if one in kernel.exclusive else str(value))
    b, arguments = Builder(module), []
    for index, one in enumerate(kernel.parameters):
        slot = b.offset("i64", Value("ptr", "%arguments"), i64(index))
        if isinstance(one, ir.Buffer):
            arguments.append(b.load("ptr", slot))
        else:
            arguments.append(Memory(b).from_stored(one.dtype, b.load(stored_type(one.dtype), slot)))
    passed = ", ".join([*map(str, arguments), "i64 %begin", "i64 %end", str(_CONTEXT)])
    b.do(f"ret {b.emit('i32', f'call i32 @body.{symbol}({passed})')}")
    return "\n".join(
        [
            _define(f"internal i32 @body.{symbol}({', '.join([*declared, str(_CONTEXT)])}) alwaysinline", body.builder),
            _define(f"hidden i32 @{symbol}(ptr %arguments, i64 %begin, i64 %end, {_CONTEXT})", b),
        ]
    )


def routine_function(module: Module, routine: ir.Routine) -> str:
    depth, results = Value("i64", "%depth"), [Value("ptr", f"%result{index}") for index in range(len(routine.results))]
    parameters = ", ".join(map(str, [_CONTEXT, depth, *map(_parameter, routine.parameters), *results]))
    head = f"{'hidden' if routine.external else 'internal'} i32 @routine.{routine.name}({parameters})"
    if routine.is_elsewhere:
        return f"declare {head}\n"
    function = _Function(module, routine.parameters, Storage(routine))
    b = function.builder
    function.depth = b.binary("add", depth, i64(1))
    limit = b.load("i64", b.offset("i64", _CONTEXT, i64(_RECURSION_LIMIT)))
    function.check(b.compare("icmp slt", depth, limit), "RecursionError", TOO_DEEP)
    if routine.may_recurse:
        frame = b.convert("ptrtoint", b.call("ptr", "llvm.stacksave.p0"), "i64")
        lowest = b.load("i64", b.offset("i64", _CONTEXT, i64(_STACK_LIMIT)))
        function.check(b.compare("icmp ugt", frame, lowest), "RecursionError", TOO_DEEP)
        function.poll()
    for var in routine.results:
        function.define(var, zero(type_of(var.dtype)))
    function.block(routine.body)
    function.value.computed.clear()
    for var, result in zip(routine.results, results, strict=True):
        b.store(function.value(var), result)
    function.finish()
    return _define(head, b)


class _Function:
    """Returns 0, or 1 once it has recorded a failure in the context."""

    def __init__(self, module: Module, parameters: Sequence[ir.Symbol], storage: Storage) -> None:
        self.builder = Builder(module)
        self.value = Expressions(self.builder)
        self.storage = storage
        self.depth = i64(0)
        self.labels: dict[str, str] = {}
        self.scratch: list[Value] = []
        self.owners: dict[ir.Expr, Value] = {}
        """For each buffer whose memory is counted, the slot that has its owner."""
        self.holders: list[tuple[Value, int]] = []
        """The slots that hold owners, each with a position in it."""
        for symbol in parameters:
            self.define(symbol, _parameter(symbol))

    def define(self, symbol: ir.Symbol, value: Value) -> None:
        if symbol.role == "cell" and isinstance(symbol, ir.Var):
            held = self.value.to_cell(symbol.dtype, value)
            self.builder.store(held, value := self.builder.slot(symbol.name, held.type))
        self.value.values[symbol] = value

    def finish(self) -> None:
        """Every way out frees the scratch memory."""
        b = self.builder
        b.jump("done", "done")
        b.jump("leave", "failed")
        b.jump("leave", "leave")
        status = b.emit("i32", "phi i32 [0, %done], [1, %failed]")
        for slot in self.scratch:
            b.call("void", "kb_free", b.load("ptr", slot), attributes="nounwind")
        for slot, position in self.holders:
            self.share(b.offset("ptr", slot, i64(position)), None)
        if self.value.memory.streamed:
            b.call("void", "llvm.x86.sse.sfence")
        b.do(f"ret {status}")

    def holder(self, buffer: ir.Buffer) -> Value:
        slot = self.owners[buffer] = self.builder.slot("owner", "ptr", initial=zero("ptr"))
        self.holders.append((slot, 0))
        return slot

    def share(self, holder: Value, source: ir.Buffer | None) -> None:
        owner = self.builder.load("ptr", self.owners[source]) if source in self.owners else zero("ptr")
        self.builder.call("void", "kb_share", holder, owner, attributes="nounwind")

    def start(self, source: ir.Buffer, offset: ir.Expr) -> Value:
        if source.role != "cell":
            return self.value.element(source, offset)
        base = self.builder.load("ptr", self.value.values[source])
        return self.builder.offset(stored_type(source.dtype), base, self.value(offset))

    def block(self, body: ir.Body) -> None:
        outer = dict(self.value.definitions)
        for stmt in body:
            self.value.computed.clear()
            self.statement(stmt)
        self.value.definitions = outer

    def statement(self, stmt: ir.Stmt) -> None:
        b, value = self.builder, self.value
        match stmt:
            case ir.Let(var, source):
                self.define(var, value(source))
                value.note(var, source)
            case ir.Assign(var, source):
                b.store(value.to_cell(var.dtype, value(source)), value.values[var])
            case ir.Store(buffer, (index,), source, mask, streaming):
                lanes = max(source.dtype.lanes, index.dtype.lanes)
                access, stored = value.access(buffer, index, mask, lanes), value(ir.splat(source, lanes))
                value.memory.store(access, stored, None if streaming is None else value(streaming))
            case ir.Prefetch(buffer, (index,)):
                b.call("void", "llvm.prefetch.p0", value.element(buffer, index), i32(0), i32(2), i32(1))
            case ir.For():
                self.loop(stmt)
            case ir.While(body):
                b.jump(head := b.fresh("while"), head)
                self.block(body)
                if polls(stmt, value):
                    self.poll()
                b.jump(head, metadata=f", !llvm.loop {b.module.loop()}")
            case ir.Block(label, body):
                self.labels[label] = after = b.fresh(f"after.{label}")
                self.block(body)
                b.jump(after, after)
            case ir.Exit(label):
                b.jump(self.labels[label])
            case ir.If(condition, then, otherwise, versioned):
                other, after = b.fresh("else"), b.fresh("after")
                b.branch(value(condition), b.fresh("then"), other, "likely" if versioned else None)
                self.block(then)
                b.jump(after, other)
                self.block(otherwise)
                b.jump(after, after)
            case ir.Check(condition, exception, message):
                self.check(value(condition), exception, message)
            case ir.View(buffer, source, offset):
                self.define(buffer, self.start(source, offset))
                if source.role == "cell" and buffer not in self.storage.borrowers:
                    self.share(self.holder(buffer), source)
                elif source in self.owners:
                    self.owners[buffer] = self.owners[source]
            case ir.Pointer(buffer):
                self.define(buffer, b.slot(buffer.name, "ptr", initial=zero("ptr")))
                if buffer not in self.storage.borrowers:
                    self.share(self.holder(buffer), None)
            case ir.Point(buffer, source, offset):
                b.store(self.start(source, offset), value.values[buffer])
                if buffer not in self.storage.borrowers:
                    self.share(self.owners[buffer], source)
                elif source in self.owners:
                    self.owners[buffer] = self.owners[source]
            case ir.Allocate(buffer) if buffer in self.storage.counted:
                self.define(buffer, self.shareable(stmt))
            case ir.Allocate(buffer):
                self.define(buffer, self.on_stack(stmt) or self.on_heap(stmt))
            case ir.Release():
                pass
            case ir.ExternCall():
                self.call_c(stmt)
            case ir.Call(routine, arguments, results):
                slots = [b.slot(var.name, type_of(var.dtype)) for var in results]
                passed = ", ".join(map(str, [_CONTEXT, self.depth, *map(value, arguments), *slots]))
                status = b.emit("i32", f"call i32 @routine.{routine}({passed})")
                b.branch(b.compare("icmp eq", status, i32(0)), b.fresh("returned"), "failed", "likely")
                for result, slot in zip(results, slots, strict=True):
                    self.define(result, b.load(type_of(result.dtype), slot))
            case _:
                raise ValueError(f"a kernel cannot hold this {type(stmt).__name__}: {ir.format_ir((stmt,))}")

    def call_c(self, stmt: ir.ExternCall) -> None:
        b, symbol, words = self.builder, entry_symbol(stmt), iter(stmt.arguments)
        b.module.declarations[symbol] = f"@{symbol} = external hidden global ptr"
        operands = []
        for word in words:
            if isinstance(word, ir.Buffer):
                operands.append(str(self.value.element(word, next(words))))
            else:
                # Some ABIs have the caller widen a small integer.
                widen = _WIDENINGS.get(word.dtype.kind, "") if word.dtype.bits < 32 else ""
                operands.append(str(self.value(word)).replace(" ", f" {widen}", 1))
        target = b.emit("ptr", f"load ptr, ptr @{symbol}").name
        if stmt.results:
            kind = type_of(stmt.results[0].dtype)
            self.define(stmt.results[0], b.emit(kind, f"call {kind} {target}({', '.join(operands)})"))
        else:
            b.do(f"call void {target}({', '.join(operands)})")

    def loop(self, stmt: ir.For) -> None:
        b = self.builder
        counter, stop = b.slot(stmt.var.name, "i64"), self.value(stmt.stop)
        b.store(self.value(stmt.start), counter)
        head, after = b.fresh(f"for.{stmt.var.name}"), b.fresh("after")
        b.jump(head, head)
        self.define(stmt.var, index := b.load("i64", counter))
        # Registers must go to the vector loop first, however deep it lies.
        b.branch(b.compare("icmp slt", index, stop), b.fresh("body"), after, "mostly" if stmt.step > 1 else None)
        self.block(stmt.body)
        if polls(stmt, self.value):
            self.poll()
        b.store(b.binary("add nsw", index, i64(stmt.step)), counter)
        b.jump(head, after, f", !llvm.loop {b.module.loop()}")

    def poll(self) -> None:
        """What `kb_must_stop` does."""
        b = self.builder
        b.module.declarations["kb_alerts"] = "@kb_alerts = external hidden global i32"
        alerts = "load volatile i32, ptr @kb_alerts"
        with b.when(b.compare("icmp ne", b.emit("i32", alerts), i32(0)), "unlikely"):
            chunk = b.load("i64", b.offset("i64", _CONTEXT, i64(_CHUNK)))
            with b.when(b.compare("icmp ne", chunk, i64(0))):
                place = b.load("ptr", b.offset("i64", _CONTEXT, i64(_FIRST_FAILED)))
                self.check(b.compare("icmp ule", chunk, b.emit("i64", f"load volatile i64, {place}")), *INTERRUPTED)
            listens = b.emit("i32", f"load volatile i32, {b.offset('i64', _CONTEXT, i64(_LISTENS))}")
            with b.when(b.compare("icmp ne", b.binary("and", b.emit("i32", alerts), listens), i32(0)), "unlikely"):
                name, attributes = _PRESERVING if b.module.x86 and sys.platform == "linux" else ("kb_attend", "")
                raised = b.call("i8", name, _CONTEXT, attributes=f"cold nounwind {attributes}")
                self.check(b.compare("icmp eq", raised, zero("i8")), *INTERRUPTED)

    def check(self, holds: Value, exception: str, message: ir.Message) -> None:
        b, (failure, values) = self.builder, failure_text(exception, message)
        violated, passed = b.binary("xor", holds, Value("i1", "true")), b.fresh("passed")
        b.branch(violated, b.fresh("failing"), passed, "unlikely")
        for index, one in enumerate(values, _VALUES):
            b.store(self.value.memory.to_stored(one.dtype, self.value(one)), b.offset("i64", _CONTEXT, i64(index)))
        b.store(b.module.string(failure), b.offset("i64", _CONTEXT, i64(_FAILURE)))
        b.jump("failed", passed)

    def on_stack(self, stmt: ir.Allocate) -> Value | None:
        count, dtype = self.value.fixed_count(stmt), stmt.buffer.dtype
        if count is None or not self.storage.reserve_stack(count * dtype.itemsize):
            return None
        return self.builder.slot(stmt.buffer.name, f"[{count} x {stored_type(dtype)}]", 64)

    def on_heap(self, stmt: ir.Allocate) -> Value:
        """Scratch memory, which this statement keeps from one time that it runs to the next."""
        b, size = self.builder, self.value(byte_count(stmt.buffer.dtype.itemsize, stmt.shape))
        memory, end = b.slot("scratch", "ptr", initial=zero("ptr")), b.slot("end", "i64", initial=i64(0))
        self.scratch.append(memory)
        with b.when(b.compare("icmp uge", size, b.load("i64", end)), "unlikely"):
            old = b.load("ptr", memory)
            new = b.call("noalias align 64 ptr", "kb_grow", old, end, size, _CONTEXT, attributes="nounwind")
            b.store(new, memory)
            b.branch(b.compare("icmp ne", new, zero("ptr")), b.fresh("grown"), "failed", "likely")
        return b.load("ptr", memory)

    def shareable(self, stmt: ir.Allocate) -> Value:
        """Memory that a buffer cell may come to hold."""
        b, size = self.builder, self.value(byte_count(stmt.buffer.dtype.itemsize, stmt.shape))
        pair = self.owners[stmt.buffer] = b.slot("owners", "[2 x ptr]", initial=Value("[2 x ptr]", "zeroinitializer"))
        self.holders += [(pair, 0), (pair, 1)]
        memory = b.call("align 64 ptr", "kb_alternate", pair, size, _CONTEXT, attributes="nounwind")
        b.branch(b.compare("icmp ne", memory, zero("ptr")), b.fresh("allocated"), "failed", "likely")
        return memory
