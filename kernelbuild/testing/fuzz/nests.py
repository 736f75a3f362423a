"""Random kernels of the forms that the loop optimisations look for, and near misses of them."""

from __future__ import annotations

from dataclasses import replace
from random import Random

from kernelbuild.testing.fuzz.kernels import Kernel, Parameter, Work

_MARGIN = 2
_SMALL_STRIPS = ("set strip-batches least 1", "set defer-results strip 8", "set stage-operands strip 16")


def generate_nest(seed: int) -> Kernel:
    random = Random(f"nest {seed}")
    form = random.choice(
        (_in_place, _in_place, _sweeps, _rotation, _chain, _chain, _table, _table, _rows, _loops, *_MORE)
    )
    scalar = form in (
        _table,
        _row_by_row,
        _triangle,
        _scratch,
        _seldom,
        _pivoted,
        _loops,
        _scatter,
        _pixels,
        _leftovers,
        _rolling_rows,
        _workspace,
        _segments,
        _recurrence,
        _searches,
        _columns_again,
    )
    axes = (
        ("n", "m")
        if scalar or form in (_rows, _batch)
        else random.choice((("n",), ("n", "m"), ("n", "m"), ("n", "m", "k")))
    )
    dtype = random.choice(("int64", "int32", "int16", "float64", "float32"))
    parameters = tuple(Parameter(name, dtype, axes) for name in "ab")
    lines = form(_Writer(random, len(axes), dtype))
    work = (
        Work(("n", "n", "9") if form in (_triangle, _pivoted) else (*axes, "2"), ()) if scalar else Work(("12",), axes)
    )
    exact = dtype.startswith("float") and form is not _rows
    kernel = Kernel(seed, parameters, "\n".join(lines), "strict" if exact else "default", frozenset({work}))
    return replace(kernel, schedule=_SMALL_STRIPS) if form in (_batch, _recurrence) else kernel


class _Writer:
    def __init__(self, random: Random, rank: int, dtype: str) -> None:
        self.random, self.rank, self.dtype = random, rank, dtype

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def offset(self) -> int:
        return self.random.choice((0, 0, 0, 1, -1, 1, -1, _MARGIN, -_MARGIN))

    def box(self, name: str, moved: bool = True) -> str:
        offsets = [self.offset() for _ in range(self.rank)]
        if not moved:
            offsets = [0] * self.rank
        return f"{name}[{', '.join(f'{_MARGIN + k}:{k - _MARGIN or str()}' for k in offsets)}]"

    def combine(self, terms: list[str]) -> str:
        text = terms[0]
        for term in terms[1:]:
            text += f" {self.random.choice('+-+')} {term}{self.random.choice(('', '', ' * 2', ' * 3'))}"
        return text

    def stencil(self, *names: str, most: int = 4) -> str:
        return self.combine([self.box(self.random.choice(names)) for _ in range(self.random.randint(2, most))])

    def boundary(self, *names: str) -> str:
        """An edge, a point or a probe. Slices keep it in range in the smallest arrays."""
        name, other, before = *(self.random.choice(names) for _ in range(2)), ":, " * self.random.randrange(self.rank)
        point = ", ".join(self.random.choice(("0", "-1", f"a.shape[{axis}] // 2")) for axis in range(self.rank))
        to, source = self.random.choice((("0", "1"), ("-1", "-2"), ("1", "2"), ("0", "-2"), ("-2", "-1")))
        forms = (
            f"{name}[{before}{to}] = {other}[{before}{source}]",
            f"{name}[{before}{to}] = t",
            f"{name}[{point}] += t",
            f"probe[t] = {name}[{point}]",
        )
        return self.random.choice(forms)

    def steps(self, body: list[str]) -> list[str]:
        head = f"for t in range({self.random.choice(('', '', '3, '))}len(a) % 5 + {self.random.randint(0, 7)}):"
        if self.chance(0.2):
            body[0] += " + t"
        return [head, *(f"    {line}" for line in body)]


def _in_place(w: _Writer) -> list[str]:
    fields = w.random.choice(("a", "a", "ab", "aa"))
    body = [f"{w.box(u, w.chance(0.2))} {w.random.choice(('=', '+='))} {w.stencil(u, u, *'ab')}" for u in fields]
    if w.chance(0.3):
        body = [f"old = {w.stencil('a')}", *body[:-1], f"{body[-1]} - old"]
    if w.chance(0.1):
        body.append("a[0] = 1" if w.rank > 1 else "a[:1] = 1")
    return w.steps(body)


def _sweeps(w: _Writer) -> list[str]:
    pairs = w.random.choice((("ba", "ab"), ("ba", "cb", "ac"), ("ca", "bc")))
    body = [f"{w.box(to, w.chance(0.3))} {w.random.choice(('=', '+='))} {w.stencil(of)}" for to, of in map(list, pairs)]
    for _ in range(w.random.choice((0, 1, 1, 2, 3))):
        body.insert(w.random.randint(1, len(body)), w.boundary(*"abc"))
    return ["c, probe = a + b, np.zeros(12, a.dtype)", *w.steps(body), "return c, probe"]


