"""Formulas for dynamic sizes. Python's own arithmetic on numbers gives the expected values."""

import operator
import random

import pytest

from graphscope.ir.binding import SizeBinding, resolve_shapes
from graphscope.ir.sizes import Formula, larger, parse_size, smaller
from graphscope.ir.types import Type, format_shape

OPERATIONS = [
    (operator.add, operator.add),
    (operator.mul, operator.mul),
    (operator.floordiv, operator.floordiv),
    (smaller, min),
    (larger, max),
]


@pytest.mark.parametrize("seed", range(20))
def test_a_formula_read_back_from_its_name_gives_what_numbers_do(seed):
    rng = random.Random(seed)
    sizes = {name: rng.randint(1, 300) for name in ("h", "w", "p2o.Dim.1", "class")}
    pool = [(Formula.named(name), size) for name, size in sizes.items()]
    pool += [(number, number) for number in (1, 2, 3, 8)]
    for _ in range(60):
        (a, x), (b, y), (symbolic, plain) = *rng.choices(pool, k=2), rng.choice(OPERATIONS)
        if y and len(str(result := symbolic(a, b))) < 100:
            pool.append((result, plain(x, y)))
            assert parse_size(str(result), sizes.__getitem__) == plain(x, y), str(result)


@pytest.mark.parametrize(
    ("text", "simplest"),
    [
        ("((h-1)//2+1+1)//2", "(h+3)//4"),
        ("b*s*384//(b*12*s)", "32"),
        ("(past + s) - past", "s"),
        ("Min(512, s)", "min(s,512)"),
        ("max(s, s+1)", "s+1"),
    ],
)
def test_formulas_are_simplified(text, simplest):
    assert str(parse_size(text)) == simplest


@pytest.mark.parametrize(
    "text", ["__import__('os').abort()", "2**99**99", "(" * 300, "a\0", "-1", "batch size", "s/2"]
)
def test_other_text_is_one_name_and_is_never_evaluated(text):
    assert parse_size(text).names == {text}


def test_a_binding_has_defaults_and_follows_what_is_known():
    declared = {
        "ids": ("batch", "seq_len"),
        "mask": ("batch", "past + seq_len"),
        "x": (None, 3, "?", "?"),
    }
    assert SizeBinding.of(declared).short_text() == "B=1 S=16 P=16 N=1 H=64 W=64"
    binding = SizeBinding.of(declared, {"ids": (2, 128)})
    assert binding.bytes_of(Type("float16", ("batch", "past + seq_len"))) == 2 * 2 * 144
    assert binding.shape_text(("batch", "past + seq_len", 8)) == "B×(P+S)×8"
    assert binding.bytes_of(Type("float32", ("found",))) is None


def test_a_size_given_by_name_reaches_every_input_and_formula():
    declared = {"ids": ("batch", "seq"), "mask": ("batch", "past + seq"), "x": (None, 3)}
    assert resolve_shapes(declared, {"seq": (128,)}) == {
        "ids": ("batch", 128),
        "mask": ("batch", "past+128"),
    }
    assert resolve_shapes(declared, {"x_dim0": (5,)}) == {"x": (5, 3)}


def test_a_shape_is_never_mistaken_for_a_number():
    assert [format_shape(shape) for shape in [(36,), (2, 3), ()]] == ["[36]", "2×3", "scalar"]
