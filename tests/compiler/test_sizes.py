"""Symbolic sizes against plain integers, and against the executor's evaluator."""

import json
import math
import operator
import random
import subprocess

import pytest

from onnxide.compiler.segment import Expressions
from onnxide.ir import guards, symbolic
from onnxide.ir.context import Context, Options, tracing
from onnxide.ir.symbolic import MAX_EXACT, OPERATIONS, Expr, symbol
from onnxide_build.node import runtime_node
from onnxide_build.shell import ROOT

A, B, C = SYMBOLS = symbol(0), symbol(1), symbol(2, -50, 50)

# An operation, its arguments and its result, for both languages.
VECTORS = [
    ("add", (2**52, 1), 2**52 + 1),
    ("mul", (2**31 - 1, -(2**21)), -(2**52) + 2**21),
    ("div", (-7, 2), -4),
    ("div", (7, -2), -4),
    ("div", (7, 0), 0),
    ("div", (MAX_EXACT, 2**32), 2**21 - 1),
    ("mod", (-7, 2), 1),
    ("mod", (7, -2), -1),
    ("mod", (7, 0), 0),
    ("mod", (-1, 2**32), 2**32 - 1),
    ("mod", (-MAX_EXACT, 2**32), 1),
    ("min", (-1, 0), -1),
    ("max", (-1, 0), 0),
    ("positive", (0,), 0),
    ("positive", (1,), 1),
    ("zero", (0,), 1),
    ("select", (0, 4, 5), 5),
    ("select", (1, 4, 5), 4),
    ("real", (3,), 3),
    ("below", (0.5, 0.75), 1),
    ("below", (math.nan, 1), 0),
    ("same", (math.inf, math.inf), 1),
    ("same", (math.nan, math.nan), 0),
    ("down", (-1e300,), -1e300),
    ("down", (-0.5,), -1),
    ("up", (math.inf,), math.inf),
    ("nearest", (2.5,), 2),
    ("nearest", (-3.5,), -4),
    ("nearest", (0.49999999999999994,), 0),
    ("quotient", (1, 3), 1 / 3),
    ("quotient", (-1, 0), -math.inf),
    ("quotient", (0, 0), math.nan),
    ("sqrt", (2,), 2**0.5),
    ("sqrt", (-1,), math.nan),
    ("round32", (0.1,), 0.10000000149011612),
    ("round32", (2**24 + 1,), 2**24),
    ("round32", (1e39,), math.inf),
    ("floor", (-0.5,), -1),
    ("floor", (math.nan,), 0),
    ("ceil", (-0.5,), 0),
    ("ceil", (math.inf,), MAX_EXACT),
    ("trunc", (-1.9,), -1),
    ("trunc", (-1e300,), -MAX_EXACT),
    ("bits32", (-2.0,), 0xC0000000),
    ("bits32", (1e39,), 0x7F800000),
    ("low64", (0.1,), 0x9999999A),
    ("high64", (-0.1,), 0xBFB99999),
]

# Each with what it means for plain integers.
STEPS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (operator.floordiv, OPERATIONS["div"]),
    (operator.mod, OPERATIONS["mod"]),
    (symbolic.minimum, min),
    (symbolic.maximum, max),
    (symbolic.less, operator.lt),
    (symbolic.less_equal, operator.le),
    (symbolic.equal, operator.eq),
    (lambda a, b: symbolic.select(symbolic.less(a, 3), a, b), lambda a, b: a if a < 3 else b),
]


def random_expressions(seed):
    """Values for the symbols, and expressions of them with what each must come to."""
    chance = random.Random(seed)
    values = [chance.choice([0, 1, 2, 7, 12]), chance.randrange(40), chance.randint(-50, 50)]
    made = [*zip(SYMBOLS, values, strict=True)] * 3 + [(n, n) for n in (-3, -1, 0, 1, 2, 4, 6)]
    while len(made) < 60:
        (a, x), (b, y), (symbolic, plain) = *chance.choices(made, k=2), chance.choice(STEPS)
        dividing = symbolic in (operator.floordiv, operator.mod)
        # A quotient that cancels, as a * b // b does, takes its divisor not to be zero.
        if abs(plain(x, y)) < 10_000 and not (dividing and y == 0):
            made.append((symbolic(a, b), int(plain(x, y))))
    return values, made


def in_javascript(tables):
    """The executor's values for each pair of rows and symbols."""
    script = f"""
        import {{ readFileSync }} from "node:fs";
        import {{ evaluate }} from "{(ROOT / "web/executor/plan/expressions.js").as_uri()}";
        const tables = JSON.parse(readFileSync(0, "utf8"));
        console.log(JSON.stringify(tables.map((table) => Array.from(evaluate(...table), String))));
    """
    command = [runtime_node(), "--input-type=module", "--eval", script]
    output = subprocess.check_output(command, input=json.dumps(tables), text=True)
    return [[float(value) for value in values] for values in json.loads(output)]


def test_both_languages_give_the_listed_results():
    assert {op for op, _, _ in VECTORS} == set(OPERATIONS)
    tables = []
    for op, arguments, _ in VECTORS:
        table = Expressions()
        row = (op, *map(table.add, arguments))
        tables.append(([*table.rows, row], []))
    for (op, arguments, expected), values in zip(VECTORS, in_javascript(tables), strict=True):
        exactly = pytest.approx(expected, rel=0, abs=0, nan_ok=True)
        assert OPERATIONS[op](*arguments) == exactly, (op, arguments)
        assert values[-1] == exactly, (op, arguments)


def test_simplified_expressions_keep_their_value_and_bounds_in_both_languages():
    tables, wanted = [], []
    for seed in range(200):
        values, made = random_expressions(seed)
        known, table = dict(zip(SYMBOLS, values, strict=True)), Expressions()
        for size, expected in made:
            low, high = symbolic.bounds(size)
            assert low <= guards.evaluate(size, known) == expected <= high, seed
        wanted.append({table.add(size): expected for size, expected in made})
        tables.append((table.rows, values))
    for values, expected in zip(in_javascript(tables), wanted, strict=True):
        assert {row: values[row] for row in expected} == expected


def test_equal_sizes_are_one_object():
    assert A + B is B + A
    assert (A + 1) * (A - 1) is A * A - 1
    assert (A * B * 384) // (B * 12) is A * 32
    assert (A * B + A) // (B + 1) is A
    assert (A - 3) // 2 + 1 is (A - 1) // 2
    assert symbolic.minimum(A + B, A) is A
    assert (A + B - A - B, (4 * A + 6) % 4, symbolic.less(-1, A)) == (0, 2, 1)
    assert symbolic.exact_quotient(A * 6, 4) is None
    assert isinstance(symbolic.maximum(C, 0), Expr)


@pytest.mark.parametrize("misuse", [int, bool, range, lambda size: size < 1])
def test_a_size_cannot_be_pinned_by_accident(misuse):
    with pytest.raises(TypeError):
        misuse(A)


def test_only_decisions_leave_guards():
    with tracing(Context(Options(), {A: 5, B: 2})) as context:
        assert guards.present(A * B) == 10 and guards.decide(symbolic.less(-1, A))
        assert not context.guards
        assert not guards.decide(symbolic.less(A, B))
        assert guards.specialize(B, "the test asks") == 2
    assert context.guards == {symbolic.less(A, B): False, symbolic.equal(B, 2): True}
