"""Loads and stores: scalar, dense, reversed, strided or scattered, with or without a mask."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.plugins.llvm.builder import Builder, Value, i32, i64, stored_type, suffix_of, zero
from kernelbuild.sdk import ir


@dataclass(frozen=True)
class Access:
    """Where the lanes lie: `step` elements apart from `pointer`, or at a vector of `offsets` from it."""

    dtype: ir.DType
    pointer: Value
    step: int | Value | None = None
    offsets: Value | None = None
    mask: Value | None = None


class Memory:
    """An array promises no more than the alignment of one element."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.streamed = False
        """Whether the function must fence before it returns."""

    def load(self, access: Access) -> Value:
        return self.from_stored(access.dtype, self._load(access))

    def from_stored(self, dtype: ir.DType, value: Value) -> Value:
        return self.builder.compare("icmp ne", value, zero(value.type), dtype.lanes) if dtype.kind == "b" else value

    def to_stored(self, dtype: ir.DType, value: Value) -> Value:
        return self.builder.convert("zext", value, stored_type(dtype))

    def _load(self, access: Access) -> Value:
        b, dtype, mask, step = self.builder, access.dtype, access.mask, access.step
        whole, lanes, size = stored_type(dtype), dtype.lanes, dtype.itemsize
        if lanes == 1 and mask:
            result = b.slot("loaded", whole, initial=zero(whole))
            with b.when(mask):
                b.store(b.load(whole, access.pointer, size), result)
            return b.load(whole, result)
        if mask:
            if step == 1:
                return b.call(
                    whole, f"llvm.masked.load.{suffix_of(whole)}.p0", access.pointer, i32(size), mask, zero(whole)
                )
            name = f"llvm.masked.gather.{suffix_of(whole)}.v{lanes}p0"
            return b.call(whole, name, self._pointers(access), i32(size), mask, zero(whole))
        if lanes == 1 or step == 1:
            return b.load(whole, access.pointer, size)
        if step == 0:
            return b.splat(b.load(stored_type(dtype.scalar), access.pointer, size), lanes)
        if step == -1:
            return self._reversed(b.load(whole, self._moved(access, i64(1 - lanes)), size), lanes)
        if step == 2:
            # The second load ends at the last element, for nothing beyond it need be readable.
            low, high = (b.load(whole, self._moved(access, i64(start)), size) for start in (0, lanes - 1))
            return b.shuffle(low, high, [k if k < lanes else k + 1 for k in range(0, 2 * lanes, 2)])
        # Gather instructions are slower than this on many processors.
        return b.vector([b.load(stored_type(dtype.scalar), self._lane(access, k), size) for k in range(lanes)])

    def store(self, access: Access, value: Value, streaming: Value | None = None) -> None:
        b, dtype, mask, step = self.builder, access.dtype, access.mask, access.step
        lanes, size, value = dtype.lanes, dtype.itemsize, self.to_stored(dtype, value)
        if lanes == 1 and mask:
            with b.when(mask):
                b.store(value, access.pointer, size)
        elif mask and step == 1:
            b.call("void", f"llvm.masked.store.{suffix_of(value.type)}.p0", value, access.pointer, i32(size), mask)
        elif mask:
            name = f"llvm.masked.scatter.{suffix_of(value.type)}.v{lanes}p0"
            b.call("void", name, value, self._pointers(access), i32(size), mask)
        elif step == 1 and streaming and b.module.x86 and size * lanes >= 16:
            self._stream(access, value, streaming)
        elif lanes == 1 or step == 1:
            b.store(value, access.pointer, size)
        elif step == -1:
            b.store(self._reversed(value, lanes), self._moved(access, i64(1 - lanes)), size)
        else:
            for k in range(lanes):
                b.store(b.lane(value, k), self._lane(access, k), size)

    def _stream(self, access: Access, value: Value, streaming: Value) -> None:
        """Past the caches, in the largest pieces that the address allows. The processor joins a line's pieces again."""
        b, size, self.streamed = self.builder, access.dtype.itemsize, True
        done, whole = b.fresh("stored"), size * access.dtype.lanes
        with b.when(streaming):
            address = b.convert("ptrtoint", access.pointer, "i64")
            for piece in dict.fromkeys((whole, 16)):
                with b.when(b.compare("icmp eq", b.binary("and", address, i64(piece - 1)), i64(0))):
                    for first in range(0, access.dtype.lanes, piece // size):
                        part = b.shuffle(value, value, range(first, first + piece // size))
                        # Were it not volatile, LLVM would merge it with the plain store and drop the hint.
                        place, hint = self._moved(access, i64(first)), b.module.node("one")
                        b.do(f"store volatile {part}, {place}, align {piece}, !nontemporal {hint}")
                    b.jump(done)
        b.store(value, access.pointer, size)
        b.jump(done, done)

    def _reversed(self, value: Value, lanes: int) -> Value:
        return self.builder.shuffle(value, value, range(lanes)[::-1])

    def _moved(self, access: Access, elements: Value) -> Value:
        return self.builder.offset(stored_type(access.dtype.scalar), access.pointer, elements)

    def _lane(self, access: Access, k: int) -> Value:
        b, step = self.builder, access.step
        if step is None:
            assert access.offsets
            return self._moved(access, b.lane(access.offsets, k))
        return self._moved(access, i64(step * k) if isinstance(step, int) else b.binary("mul", step, i64(k)))

    def _pointers(self, access: Access) -> Value:
        step = i64(access.step) if isinstance(access.step, int) else access.step
        offsets = access.offsets if step is None else multiples(self.builder, step, access.dtype.lanes)
        assert offsets
        return self._moved(access, offsets)


def multiples(builder: Builder, step: Value, lanes: int) -> Value:
    """The vector that holds `k * step` in lane k."""
    steps = builder.splat(step, lanes)
    return builder.binary("mul", steps, Value(steps.type, f"<{', '.join(f'{step.type} {k}' for k in range(lanes))}>"))
