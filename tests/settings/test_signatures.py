"""Any text gives signatures or a located error."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelbuild.core.errors import BuildError
from kernelbuild.core.signature import spell
from kernelbuild.settings.signatures import parse_signatures

TYPES = {"T": ["f32", "f64"], "Unused": ["int", "float"]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", [""]),
        ("f64[:, ::1], f32[:,3] ,int,", ["f64[:, ::1], f32[:, 3], int"]),
        ("bool, bool_, np.bool_, np.bool, bool[:]", ["bool, bool_, bool_, bool_, bool[:]"]),
        ("F64[()], uint8, Float32, float[:], c128", ["f64[()], uint8, f32, f64[:], c128"]),
        ("None, 'wrap', \"a, b\", str", ["None, 'wrap', 'a, b', str"]),
        ("(int, int), (int,), (int), ()", ["(int, int), (int,), int, ()"]),
        (
            "f32[:] | None, (int | float, int)",
            [f"{a}, ({b}, int)" for a in ("f32[:]", "None") for b in ("int", "float")],
        ),
        ("T[:], T", ["f32[:], f32", "f64[:], f64"]),
        ("int | int", ["int"]),
    ],
)
def test_spellings(text, expected):
    assert [spell(signature) for signature in parse_signatures(text, TYPES)] == expected


@pytest.mark.parametrize(
    ("text", "culprit", "advice"),
    [
        ("int, i8[:]", "i8", "`int8` for 8 bits, or `i64` for 8 bytes"),
        ("u8", "u8", "`uint8` for 8 bits, or `u64` for 8 bytes"),
        ("f8[:]", "f8", "write `f64`"),
        ("flaot32", "flaot32", "did you mean `float32`"),
        ("U[:]", "U", "type variable"),
        ("f64[::2]", "2", "contiguous"),
        ("f64[::1, ::1]", "1", "only one axis"),
        ("f64[]", "]", "an axis"),
        ("f64[:] int", "int", "expected `,`"),
        ("f64(f64[:])", "(", "no return type"),
        ("str[:]", "[", "cannot hold"),
    ],
)
def test_errors_point_at_their_cause(text, culprit, advice):
    with pytest.raises(BuildError) as caught:
        parse_signatures(text)
    at = caught.value.at
    assert at.text[at.column : at.end_column] == culprit
    assert advice in str(caught.value)


@pytest.mark.parametrize("text", ["int | float, " * 60, "(" * 5000, "f64[" + "9" * 5000 + "]"])
def test_sizes_are_limited(text):
    with pytest.raises(BuildError):
        parse_signatures(text)


PIECES = ["f64", "int", "T", "None", "'a'", "[", "]", "(", ")", ":", "::1", ",", "|", "3", " ", "'", "\n", "²"]


@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_is_read_back_or_refused(text):
    try:
        signatures = parse_signatures(text, TYPES)
    except BuildError as error:
        assert error.at is not None
    else:
        assert all(parse_signatures(spell(one)) == (one,) for one in signatures if "\\" not in spell(one))
