"""Random kernels, statement by statement."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import count
from random import Random

import numpy as np

from kernelbuild.core.options import MathMode
from kernelbuild.testing.fuzz.expressions import Axis, Counter, Expressions, Scope, Shape, Value, apply, convert
from kernelbuild.testing.fuzz.kernels import WEAK, Kernel, Parameter, Work

_FLOATS = ("float64", "float64", "float32")
_INTEGERS = ("int64", "int64", "int32", "int32", "uint8", "int16", "int8", "uint16", "uint32", "uint64")
_COMPLEX = ("complex128", "complex128", "complex64")
_POOLS = {
    (_FLOATS,): 10,
    (_INTEGERS,): 3,
    (_FLOATS, _FLOATS, _INTEGERS): 3,
    (_INTEGERS, _INTEGERS): 2,
    (_FLOATS, _INTEGERS, ("bool",)): 1,
    (_COMPLEX,): 1.5,
    (_COMPLEX, _FLOATS, _INTEGERS): 1.5,
}
"""Where each of a kernel's dtypes is drawn from, with how common that mix is."""
_DEEPEST = 3
_CLAUSES = ("IndexError", "IndexError", "ValueError", "LookupError", "(ZeroDivisionError, IndexError)", "Exception")
_REMOVALS = ("{0}.pop()", "{0}.pop(0)", "del {0}[len({0}) // 2]", "del {0}[1:]", "{0} = {0}[:-1]")
_ADDITIONS = (
    *("{0}.append({1})", "{0}.append({1})", "{0}.insert(0, {1})", "{0}[-1] = {1}", "{0} = [{0}[-1], {1}]"),
    "{0}.clear(); {0}.append({1})",
)


def generate(seed: int) -> Kernel:
    random = Random(seed)
    pools = random.choices(list(_POOLS), list(_POOLS.values()))[0]
    types = [random.choice(pool) for pool in pools]
    extents = ["n", "m", "k"][: random.choice((1, 1, 2, 2, 2, 3))]
    if random.random() < 0.2:
        extents.append(random.choice("2334"))
    ranks = random.choice(((1,), (1, 2), (1, 2, 2), (2,), (1, 2, 2, 3)))
    parameters: list[Parameter] = []
    for name in "abcd"[: random.randint(2, 4)]:
        rank = random.choice(ranks)
        distinct = rank <= len(extents) and random.random() < 0.8
        axes = tuple(random.sample(extents, rank) if distinct else random.choices(extents, k=rank))
        axes = parameters[-1].axes if parameters and random.random() < 0.4 else axes
        parameters.append(Parameter(name, random.choice(types), axes, contiguous=random.random() < 0.1))
    if random.random() < 0.08:
        parameters += [replace(parameters[0], name=f"e{at}") for at in range(random.choice((6, 12, 24)))]
    extents = list(dict.fromkeys(axis for one in parameters for axis in one.axes))
    if random.random() < 0.3:
        kind = random.choice(("int64", "int32"))
        parameters.append(Parameter("where", kind, (random.choice(extents),), random.choice(extents)))
    parameters += [Parameter("x", random.choice((types[0], next((w for w in WEAK if w in types[0]), "int"))))]
    parameters += [Parameter("p", "int")]
    writer = _Writer(random, extents, types, parameters)
    body = writer.body()
    modes: tuple[MathMode, ...] = ("strict", "strict", "default", "default", "fast")
    return Kernel(seed, tuple(parameters), body, random.choice(modes), frozenset(writer.work), writer.checks)