def _history(w: _Writer) -> list[str]:
    before, after = (f"h[{time}, {w.box('', moved)[1:]}" for time, moved in (("t", True), ("t + 1", False)))
    body = [f"{after} = {w.combine([before, w.box('b'), before.replace('2:-2', '1:-3', 1)])}"]
    if w.chance(0.3):
        body.append("h[t + 1, :1] = h[t, 1:2]")
    return ["h = np.zeros((13, *a.shape), a.dtype)", "h[:4] = a", *w.steps(body), "return h"]


def _columns(w: _Writer, low: str, high: str) -> str:
    """All of a row, or its part of a triangle or a band."""
    start = w.random.choice((low, low, f"max({low}, i - 3)", f"max({low}, {high} - i)", f"{low} + i // 2"))
    return f"range({start}, {w.random.choice((high, high, f'min({high}, i + 1)', f'min({high}, i + 40)'))})"


def _row_by_row(w: _Writer) -> list[str]:
    row, above = w.random.choice((("i", "i - 1"), ("i % 2", "(i - 1) % 2"), ("0", "0")))
    cells = [f"t[{above}, j + {w.random.randint(-1, 1)}]", w.random.choice(("left", "x", f"t[{row}, j + 1]"))]
    before = w.random.sample(
        (f"t[{row}, 0] = i", f"left = t[{above}, 0]", f"left += t[{above}, -1]"), w.random.randint(0, 2)
    )
    inside = w.random.sample((f"left = t[{above}, j]", f"best = max(best, t[{row}, j])"), w.random.randint(0, 2))
    after = w.random.sample((f"b[i - 1, 0] = t[{row}, -2]", f"t[{row}, -1] = left"), w.random.randint(0, 1))
    return [
        "n, m = a.shape",
        f"t, best = np.ones((n + 2, m + 2), a.dtype), np.{w.dtype}(0)",
        "for i in range(1, n + 1):",
        *(f"    {line}" for line in ("x = left = a[i - 1, 0]", *before)),
        f"    for j in {_columns(w, '1', 'm + 1')}:",
        f"        t[{row}, j] = max({w.combine(cells)}, t[{row}, j - 1] - 1) - a[i - 1, j - 1]",
        *(f"        {line}" for line in inside),
        *(f"    {line}" for line in after),
        "return t, best",
    ]


def _scratch(w: _Writer) -> list[str]:
    """Each row is a problem of its own, with arrays of its own."""
    place = w.random.choice(("j", "j", "k", "int(a[i, j]) % 3", "int(a[i, j])"))
    steps = (
        f"t[j + 1] = t[{place}] - a[i, j]",
        f"t[{place}] += 1",
        "if a[i, j] > t[j]: t[j + 1] = b[i, k]",
        "k = j",
        "if b[i, j] > 2: k = j",
        "if b[0, j] > 2: k = j",
        "if t[j] > 7: break",
        "b[i, j] = t[k]",
        "total += t[j]",
    )
    inner = ["t[j + 1] += max(t[j], a[i, j])", *w.random.sample(steps, w.random.randint(1, 3))]
    return [
        f"m, total = a.shape[1], np.{w.dtype}(0)",
        "for i in range(len(a)):",
        "    t, k = np.ones(m + 3, a.dtype), 0",
        "    for j in range(m):",
        *(f"        {line}" for line in inner),
        "    b[i, 0] = t[m] + t[k]",
        "return total",
    ]


def _seldom(w: _Writer) -> list[str]:
    """All that an iteration does hangs on a test."""
    test = w.random.choice(
        ("x < best", "x <= best", "x * y > 40", "x == 8 and y > 3", "x / 2 < best - 1", "j > at + 70")
    )
    steps = (
        *("best, at = x, j", "best, at = x, j", "at += 1", "break", "b[i, at % len(b[i])] = x"),
        *("at = 9 // int(y)", "a[i, (j + 1) % len(a[i])] = 0"),
    )
    acts = w.random.sample(steps, w.random.randint(1, 2))
    body = [f"if not ({test}): continue", *acts] if w.chance(0.3) else [f"if {test}:", *(f"    {x}" for x in acts)]
    if w.chance(0.2):
        body.append("best = min(best, y)")
    if w.chance(0.2):
        body.append("at = (at + int(np.sqrt(abs(x) * 1.0))) % 9")
    return [
        f"best, at = np.{w.dtype}(9), 0",
        "for i in range(len(a)):",
        "    for j in range(a.shape[1]):",
        *(f"        {line}" for line in ("x, y = a[i, j], b[i, j]", *body)),
        "return best, at",
    ]


def _pivoted(w: _Writer) -> list[str]:
    shift = w.random.choice(("", "", " - 1"))
    value = f"a[i{shift}, k] {w.random.choice('+-')} a[k, {w.random.choice(('j', 'j', 'k', 'j - 1'))}]"
    step = w.random.choice(
        (f"a[i{shift}, j] = min(a[i{shift}, j], {value})", f"if b[i, j] > 0: a[i{shift}, j] = {value}")
    )
    loops = (
        f"for i in range({w.random.choice(('1', '1', 'k + 1'))}, n):",
        "    for j in range(1, n):",
        f"        {step}",
    )
    return ["n = min(*a.shape)", "for k in range(min(n, 9)):", *(f"    {line}" for line in loops)]


