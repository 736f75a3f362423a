"""Random control flow over ints, arrays, lists and None, against plain Python."""

import os
import random
import runpy

import numpy as np
import pytest

PROGRAMS = int(os.environ.get("KERNELBUILD_FUZZ_PROGRAMS", "30"))


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters = 0

    def pick(self, *templates):
        """One of some templates, in which I is an int, C a condition, A an array, and i and a are variables."""
        fill = {"I": self.integer, "C": self.condition, "A": self.array}
        fill |= {"i": lambda: self.random.choice("pqr"), "a": lambda: self.random.choice("uv")}
        pieces = self.random.choice(templates).split("$")
        return pieces[0] + "".join(fill[piece[0]]() + piece[1:] for piece in pieces[1:])

    def integer(self):
        leaves = ("$i", "$i", "$i", "n", "1", "2", "len($a)", "len(s)", "int($a.sum())", "(o or 0)", "t[0]", "t[1]")
        return self.pick(*leaves, "($I + $I) % 7", "($I if $C else $I)", "min($I, 3)", "sum(k for k in s if k > $i)")

    def condition(self):
        return self.pick("$I < $I", "$i % 2", "n > 1", "s", "o is None", "($C and $C)", "(not $C or $C)", "$i in s")

    def array(self):
        return self.pick("$a", "$a[1:]", "$a[::-1]", "x", "($a + $i)", "np.arange($i % 4)", "($a if $C else $a[::2])")

    def block(self, depth, in_loop):
        lines = [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth, in_loop)]
        if self.random.random() < 0.3:
            lines.append(self.pick("return $I, $A", *["break", "continue"] * 2 * in_loop))
        return ["    " + line for line in lines]

    def statement(self, depth, in_loop):
        kind = self.random.choice(["simple"] * 3 + ["if", "if", "for", "while"] * (depth > 0))
        if kind == "simple":
            numbers = ("$i = $I", "$i += 1", "p, q = q, $I", "t = (t[1], $I)", "o = $I", "o = None")
            arrays = ("$a = $A", "u, v = v, u", "$a[:1] += $I", "$a += 1")
            return [
                self.pick(*numbers, *arrays, "s.append($I % 5)", "s = s[1:]", "s = [$I]", "$i = s.pop() if s else 0")
            ]
        if kind == "if":
            head = [self.pick("if $C:"), *self.block(depth - 1, in_loop)]
        elif kind == "for":
            source = self.pick("range(n)", "range(2)", "(1, $i)", "range($i % 3, -1, -1)", "s[:2]")
            head = [self.pick(f"for $i in {source}:"), *self.block(depth - 1, True)]
        else:
            self.counters += 1
            name = f"c{self.counters}"
            head = [f"{name} = 0", self.pick(f"while {name} < 3 and $C:"), f"    {name} += 1"]
            head += self.block(depth - 1, True)
        return head + (["else:", *self.block(depth - 1, in_loop)] if self.random.random() < 0.4 else [])

    def program(self):
        start = "p, q, r, o, s, t, u, v = 0, n, 1, None, [], (0, 1), x, x * 2"
        body = [start, *(line for _ in range(3) for line in self.statement(3, False)), "return p + q + len(s), u"]
        # As a helper, its returns meet in one value.
        outer = "def outer(x, n):\n    count, array = f(x, n)\n    return count, array\n"
        return "import numpy as np\n" + outer + "def f(x, n):\n" + "".join(f"    {line}\n" for line in body)


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_program(same, tmp_path, seed):
    path = tmp_path / "program.py"
    path.write_text(Writer(seed).program())
    same(runpy.run_path(str(path))["outer" if seed % 2 else "f"], *((np.arange(4), n) for n in range(4)))