class _Writer(Expressions):
    def __init__(self, random: Random, extents: list[str], types: list[str], parameters: list[Parameter]) -> None:
        super().__init__(random, extents, types)
        self.lines: list[str] = []
        self.level, self.numbers = 0, count()
        self.local: set[str] = set()
        self.returns_early = self.chance(0.12)
        self.guarded = 0
        """How many `try` statements hold this line."""
        self.mixed: list[str] = []
        """Results whose type depends on the path that was taken."""
        for one in parameters:
            value = Value(one.name, one.type, tuple(map(Axis, one.axes)))
            if one.indexes:
                self.tables.append((value, one.indexes))
            else:
                (self.scope.arrays if one.axes else self.scope.scalars).append(value)
        for extent in extents:
            if not extent.isdigit():
                owner = next(one for one in parameters if extent in one.axes)
                self.emit(f"{extent} = {owner.name}.shape[{owner.axes.index(extent)}]")

    def body(self) -> str:
        if len(self.scope.arrays) > 4:
            self._bank()
        for _ in range(self.random.randint(1, 5)):
            self.statement()
        if self.returns_early:
            self.emit(f"return {self._answer()}")
        else:
            made = [one.text for one in self.scope.arrays if one.text in self.local]
            # Temporaries that stay inside are the ones that can be fused away.
            results = [name for name in made if name == made[-1] or self.chance(0.2)]
            results += [one.text for one in self.scope.variables] + self.mixed
            if self.chance(0.3):
                results.append(self.value(self.shape(), 2).text)
            self.emit(f"return {', '.join(results)}".rstrip())
        return "\n".join(self.lines)

    def emit(self, line: str) -> None:
        self.lines.append("    " * self.level + line)

    def fresh(self, stem: str) -> str:
        name = f"{stem}{next(self.numbers)}"
        self.local.add(name)
        return name

    def depth(self) -> int:
        return self.random.choice((0, 1, 1, 2, 2, 3))

    @contextmanager
    def block(self, head: str, trips: str | None = None) -> Iterator[None]:
        self.emit(head)
        outer, self.scope = self.scope, self.scope.nested()
        self.scope.loops += (trips,) if trips else ()
        self.level += 1
        yield
        self.level -= 1
        self.scope = outer

    @contextmanager
    def loop(self, extent: str, plain: bool = False, comment: str = "") -> Iterator[str]:
        name = self.fresh("i")
        ranges = ["{n}"] * 10 + ["1, {n} - 1"] * 4 + ["1, {n}", "{n} - 1, -1, -1", "0, {n}, 2", "min(p, {n})"]
        for outer in self.scope.counters:
            ranges += [outer.name, f"{outer.name} + 1, {{n}}"] * 2 if outer.extent == extent else []
        bounds = "{n}" if plain else self.random.choice(ranges)
        with self.block(f"for {name} in range({bounds.format(n=extent)}):{comment}", extent):
            self.scope.counters.append(Counter(name, extent, bounds == "1, {n} - 1"))
            self.scope.scalars.append(Value(name, "int"))
            yield name

    def statements(self) -> None:
        for _ in range(self.random.choice((1, 1, 2, 2, 3))):
            self.statement()

    def statement(self) -> None:
        inside, room = bool(self.scope.counters), max(_DEEPEST - self.level, 0) / _DEEPEST
        weights = {
            self._temporary: 0.7 if inside else 6,
            self._write: 1 if inside else 5,
            self._store: 7 if inside else 0.3,
            self._declare: 2 if inside else 0.7,
            self._update: 4 if self.scope.variables else 0,
            self._exit: 0.8 if len(self.scope.loops) > self.scope.outer_loops else 0,
            self._helper: 1.5 * room,
            self._recursion: 0.6 * room,
            self._scatter: 2 * room if self.tables else 0,
            self._nest: 4 * room,
            self._accumulate: 2 * room,
            self._mix: 1.2 * room,
            self._contract: 0.8 if self.level == 0 else 0,
            self._branch: (2.5 if inside else 0.7) * room,
            self._while: 0.6 * room,
            self._iterate: 1.2 if self.level == 0 else 0,
            self._try: 1.2 * room,
            self._fail: 4 if self.guarded else 0,
            self._list: 0.7 * room,
        }
        self.random.choices(list(weights), list(weights.values()))[0]()

    def _answer(self) -> str:
        return convert(self.value((), 1), self.types[0]).text

    def _temporary(self) -> Value:
        value = self.value(self.shape(), self.depth())
        if self.chance(0.15):
            value = apply(self.random.choice(("np.zeros_like({})", "np.ones_like({})", "{}.copy()")), value)
        array = Value(self.fresh("t"), value.type, value.shape)
        self.emit(f"{array.text} = {value.text}")
        self.scope.arrays.append(array)
        return array

    def _assign(self, target: Value, value: Value) -> None:
        """To an element or a view. Only the casts that NumPy defines and allows are left implicit."""
        operator = self.random.choice(("=", "=", "=", "=", "+=", "+=", "-=", "*="))
        if target.kind == "b" and operator != "=":
            operator = self.random.choice(("|=", "&=", "^="))
        result = np.result_type(target.type, WEAK[value.type](0) if value.type in WEAK else value.type)
        if not np.can_cast(result, target.type, "same_kind") or (target.kind == "i" and result != target.type):
            value = convert(value, target.type)
        text = f"{target.text}[:]" if target.shape and operator == "=" and target.text[-1] != "]" else target.text
        text += "[...]" if target.shape and text.endswith((".T", ")")) else ""
        self.emit(f"{text} {operator} {value.text}")

    def _write(self) -> None:
        shape = self.shape()
        for array in self.random.sample(self.scope.arrays, len(self.scope.arrays)):
            if target := self.view(array, shape):
                if self.chance(0.1):
                    mask = self.condition(shape, 1).text
                    self.emit(f"{target.text}[{mask}] = {convert(self.leaf((), True), target.type).text}")
                else:
                    self._assign(target, self.value(shape, self.depth(), self.chance(0.2)))
                return
        self._temporary()

    def _store(self) -> None:
        walked = {counter.extent for counter in self.scope.counters}
        for array in sorted(self.scope.arrays, key=lambda a: (a.shape[-1].extent not in walked, self.random.random())):
            if target := self.view(array, ()):
                self._assign(target, self.value((), self.depth()))
                return
        self._declare()

    def _declare(self) -> None:
        value = self.value((), self.depth())
        variable = Value(self.fresh("s"), value.type)
        self.emit(f"{variable.text} = {value.text}")
        self.scope.scalars.append(variable)
        self.scope.variables.append(variable)

    def _update(self) -> None:
        variable = self.random.choice(self.scope.variables)
        self._fold(variable, ("{0} = {1}", "{0} += {1}", "{0} += {1}", "{0} = max({0}, {1})", "{0} = {1} * {0}"))

    def _fold(self, variable: Value, forms: tuple[str, ...]) -> None:
        value = convert(self.value((), self.depth()), variable.type)
        forms = tuple(form for form in forms if variable.kind != "c" or not ("max" in form or "min" in form))
        form = "{0} ^= {1}" if variable.kind == "b" else self.random.choice(forms)
        if "max" in form and self.chance(0.5):
            self._keep_extreme(variable.text, value.text)
        else:
            self.emit(form.format(variable.text, value.text))

    def _keep_extreme(self, total: str, term: str) -> None:
        test = self.random.choice(("{1} > {0}", "{1} >= {0}", "{1} < {0}", "{0} >= {1}", "not {1} <= {0}"))
        second = self.test(0)
        also = f" and {second}" if self.chance(0.2) else ""
        with self.block(f"if {test.format(total, term)}{also}:"):
            self.emit(f"{total} = {term}")

    def _real(self) -> str:
        value = self.value((), self.random.randint(0, 1))
        return (apply("({}).real", value) if value.kind == "c" else value).text

    def _mix(self) -> None:
        """A number that has one type or another, and a use of it that can tell which."""
        name, constant = self.fresh("m"), self.random.choice(("0", "0", "100", "-1", "0.0", "0.1", "np.inf", "p"))
        forms = ("{0} if {2} else {1}", "min({0}, {1})", "max({1}, {0})", "{0} or {1}", "{1} and {0}")
        if self.chance(0.5):
            other = constant if self.chance(0.5) else self._real()
            self.emit(f"{name} = {self.random.choice(forms).format(self._real(), other, self.test(0))}")
        else:
            self.emit(f"{name} = {constant}")
            with self.loop(self.random.choice(self.extents)), ExitStack() as stack:
                if self.chance(0.4):
                    stack.enter_context(self.block(f"if {self.test(0)}:"))
                if self.chance(0.6):
                    self.emit(f"{name} {self.random.choice(('+=', '+=', '='))} {self._real()}")
                else:
                    self._keep_extreme(name, self._real())
        use = self.random.choice(("{0} * 3 + 200", "{0} + {1}", "{1} * {0}", "{0} / 2", "{0} // 3"))
        seen = Value(self.fresh("s"), "float64")
        self.emit(f"{seen.text} = np.float64({use.format(name, self._real())})")
        self.scope.scalars.append(seen)
        self.scope.variables.append(seen)
        if self.level == 0:
            term = self.leaf(self.shape(), False).text
            self.mixed.append(name)
            if self.chance(0.3):
                self.mixed.append(f"{term} + {name}")

    def _bank(self) -> None:
        """One nest that touches all of many arrays."""
        arrays = [one for one in self.scope.arrays if one.text.startswith("e")]
        self.random.shuffle(arrays)
        with ExitStack() as stack:
            whole = self.chance(0.3)
            for axis in () if whole else arrays[0].shape:
                stack.enter_context(self.loop(axis.extent))
            shape = arrays[0].shape if whole else ()
            self.work.add(Work((*self.scope.loops, str(len(arrays))), tuple(axis.extent for axis in shape)))
            for target, source in zip(arrays[::2], arrays[1::2], strict=True):
                self._assign(self.view(target, shape) or target, self.view(source, shape) or source)

    def _exit(self) -> None:
        exits = ["break", "continue"] + ([f"return {self._answer()}"] * 3 if self.returns_early else [])
        with self.block(f"if {self.test(1)}:"):
            if self.chance(0.3):
                self._store()
            self.emit(self.random.choice(exits))

    def _helper(self) -> None:
        """A nested function, which writes through its arguments and reads the caller's scalars, and calls of it."""
        name, shape = self.fresh("h"), self.shape()
        given = [self.leaf(shape, False), self.leaf(self.shape(), False), self.value((), 1)]
        own = [Value(self.fresh("v"), one.type, one.shape) for one in given]
        outer, early = self.scope, self.returns_early
        with self.block(f"def {name}({', '.join(one.text for one in own)}):"):
            self.scope = Scope(
                own[:2], [*outer.scalars, own[2]], own[2:], [*outer.counters], outer.loops, len(outer.loops)
            )
            self.returns_early = self.chance(0.4)
            self.statements()
            result = (
                convert(self.value((), 1), self.types[0]) if self.returns_early else self.value(shape, self.depth())
            )
            self.emit(f"return {result.text}")
        self.returns_early = early
        for _ in range(self.random.choice((1, 1, 2))):
            made = Value(self.fresh("t" if result.shape else "s"), result.type, result.shape)
            keyword = f"{own[2].text}=" if self.chance(0.3) else ""
            self.emit(f"{made.text} = {name}({given[0].text}, {given[1].text}, {keyword}{given[2].text})")
            for group in (outer.arrays,) if result.shape else (outer.scalars, outer.variables):
                group.append(made)
            given[0] = convert(self.leaf(shape, False), given[0].type)

    def _recursion(self) -> None:
        (self._count_down if self.chance(0.25) else self._descend)()

    def _descend(self) -> None:
        """A function that passes itself views of its arrays, and may also write those of its caller."""
        name, depth, shape = self.fresh("h"), self.fresh("v"), self.random.choice(self.scope.arrays).shape
        given = [self.leaf(shape, False) for _ in range(2)]
        own = [Value(self.fresh("v"), one.type, shape) for one in given]
        inner = Value(self.fresh("t"), own[0].type, shape)
        outer, early = self.scope, self.returns_early
        with self.block(f"def {name}({depth}, {own[0].text}, {own[1].text}):", "4"):
            # An augmented assignment to a bare name would make it local.
            seen = [replace(one, text=f"{one.text}[...]") for one in outer.arrays] if self.chance(0.4) else []
            loops = self.scope.loops
            self.scope = Scope([*seen, *own], [*outer.scalars], [], [*outer.counters], loops, len(loops))
            self.returns_early = False
            self.statement()
            self.emit(f"if {depth} <= 0: return {convert(self.value(shape, 1), inner.type).text}")
            passed = (convert(self.leaf(shape, False), one.type).text for one in own)
            self.emit(f"{inner.text} = {name}({depth} - 1, {', '.join(passed)})")
            self.scope.arrays.append(inner)
            self.statement()
            self.emit(f"return {convert(self.value(shape, self.depth()), inner.type).text}")
        self.returns_early = early
        outer.arrays.append(made := Value(self.fresh("t"), inner.type, shape))
        self.emit(f"{made.text} = {name}(p % 4, {given[0].text}, {given[1].text})")

    def _count_down(self) -> None:
        name, depth, start = self.fresh("h"), self.fresh("v"), self.value((), 1)
        own, made = (Value(self.fresh(stem), start.type) for stem in "vs")
        step = convert(apply(self.random.choice(("({0} * {0} + 1)", "({} - 3)")), own), start.type)
        with self.block(f"def {name}({depth}, {own.text}):"):
            self.emit(f"return {own.text} if {depth} <= 0 else {name}({depth} - 1, {step.text})")
        self.emit(f"{made.text} = {name}(p % 4, {start.text})")
        self.scope.scalars.append(made)
        self.scope.variables.append(made)

    def _nest(self) -> None:
        shape = self.random.choice(self.scope.arrays).shape
        room = _DEEPEST - self.level
        if self.chance(0.3):
            room -= 1
        extents = [axis.extent for axis in shape][: max(room, 1)]
        if len(extents) == 2 and self.chance(0.15):
            self._flat_loop(*extents)
            return
        with ExitStack() as stack:
            for extent in extents[::-1] if self.chance(0.2) else extents:
                stack.enter_context(self.loop(extent))
            self.statements()

    def _flat_loop(self, rows: str, columns: str) -> None:
        """One counter for two axes."""
        flat, row, column = (self.fresh("i") for _ in range(3))
        with self.block(f"for {flat} in range({rows} * {columns}):", rows):
            self.emit(f"{row}, {column} = divmod({flat}, {columns})")
            self.scope.loops += (columns,)
            self.scope.counters += [Counter(row, rows), Counter(column, columns)]
            self.scope.scalars.append(Value(flat, "int"))
            self.statements()

    def _accumulate(self) -> None:
        total = Value(self.fresh("s"), self.random.choice(self.types))
        weak = {"float64": "0.0", "int64": "0", "complex128": "0j"}.get(total.type) if self.chance(0.6) else None
        self.emit(f"{total.text} = {weak or f'np.{total.type}({self.random.randint(0, 1)})'}")
        with self.loop(self.random.choice(self.extents)), ExitStack() as stack:
            if self.chance(0.25):
                self.statement()
            if self.chance(0.25):
                stack.enter_context(self.block(f"if {self.test(1)}:"))
            sums = ("{0} += {1}",) * 5 + ("{0} -= {1}", "{0} *= {1}")
            self._fold(total, sums if weak else (*sums, "{0} = max({0}, {1})", "{0} = min({1}, {0})"))
        if weak and self.level == 0:
            self.mixed.append(self.fresh("m"))
            self.emit(f"{self.mixed[-1]} = {total.text}")
        if weak:
            # After no trips it is still Python's own scalar, and what follows is written for one type.
            self.emit(f"{total.text} = np.{total.type}({total.text})")
        self.scope.scalars.append(total)
        self.scope.variables.append(total)
        if self.scope.counters:
            self._store()

    def _zeros(self, shape: Shape, dtype: str) -> Value:
        array = Value(self.fresh("t"), dtype, shape)
        self.emit(f"{array.text} = np.zeros(({', '.join(axis.extent for axis in shape)},), np.{dtype})")
        self.work.add(Work(self.scope.loops, tuple(axis.extent for axis in shape)))
        return array

    def _scatter(self) -> None:
        table, into = self.random.choice(self.tables)
        given = [one for one in self.scope.arrays if one.shape == (Axis(into),)]
        bins = self.random.choice(given) if given and self.chance(0.5) else self._zeros((Axis(into),), self.types[0])
        comment = "  # kernelbuild: parallel" if self.chance(0.4) else ""
        with self.loop(table.shape[0].extent, comment=comment) as i:
            element = Value(f"{bins.text}[{table.text}[{i}]]", bins.type)
            self._fold(
                element, ("{0} += {1}", "{0} += {1}", "{0} *= {1}", "{0} = max({0}, {1})", "{0} = max({1}, {0})")
            )
        self.scope.arrays.append(bins)

    def _contract(self) -> None:
        """A matrix product as loops, in any order."""
        left = self.random.choice([one for one in self.scope.arrays if one.text not in self.local])
        rows, inner, columns = left.shape[0], left.shape[-1], Axis(self.random.choice(self.extents))
        operands = [convert(self.leaf(shape, False), self.types[0]) for shape in ((rows, inner), (inner, columns))]
        a, b = self.fresh("u"), self.fresh("u")
        self.emit(f"{a}, {b} = {operands[0].text}, {operands[1].text}")
        given = [one for one in self.scope.arrays if (one.shape, one.type) == ((rows, columns), self.types[0])]
        out = self.random.choice(given) if given and self.chance(0.5) else self._zeros((rows, columns), self.types[0])
        order, names = self.random.sample(range(3), 3), {}
        with ExitStack() as stack:
            for at in order:
                names[at] = stack.enter_context(self.loop((rows, columns, inner)[at].extent, self.chance(0.85)))
            self.work.add(Work(self.scope.loops, ()))
            i, j, k = (names[at] for at in range(3))
            self.emit(f"{out.text}[{i}, {j}] {self.random.choice(('+=', '+=', '-='))} {a}[{i}, {k}] * {b}[{k}, {j}]")
        self.scope.arrays.append(out)

    def _branch(self) -> None:
        with self.block(f"if {self.test(self.random.randint(0, 1))}:"):
            self.statements()
        if self.chance(0.4):
            with self.block("else:"):
                self.statements()

    def _fail(self) -> None:
        """Something that raises for some inputs, or from some iteration on."""
        if self.chance(0.4):
            with self.block(f"if {self.test(1)}:"):
                self.emit(f"raise {self.random.choice(('ValueError', 'IndexError', 'KeyError'))}(p)")
            return
        place = self.random.choice([one.name for one in self.scope.counters] or ["1"])
        array = self.random.choice(self.scope.arrays).text
        forms = ("{0}[{1} + 1]", "{0}[2 * {1}]", "{0}[{1} + p % 3]", "7 // (len({0}) // 2 - {1})")
        self.emit(self.random.choice(forms).format(array, place))

    def _try(self) -> None:
        self.guarded += 1
        with self.block("try:"):
            self.statements()
            if self.chance(0.5):
                self._fail()
        self.guarded -= 1
        clauses = self.random.sample(_CLAUSES, self.random.choice((0, 1, 1, 1, 2)))
        for clause in clauses:
            with self.block(f"except {clause}:"):
                self.statement()
                if self.chance(0.15):
                    self.emit("raise")
        if clauses and self.chance(0.25):
            with self.block("else:"):
                self.statement()
        if not clauses or self.chance(0.2):
            with self.block("finally:"):
                self._update() if self.scope.variables and self.chance(0.5) else self._store()

    def _list(self) -> None:
        """A list of arrays, or of tuples that hold one, which is never empty. Some are views of other arrays."""
        first, name, paired = self.value(self.shape(), 1), self.fresh("u"), self.chance(0.3)

        def item() -> str:
            text = convert(self.value(first.shape, self.random.randint(0, 1)), first.type).text
            return f"(p, {text})" if paired else text

        self.emit(f"{name} = [{item()} for _ in range(p % 3 + 1)]")
        with self.block(f"for _ in range({self.random.choice(('p % 5', 'p % 5 + 4'))}):", "8"):
            for _ in range(self.random.randint(1, 4)):
                held = Value(self.fresh("t"), first.type, first.shape)
                self.emit(f"{held.text} = {name}[{self.random.choice((0, -1))}]{'[1]' if paired else ''}")
                self.scope.arrays.append(held)
                if self.chance(0.3):
                    with self.block(f"if len({name}) > 1:"):
                        self.emit(self.random.choice(_REMOVALS).format(name))
                else:
                    self.emit(self.random.choice(_ADDITIONS).format(name, item()))
            if self.chance(0.4):
                self.statement()
        last = Value(self.fresh("t"), first.type, first.shape)
        self.emit(f"{last.text} = {name}[len({name}) // 2]{'[1]' if paired else ''}")
        self.scope.arrays.append(last)

    def _while(self) -> None:
        name = self.fresh("w")
        self.emit(f"{name} = 0")
        with self.block(f"while {name} < 4 and {self.test(1)}:", "4"):
            self.emit(f"{name} += 1")
            self.scope.scalars.append(Value(name, "int"))
            self.statements()
        self.scope.scalars.append(Value(name, "int"))

    def _iterate(self) -> None:
        """Time steps, which rebind arrays."""
        first = self._temporary()
        second = Value(self.fresh("t"), first.type, first.shape)
        self.emit(f"{second.text} = {convert(self.value(first.shape, 1), first.type).text}")
        self.scope.arrays.append(second)
        with self.block(f"for _ in range({self.random.choice(('2', '3', 'p % 4'))}):", "3"), ExitStack() as stack:
            if self.chance(0.6):
                self.statement()
            if self.chance(0.2):
                stack.enter_context(self.block(f"if {self.test(0)}:"))
            new = convert(self.value(first.shape, self.depth()), first.type).text
            forms = ("{0} = {2}", "{0}, {1} = {2}, {0}", "{1}[:] = {2}; {0}, {1} = {1}, {0}")
            for line in self.random.choice(forms).format(first.text, second.text, new).split("; "):
                self.emit(line)