def _triangle(w: _Writer) -> list[str]:
    term = w.random.choice(("a[i, k] * b[j, k]", "abs(a[i, k] - a[j, k])"))
    start, finish = w.random.choice(
        (("0", "c[i, j] = s"), ("0", "c[i, j] = c[j, i] = s"), ("c[i, j]", "c[i, j] = s * 2"))
    )
    return [
        "n, m = a.shape[0], min(a.shape[1], 9)",
        "c = np.ones((n, n), a.dtype)",
        "for i in range(n):",
        *(["    c[i, i] = 7"] if w.chance(0.3) else []),
        f"    for j in {w.random.choice(('range(i + 1, n)', _columns(w, '0', 'n')))}:",
        f"        s = np.{w.dtype}({start})",
        "        for k in range(m):",
        f"            s += {term}",
        f"        {finish}",
        "return c",
    ]


def _rotation(w: _Writer) -> list[str]:
    turn = w.random.choice(
        ("a, b = b, a", "a, b, c = b, c, a", "c, a, b = a, b, c", "a, c = b, a", "a, b = b, a[::-1]")
    )
    start = ["c = a + b"]
    if w.chance(0.4):
        start.append("a = a.copy()")
    return [*start, *w.steps([f"{w.box('b', False)} = {w.stencil(*'aac')}", turn]), "return a, b, c"]


def _chain(w: _Writer) -> list[str]:
    lines, level = [], ["a", "b"]
    for stage in range(w.random.randint(1, 3)):
        made = [f"{name}{stage}" for name in "uv"[: w.random.randint(1, 2)]]
        padded = w.chance(0.3)
        for name in made:
            value = f"np.maximum({w.stencil(*level, most=6)}, {w.stencil(*level)})"
            if padded:
                lines += [f"{name} = np.ones_like({level[0]})", f"{w.box(name, w.chance(0.5))} += {value}"]
            else:
                lines.append(f"{name} = {value}")
        level = [*made, level[0]] if padded else made
    if w.chance(0.2):
        lines.append(f"{w.random.choice('ab')} += 1")
    result = w.stencil(*level, most=6)
    if len(level) > 2 and w.chance(0.5):
        return [*lines, f"{w.box(level[-1])} = {result}", f"return {level[-1]}"]
    if w.chance(0.15):
        result += f", {level[0]}"
    return [*lines, f"return {result}"]


def _table(w: _Writer) -> list[str]:
    depth = w.random.randint(1, 2)
    lines = ["n, m = a.shape", f"t = np.full((n + {depth}, m + 2), {w.random.randint(0, 3)}, np.{w.dtype})"]
    starts = (
        "t[0, 0] = 5",
        "t[:, 0] = np.arange(len(t)) % 7",
        "t[0, 2:] = b.sum(axis=0)",
        "t[-1] = 2",
        "t[1:, 1] += 1",
    )
    lines += w.random.sample(starts, w.random.randint(0, 3))
    cells = [f"t[i - {w.random.randint(0, depth)}, j + {w.random.randint(-1, 1)}]" for _ in range(2)]
    value = f"max({w.combine(cells)}, t[i - 1, j], t[i, j - 1] - 1) - a[i - {depth}, j - 1]"
    lines += [f"for i in range({depth}, n + {depth}):", "    for j in range(1, m + 1):", f"        t[i, j] = {value}"]
    if w.chance(0.2):
        lines.append(f"    b[i - {depth}] = t[i, 2:]")
    ends = ("t[-1, -2]", "t[-1].copy()", "t[-1].max()", "t[n, m]", "t[0, 1]", "t[:, 1].copy()")
    return [*lines, f"return {w.random.choice(ends)}"]


def _rows(w: _Writer) -> list[str]:
    results = (
        *("np.cos(a @ x / 999)", "np.exp(-np.abs(a @ x) / 99) @ np.abs(a)"),
        *("a @ x", "y @ a", "a.T @ (a @ x - y)", "(a * x).sum(axis=1)", "(a * b).sum(axis=0)", "(a + b) @ x"),
        *(
            "a - (a * x).sum(axis=1)[:, None]",
            "np.abs(a - x).sum(axis=1)",
            "a[:9] @ b[:40].T",
            "np.stack((a[:9], b[:9], -a[:9]))[:, 1:] @ b[:40].T",
            "np.dot(a[:9], np.stack((b[:20].T, a[:20].T)))",
            "(a * y[:, None]).sum()",
        ),
    )
    start = [f"{name} = (np.arange(a.shape[{axis}]) % 3).astype(a.dtype)" for axis, name in enumerate("yx")]
    return [*start, f"return {', '.join(w.random.sample(results, 2))}"]


