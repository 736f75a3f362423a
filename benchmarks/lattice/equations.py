"""The equations, as pairs of SymPy expressions, on any kind of field that is indexed as `field[offsets](index)`."""

from itertools import product

import sympy

DIRECTIONS = sorted((c for c in product((0, 1, -1), repeat=3) if sum(map(abs, c)) < 3), key=lambda c: sum(map(abs, c)))
WEIGHTS = [sympy.Rational(1, (3, 18, 36)[sum(map(abs, c))]) for c in DIRECTIONS]
OPPOSITE = [DIRECTIONS.index(tuple(-k for k in c)) for c in DIRECTIONS]


def stream_and_collide(src, dst):
    """Pull each population from upstream, and relax it towards equilibrium at the rate omega."""
    omega, rho, speed = sympy.symbols("omega rho speed")
    u, f = sympy.symbols("u:3"), [src[tuple(-k for k in c)](q) for q, c in enumerate(DIRECTIONS)]
    steps = [(rho, sum(f))]
    steps += [(u[axis], sum(c[axis] * f[q] for q, c in enumerate(DIRECTIONS)) / rho) for axis in range(3)]
    steps.append((speed, 1 - sympy.Rational(3, 2) * sum(part**2 for part in u)))
    for q, c in enumerate(DIRECTIONS):
        along = sum(k * part for k, part in zip(c, u, strict=True))
        equilibrium = WEIGHTS[q] * rho * (speed + 3 * along + sympy.Rational(9, 2) * along**2)
        steps.append((dst[0, 0, 0](q), f[q] + omega * (equilibrium - f[q])))
    return steps


def diffuse(old, new):
    neighbours = sum(old[c] for c in DIRECTIONS[1:7])
    return [(new[0, 0, 0], old[0, 0, 0] + sympy.Symbol("alpha") * (neighbours - 6 * old[0, 0, 0]))]
