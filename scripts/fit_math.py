"""Derive the vector math library's polynomials: run this from the repository's root, then `ruff format`."""

from pathlib import Path

import mpmath as mp

mp.mp.dps = 80
root = mp.sqrt
TINY = mp.mpf("1e-30")
QUARTER = (TINY, (mp.pi / 4 * 1.01) ** 2)


def scaled_erfc(t: mp.mpf) -> mp.mpf:
    a = 3 * (1 + t) / (1 - t)
    return (1 + 2 * a) * mp.exp(a * a) * mp.erfc(a) - 1


# Name: what it approximates, the function, its interval, and the number of terms for each width.
FITS = {
    "EXP": ("(exp(r) - 1 - r) / r**2", lambda r: (mp.expm1(r) - r) / r**2, (-0.3467, 0.3468), {32: 5, 64: 11}),
    "LOG": ("(log(1 + f) - f) / f**2", lambda f: (mp.log1p(f) - f) / f**2, (-0.293, 0.4143), {32: 9}),
    "ATANH": (
        "2 * (atanh(s) / s - 1) / z",
        lambda z: 2 * (mp.atanh(root(z)) / root(z) - 1) / z,
        (TINY, 0.02944),
        {64: 7},
    ),
    "SIN": ("(sin(s) / s - 1) / z", lambda z: (mp.sin(root(z)) / root(z) - 1) / z, QUARTER, {32: 3, 64: 6}),
    "COS": ("(cos(s) - 1) / z", lambda z: (mp.cos(root(z)) - 1) / z, QUARTER, {32: 4, 64: 7}),
    "ERF": ("erf(s) / s - 1", lambda z: mp.erf(root(z)) / root(z) - 1, (TINY, 1), {32: 7, 64: 13}),
    "ERFC": (
        "(1 + 2 * a) * exp(a * a) * erfc(a) - 1, of (a - 3) / (a + 3)",
        scaled_erfc,
        (-0.72, 0.81),
        {32: 10, 64: 23},
    ),
    "ATAN": ("(atan(s) / s - 1) / z", lambda z: (mp.atan(root(z)) / root(z) - 1) / z, (TINY, 1), {32: 9, 64: 21}),
}


def pieces(value: mp.mpf, bits: int, count: int) -> tuple[float, ...]:
    """Floats that sum to the value. All but the last are short, so their products with small integers are exact."""
    found = []
    for _ in range(count - 1):
        with mp.workprec(bits):
            found.append(+value)
        value -= found[-1]
    return tuple(map(float, [*found, value]))


def main() -> None:
    lines = ['"""Written by scripts/fit_math.py. Keys are widths in bits; highest terms come first; z is s**2."""']
    for name, (meaning, function, interval, terms) in FITS.items():
        fits = {bits: tuple(map(float, mp.chebyfit(function, interval, n, asc=False))) for bits, n in terms.items()}
        lines += ["", f"# {meaning}", f"{name} = {fits}"]
    lines += ["", "# Constants in pieces"]
    for name, value, count in (("LN2", mp.log(2), 2), ("LOG10_2", mp.log10(2), 2), ("HALF_PI", mp.pi / 2, 4)):
        lines.append(f"{name} = { ({32: pieces(value, 11, count), 64: pieces(value, 33, count)}) }")
    Path("kernelbuild/core/library/vector_math/coefficients.py").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