def _loops(w: _Writer) -> list[str]:
    def element(name: str) -> str:
        return f"{name}[i + {w.offset()}, j + {w.offset()}]"

    loops = [f"for {var} in range({_MARGIN}, a.shape[{axis}] - {_MARGIN}):" for axis, var in enumerate("ij")]
    w.random.shuffle(loops)
    places = (element("a"), element("b"), "b[i, 0]", "b[0, j]", "s")
    body = [
        f"{place} {w.random.choice(('=', '+=', '+='))} {w.combine([element('a'), element(w.random.choice('aab'))])}"
        for place in w.random.sample(places, w.random.randint(1, 2))
    ]
    return [f"s = np.{w.dtype}(0)", loops[0], f"    {loops[1]}", *(f"        {line}" for line in body), "return s"]


def _filter(w: _Writer) -> list[str]:
    window = w.random.choice(("a[k : k + len(out)]", "a[k : k + len(out)] * b[k : k + len(out)]", "b[k] * a[k + 1]"))
    update = w.random.choice((f"out += {window}", f"out[:] = out * 2 - {window}", f"out += {window} + out[0]"))
    return [
        "taps = min(len(a), 9) // 2",
        "out = b[taps:].copy()",
        "for k in range(taps):",
        f"    {update}",
        "return out",
    ]


def _scatter(w: _Writer) -> list[str]:
    place = f"t[k + {w.random.randint(-1, 2)}, int(b[i, j]) % 3 - {w.random.randint(0, 1)}]"
    body = (f"k = int(a[i, j]){w.random.choice(('', ' + 9'))}", f"{place} += 1", "t[k, 0] -= t[k - 1, 1]")
    loops = ["for i in range(a.shape[0]):", "    for j in range(a.shape[1]):"]
    start = f"t = np.zeros((len(a) % 5 + {w.random.choice((8, 18, 250))}, 3), np.int64)"
    return [start, *loops, *(f"        {line}" for line in body[: w.random.randint(2, 3)]), "return t"]


def _pixels(w: _Writer) -> list[str]:
    channels, dtype = w.random.randint(2, 4), w.random.choice(("uint8", "int8", "int16", "uint16"))

    def value(depth: int) -> str:
        if not depth:
            return f"int(p[i, j, {w.random.randrange(channels)}])"
        forms: tuple[str, ...] = (
            "({} + {})",
            "({} - {})",
            "({} * {})",
            "max({}, {})",
            "abs({})",
            "({} // 3)",
            "({} % 7)",
            "({} >> 2)",
        )
        forms += ("({} << 7)", "({} ^ {})", "({} * 300)", "({} if {} < limit else 9)", "(1 if {} == {} else -200)")
        return w.random.choice(forms).format(value(depth - 1), value(w.random.randrange(depth)))

    planes = ", ".join(
        f"({w.random.choice('ab')} > 0) * {w.random.randrange(70000)} + (b > 2) * 127" for _ in range(channels)
    )
    lines = [f"p = np.stack(({planes}), axis=-1).astype(np.{dtype})", "q = np.zeros(p.shape, np.uint8)"]
    lines += [f"limit = (len(a) - 8) * {w.random.choice((1, 5000, 2**33))}", "for i in range(a.shape[0]):"]
    stores = [f"        q[i, j, {k}] = {value(w.random.randint(1, 3))} & 255" for k in range(channels) if w.chance(0.9)]
    return [*lines, "    for j in range(a.shape[1]):", *stores, "        pass", "return p, q"]


def _masks(w: _Writer) -> list[str]:
    """Each selection is made by `key`, which is one mask, spelt again each time, or its indices."""
    part = ", ".join([":"] * (depth := w.random.randint(1, w.rank)) + ["0"] * (w.rank - depth))
    test = w.random.choice((f"a[{part}] > 1", f"c[{part}] < b[{part}]", f"(a[{part}] > 0) & (b[{part}] != 2)"))
    made = w.random.choice(("{}", "{}", "np.nonzero({})", "np.where({})", "np.nonzero(({})[1:])", "np.flatnonzero({})"))
    made = "{}" if depth > 1 and "flat" in made else made
    key = made.format(test) if w.chance(0.3) else "key"

    def picked() -> str:
        return f"{w.random.choice(('a', 'a', 'b', 'c', 'c', 'a[::-1]', 'b[:-1]' if w.chance(0.2) else 'b'))}[{key}]"

    def value() -> str:
        return w.combine([w.random.choice((picked(), picked(), "kept")) for _ in range(w.random.randint(1, 3))])

    def line() -> str:
        forms = (
            *[f"{picked()} {w.random.choice(('=', '=', '+='))} {value()}"] * 6,
            f"{picked()} = {value()} // ({picked()} + 1)",
            f"{picked()} = {w.random.choice(('kept[::-1]', 'len(kept)', 'kept[0]', 'np.arange(len(kept)) % 3'))}",
            f"seen.append(float(({value()} > 1).{w.random.choice(('sum', 'any', 'all', 'argmax'))}()))",
            *[f"seen.append(float(({value()}).{w.random.choice(('max', 'min'))}()))"] * 2,
            "kept[kept > 2] -= kept[kept > 2] * 2",
            f"{w.random.choice('abc')} += 1",
        )
        return w.random.choice(forms)

    body = [f"key = {made.format(test)}", f"kept = {picked()}", *(line() for _ in range(w.random.randint(1, 4)))]
    if w.chance(0.3):
        body = ["for _ in range(len(a) % 4):", *(f"    {one}" for one in body)]
    elif w.chance(0.2):
        body[-1:] = [w.random.choice(("if len(a) % 2:", "for _ in range(len(a) % 3):")), f"    {body[-1]}"]
    return ["c, seen = a + b, [0.0]", *body, "return c, seen"]


def _leftovers(w: _Writer) -> list[str]:
    """Variables that are read after the loops that set them, which may make no trip."""
    trips = w.random.choice(("a.shape[1]", "a.shape[1]", "len(a) % 3", "i % 3", "1, a.shape[1] - 1"))
    steps = (
        "last = a[i, j % a.shape[1]] * 2",
        "last = a[i, 0] + b[i, j % a.shape[1]]",
        "if a[i, j % a.shape[1]] > 2: break",
        "if b[i, 0] < j: continue",
        "if a[i, 0] < j: last = b[i, 0]",
        "if total < 9: total += a[i, j % a.shape[1]]",
        "total += a[i, 0]",
        "count = j + i",
    )
    inner = [f"    {line}" for line in w.random.sample(steps, w.random.randint(1, 3))]
    otherwise = w.random.choice(("j = -1", "last = b[i, 0]"))
    if w.chance(0.25):
        inner += ["else:", f"    {otherwise}"]
    uses = [f"b[i, -1] += {name} % 5" for name in ("j", "last", "count", "total") if w.chance(0.3)]
    body = [f"for j in range({trips}):", *inner, *uses]
    if w.chance(0.4):
        body.insert(0, "total = b[i, 0]")
    starts = [f"total = np.{w.dtype}(0)", "if len(a) % 2: last, count = total, 0"]
    if w.chance(0.5):
        starts.append("last, count, j = total, 3, 4")
    results = [name for name in ("i", "j", "last", "count", "total") if w.chance(0.35)]
    return [*starts, "for i in range(len(a)):", *(f"    {line}" for line in body), f"return {', '.join(results)}"]


def _rolling_rows(w: _Writer) -> list[str]:
    """A table of which only the latest rows are kept."""
    fresh = w.random.choice(("np.ones_like(prev)", "prev.copy()", "prev + 1", f"np.arange(m, dtype=np.{w.dtype})"))
    start, turn = "pass", w.random.choice(("prev, cur = cur, prev", "prev = cur.copy()", "prev[:] = cur"))
    if w.chance(0.4):
        start, turn = f"cur = {fresh}", w.random.choice(("prev = cur", "older, prev = prev, cur"))
    elif w.chance(0.2):
        turn = "older, prev, cur = prev, cur, older"
    third = w.random.choice(("prev[j - 1]", "prev[j + 1]", "older[j]", "cur[j]", "cur[j + 1]"))
    edges = w.random.sample(("cur[0] = i", "cur[0] += 1", "cur[-1] = prev[0]", "prev[0] -= 1", "b[i, 0] = cur[1]"), 2)
    sweep = f"for j in range({w.random.choice((1, 1, 2))}, m - {w.random.choice((1, 1, 2, 'i % 2'))}):"
    guard = "if a[i, j] > 0: " if w.chance(0.15) else ""
    step = f"    {guard}cur[j] = max(cur[j - 1], prev[j], {third}) - a[i, j - 1]"
    before = edges[:1] if w.chance(0.6) else []
    after = edges[1:] if w.chance(0.2) else []
    body = [start, *before, sweep, step, *after, turn]
    rows = [f"{row} = np.full(m, {k}, np.{w.dtype})" for k, row in enumerate(("older", "prev", "cur"))]
    lines, results = ["m = a.shape[1] + 2", *rows, "prev[0] = 7"], ["prev"]
    if w.chance(0.1):
        lines.append("first = prev")
        results.append("first")
    lines.append(f"for i in range({w.random.choice((0, 1))}, len(a)):")
    results += [row for row in ("cur", "older") if w.chance(0.3)]
    return [*lines, *(f"    {line}" for line in body), f"return {', '.join(results)}"]


def _rebinding(w: _Writer) -> list[str]:
    """Steps that make new arrays, or that read a row or column of what they overwrite."""
    steps = (
        *("u = u + v", "v = v - u * 2", "u, v = u + v, u - v", "u = np.minimum(u, b + t)", "v = u[::-1] + v", "v = u"),
        *("u = u - u[..., t : t + 1]", "u[...] = np.maximum(u, u[..., t : t + 1] + u[:1])", "u -= u[-1]"),
        *("b[...] += u", "a[...] = v", "w = u + 1; v = v + w - u; u = w"),
        f"w = u.copy(); {w.box('w', False)} = {w.stencil('u', 'u', 'v')}; u = w",
    )
    starts = ("a", "b", "a + 1", "b.copy()", "a[::-1]", "b[:1]")
    body = [part for step in w.random.sample(steps, w.random.randint(1, 3)) for part in step.split("; ")]
    lines, results = [f"u, v = {w.random.choice(starts)}, {w.random.choice(starts)}"], "u, v"
    if w.chance(0.15):
        lines.append("first = u")
        results += ", first"
    return [*lines, "for t in range(len(a) % 5):", *(f"    {one}" for one in body), f"return {results}"]


def _neighbours(w: _Writer) -> list[str]:
    """Stencils that are spelt with index arrays and padding."""
    indices = ("(i + 1) % len(a)", "i - 1", "i + 1", "-i", "i * 2 % 3", "np.minimum(i + 2, len(a) - 1)", "i // 2 - 1")
    terms = [f"{w.random.choice('ab')}[{w.random.choice(indices)}]" for _ in range(w.random.randint(0, 2))]
    terms += [w.box("p") for _ in range(w.random.randint(1, 3))]
    mode, into = (
        w.random.choice(("edge", "wrap", "reflect", "constant")),
        w.random.choice(("return", "return", "a +=", "b[...] =")),
    )
    return ["i = np.arange(len(a))", f"p = np.pad(a, {_MARGIN}, {mode!r})", f"{into} {w.combine(terms)}"]


def _gathers(w: _Writer) -> list[str]:
    """Look-ups and scatters through index arrays, which may be out of range."""
    indices: tuple[str, ...] = (
        "k",
        "k",
        "k + 1",
        "-k",
        "k % len(x)",
        "np.clip(k, 0, len(x) - 1)",
        "k[::-1]",
        "k.astype(np.uint8) // 2",
    )
    indices += ("k & 7", "np.clip(k - 1, 0, len(x) - 2) + 1", "np.minimum(k, 4)")

    def index() -> str:
        return w.random.choice(indices)

    def value() -> str:
        return w.combine([w.random.choice((f"x[{index()}]", f"np.take(x, {index()})", "b", "c")) for _ in range(2)])

    def line() -> str:
        forms = (
            *(f"c = {value()}", f"c = {value()}", f"c += {value()}", f"b[...] = {value()}", "k += 1", "x[0] = 3"),
            *(f"c = c + ({value()}).max()", f"c[1:] = ({value()})[:-1]", f"np.add.at(x, {index()}, 1)"),
            f"d = x[k]; c = c + d * x[k]{w.random.choice(('', '[::-1]', '[:1]', '.max()'))}; b[...] = d",
            f"np.add.at(x, {index()}, 1); np.subtract.at(x, {index()}, 2)",
            *(f"x[{index()}] = 2", f"c = c + x[({index()})[b > 1]].sum()", "c = c + 7 // (len(a) % 4)"),
            "x += np.bincount(k.ravel(), minlength=len(x))[: len(x)].astype(x.dtype)",
        )
        return w.random.choice(forms)

    body = [line() for _ in range(w.random.randint(1, 3))]
    if w.chance(0.3):
        body = ["for _ in range(len(a) % 4):", *(f"    {one}" for one in body)]
    table = f"x = np.arange(len(a) % 3 + {w.random.choice((0, 5, 7, 130))}).astype(a.dtype)"
    return [table, "k, c = (a > 0) * 2 + (a > 3) * 3 + (b > 2), a + 1", *body, "return c, x"]


def _assembled(w: _Writer) -> list[str]:
    """Temporaries that are put together from pieces or copies, or updated, and then read."""
    axis = w.random.randrange(w.rank)
    ends = [f"{name}[{':, ' * axis}{part}]" for name, part in (("b", "-1:"), ("a", ":2"), ("b", ":1"))]
    makes = (
        f"p = np.concatenate(({ends[0]}, a + 1, {w.random.choice(ends)}), {axis})",
        f"p = np.ones_like(a); {w.box('p')} = {w.stencil('a', 'b')}",
        f"p = np.pad(a, {w.random.choice(('1', '(0, 2)'))}, constant_values=3)",
        f"p = np.repeat(a, {w.random.choice(('2', '3', 'len(a) % 3'))}, {w.random.choice((axis, None))})",
        f"p = np.tile(a, {w.random.choice(('2', 'len(a) % 3'))})",
        "p = (a - b).ravel()",
        "p = a + b; p *= 2; p -= b",
        f"p = np.cumsum(a - b, {axis}, a.dtype)",
        "p = np.triu(a, len(a) % 3 - 1) + np.tril(b, 1)" if w.rank > 1 else "p = np.diff(a, prepend=b[:1])",
    )
    between = w.random.choice(("pass", "pass", "pass", "a += 1", "p[:1] = 4", "p += 1"))
    reads = ("p * 2", "p[1:] - p[:-1]", "p[..., 2:] + p[..., :-2]", "(p > 1).sum()", "(p + 1)[::-1] - p")
    return [*w.random.choice(makes).split("; "), between, f"return {w.random.choice(reads)}"]


def _pairs(w: _Writer) -> list[str]:
    """Work on the pairs of rows that a triangle lists."""
    side, shift = w.random.choice("ul"), w.random.choice(("1", "1", "0", "-1", "2", "len(a) % 3"))
    steps = ("d -= d // 3 * 3", "d = d * d", "d += b[j]", "d = (d.T + np.arange(len(d)) % 3).T")
    results = (
        *("d", "d * 2", "(d > 1).sum()", "(d[d > 2] > 3).sum()", "d[::-1] + 1", "i, d + 1", "len(d), d.max()"),
        "(d > 0).sum(axis=-1)",
    )
    lines = [
        "c = a + b",
        f"i, j = np.tri{side}_indices(min(len(a), 20), {shift})",
        f"d = a[i] - {w.random.choice('ab')}[j]",
    ]
    scatter = w.random.sample(("np.add.at(c, i, d)", "np.subtract.at(c, j, d)", "b[j] = d"), w.random.randint(0, 2))
    return [*lines, *w.random.sample(steps, w.random.randint(0, 2)), *scatter, f"return c, {w.random.choice(results)}"]


def _batch(w: _Writer) -> list[str]:
    """Passes over a table whose rows or columns need nothing of each other, unless one pass mixes them."""
    axis = w.random.randrange(2)
    s, along = ("s", "") if axis == 0 else ("s[:, None]", ":, ")
    steps = (
        *[f"t = np.cumsum(t - u, {axis}, a.dtype)", f"u = np.maximum.accumulate(t, {axis}) - u"] * 2,
        *(f"s = t.max({axis}) - s", f"s = np.minimum(s, (t + u).min({axis}))", f"t = t - {s}", f"u += t * {s}"),
        *(f"t[{along}1:] -= u[{along}:-1]", f"u[{along}:-2] += t[{along}2:]", f"t[{along}0] = s", "b[...] = t - u"),
        *("s = s[::-1] + s", "t = t + u[::-1, ::-1]", "s[0] = 1", f"u = u + t[{along}np.arange(a.shape[{axis}]) // 2]"),
    )
    body = w.random.sample(steps, w.random.randint(2, 5))
    if w.chance(0.4):
        body = [*body[:1], "for _ in range(len(a) % 4):", *(f"    {line}" for line in body[1:])]
    results = w.random.sample(("s", "t", f"u.max({axis})", f"(t - u).min({axis})", f"t[{along}-1].copy()"), 2)
    return [f"t, u, s = a + 1, b * 2, a.max({axis})", *body, f"return {', '.join(results)}"]


def _workspace(w: _Writer) -> list[str]:
    """Rows that share one scratch array, as marks, stamps, a list or a table, and that may leave something in it."""
    inner, last = w.random.choice(
        (
            ("count += int(t[k] == 0); t[k] = 1", "t[int(a[i, j]) % 7] = 0"),
            (f"count += int(t[k] != {(stamp := w.random.choice(('i', 'i + 1')))}); t[k] = {stamp}", "pass"),
            ("t[count] = k; count += int(k > 2)", f"k += int(t[j % (count + {w.random.randint(1, 2)})])"),
            (f"t[j + 1] = t[{w.random.choice(('j', '0', 'k % (j + 1)'))}] + k; count += int(t[j] % 2)", "pass"),
            ("t[j] = k", f"count += int(t[m - {w.random.randint(0, 1)} - j] > j % 7)"),
        )
    )
    ends = (
        *("b[i, 0] = count + k", "if count % 3 == 1: b[i, -1] = k", "total += count", "tally[count % 3] += 1"),
        *("if count > best: best, at = count, i", "if k % 2: found.append(count)", "total += 9 // (count + k - 40)"),
        "if count % 2: tally[at % 3] = i; at += 1",
        "for j in range(m): tally[i % 3] += a[i, j] > 0",
    )
    body = (
        *("count = k = 0", "for j in range(m):", f"    k = int(a[i, j]) % 7; {inner}"),
        *(f"for j in range({w.random.choice(('', '', 'int(i == 2), ', '1, '))}m):", f"    {last}"),
        *w.random.sample(ends, w.random.randint(1, 3)),
    )
    return [
        "m, total, best, at, found, tally = a.shape[1], 0, 0, 0, [0], np.zeros(3, np.int64)",
        f"t = np.full(m + 7, {w.random.choice((0, 0, 0, -1))})",
        "for i in range(len(a)):",
        *(f"    {line}" for line in body),
        "return total, best, at, found, tally",
    ]


def _segments(w: _Writer) -> list[str]:
    """Rows that each write their own part of an array, by a table of offsets, unless they stray from it."""
    steps = (
        *("x[j] = max(x[j], v) - 1", "x[k] = v; k += int(x[j] > 0)", "v = x[j - 1]", "if x[j] > 7: x[j + 1] = 0"),
        *("if x[j] == 0: b[i, 0] = 1", "if j > starts[i]: x[j - 1] = x[j]", "total += int(x[j] > 1)"),
    )
    starts = w.random.choice(("", "", "", "[::-1]", " // 2", " - 1", " % 50"))
    return [
        f"x, total, starts = np.append(a, a[:1]), 0, (np.arange(len(a) + 1) * a.shape[1]){starts}",
        "for i in range(len(starts) - 1):",
        f"    k, v = starts[i], np.{w.dtype}(i % 5)",
        "    for j in range(starts[i], starts[i + 1]):",
        *(f"        {line}" for line in w.random.sample(steps, w.random.randint(2, 4))),
        "return x, total",
    ]


def _recurrence(w: _Writer) -> list[str]:
    """A sequential loop, with costly work before or after what holds it back."""

    def costly(*values: str) -> str:
        x, y = (w.random.choice(values) for _ in range(2))
        return w.random.choice((f"np.sqrt(abs({x}) + 1.0) / (np.sqrt(abs({y}) * 1.0) + 2)", f"7.0 / float({x} + 8)"))

    steps = (
        *[f"v = v * 0.5 + x[{w.random.choice(('j', 'j', 'k'))}]"] * 3,
        *(f"out[j] = {costly('v', 'x[j]')} - {costly('v')}", f"out[j + 1] = {costly('v', 'k')}"),
        *(f"top = max(top, {costly('v')} + {costly('v', 'y[j]')})", f"k = int({costly('x[j]', 'y[j]')}) % 3"),
        *(f"tally[int({costly('x[j]', 'y[j + 1]')})] += 1", "x[j] = x[j + 1] - y[j]", "y[j + 1] = k"),
        *("if v > 7: v = 0.0", "if y[j] > 7: continue", "if tally[0] > 40: break"),
    )
    return [
        "v, top, k, tally, out = 1.0, 0.0, 0, np.zeros(6), np.zeros(a.size)",
        "x, y = a.ravel().astype(np.float64), b.ravel().astype(np.float64)",
        "for j in range(len(x) - 1):",
        *(f"    {line}" for line in w.random.sample(steps, w.random.randint(2, 5))),
        "return v, top, k, tally, out, x, y",
    ]


def _searches(w: _Writer) -> list[str]:
    """Walks that data steers, one for each element. Each step moves on, so they end."""
    head = w.random.choice(("while k < len(x):", "while k < len(x) and x[k] != v:", "for _ in range(3):"))
    step = w.random.choice(("k = 2 * k + (1 if v < x[k] else 2)", "k += 1 + k + int(x[k] > v) * int(x[k - 1] > 0)"))
    extras = ("depth += 1", "if x[k // 2] == v + 1: break", "seen = x[k // 3]", "if depth > 4: depth = 0; break")
    walk = ["k = t", head, f"    {step}", *(f"    {line}" for line in w.random.sample(extras, w.random.randint(0, 2)))]
    if w.chance(0.2):
        walk.append("else: depth += 9")
    walk.append("depth += k")
    if w.chance(0.3):
        walk = ["for t in range(len(a) % 3 + 1):", *(f"    {line}" for line in walk)]
    ends = ("out[i] = depth", "total += depth", "y[i] = seen", "x[0] = v")
    # Searches whose results may meet take turns, and the others share vectors.
    if w.chance(0.6):
        walk.append("out[depth % len(out)] += int(seen > 0) + 1")
    body = ("v, seen, depth, t = y[i], y[0], 0, 0", *walk, *w.random.sample(ends, 1))
    start = "x, y, out, total = a.ravel().copy(), b.ravel().copy(), np.zeros(b.size, np.int64), 0"
    return [start, "for i in range(len(y)):", *(f"    {line}" for line in body), "return out, total, y"]


def _columns_again(w: _Writer) -> list[str]:
    """Sweeps that walk down each column in turn."""
    name = w.random.choice("ac")
    steps = (
        *(f"r[i] = max(r[i], {name}[i, j] - s) - 1", f"{name}[i, j] = min({name}[i, j - 1], s + r[i])"),
        *(f"r[i] -= {name}[i, 0] > s", f"r[i] += np.sqrt(np.sqrt(i + 1.0)) > {name}[i, j]"),
    )
    ends = (f"{name}[j % len(a), -1] = s", "b[0, j] = s", "if s > 9: break", "r[j] = s")
    body = (
        *("s = r[0]", "for i in range(len(a)):", f"    s = max(s, {name}[i, j] - r[i])"),
        *(f"for i in range({w.random.choice(('', 'j, '))}len(a)):", f"    {w.random.choice(steps)}"),
        *w.random.sample(ends, w.random.randint(0, 2)),
    )
    loops = ("for _ in range(len(a) % 10):", "    for j in range(a.shape[1]):")
    return ["c, r = a + b, np.ones(len(a), a.dtype)", *loops, *(f"        {line}" for line in body), "return c, r"]


_MORE = (
    _batch,
    _batch,
    _workspace,
    _workspace,
    _segments,
    _recurrence,
    _searches,
    _columns_again,
    _scratch,
    _scratch,
    _seldom,
    _seldom,
    _pivoted,
    _sweeps,
    _history,
    _row_by_row,
    _row_by_row,
    _triangle,
    _filter,
    _scatter,
    _pixels,
    _masks,
    _masks,
    _leftovers,
    _rolling_rows,
    _rebinding,
    _neighbours,
    _gathers,
    _assembled,
    _pairs,
)
