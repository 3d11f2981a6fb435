import builtins
import dataclasses
import functools
import itertools
from collections import namedtuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerncheck.core import DataLayout, DataType, Size2D, TensorShape
from kerncheck.framework import combine, concat, make, table, zip
from kerncheck.framework.declare.columns import label, parameter_name
from kerncheck.framework.model.errors import UsageError

values = st.lists(st.sampled_from([0, 1, 2, "1", "1#2", "a:C0=b", 0.5]), min_size=1, max_size=3)


@st.composite
def expressions(draw, columns, depth=2):
    """A dataset, and its rows as plain lists compute them."""
    kind = draw(st.sampled_from(["leaf", "combine", "zip", "concat", "filter"])) if depth else "leaf"
    if kind in ("combine", "zip") and len(columns) > 1:
        cut = draw(st.integers(1, len(columns) - 1))
        (a, a_rows), (b, b_rows) = (draw(expressions(part, depth - 1)) for part in (columns[:cut], columns[cut:]))
        if kind == "combine":
            return a * b, [x + y for x, y in itertools.product(a_rows, b_rows)]
        return zip(a, b, strict=False), [x + y for x, y in builtins.zip(a_rows, b_rows, strict=False)]
    if kind == "concat":
        (a, a_rows), (b, b_rows) = (draw(expressions(columns, depth - 1)) for _ in range(2))
        return a + b, a_rows + b_rows
    if kind == "filter":
        source, rows = draw(expressions(columns, depth - 1))
        return source.filter(lambda **row: row[columns[0].lower()] != 0), [row for row in rows if row[0] != 0]
    rows = list(builtins.zip(*(draw(values) for _ in columns), strict=False))
    if len(columns) > 1:
        return table(columns, rows), rows
    if draw(st.booleans()):
        return make(columns[0], range(len(rows))), [(number,) for number in range(len(rows))]
    return make(columns[0], [value for (value,) in rows]), rows


@given(expressions(["C0", "C1", "C2"], depth=3))
def test_an_expression_has_the_rows_of_its_model_under_unique_names(expression):
    dataset, rows = expression
    assert (len(dataset), list(dataset)) == (len(rows), rows)
    named = [dataset.row(index) for index in range(len(rows))]
    assert [row.values for row in named] == rows
    assert len({row.unique_labels for row in named}) == len(rows)
    for row in named:
        assert dataset.find(row.labels) == [index for index, other in enumerate(named) if other.labels == row.labels]


def test_a_huge_product_is_never_expanded():
    dataset = combine(make("A", range(10**9)), make("B", range(10**9)))
    assert (len(dataset), dataset[-1], dataset[10**9 + 7]) == (10**18, (10**9 - 1,) * 2, (1, 7))
    assert dataset.find(("5", "6")) == [5 * 10**9 + 6]
    with pytest.raises(UsageError, match="at most"):
        len(dataset * make("C", range(100)))
    with pytest.raises(UsageError, match="filter reads at most"):
        len(dataset.filter(lambda a: a))


def test_a_filter_scans_once_and_only_when_needed():
    seen = []
    dataset = zip(make("A", range(4)).filter(lambda a: seen.append(a) or a % 2), make("B", [5, 6]))
    assert seen == []
    assert list(dataset) == list(dataset) == [(1, 5), (3, 6)]
    assert seen == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("given_values", "count"),
    [(3, 1), ("abc", 1), (TensorShape(2, 3), 1), (Size2D(1, 2), 1), (namedtuple("P", "x y")(1, 2), 1), (None, 1),
     (DataLayout, 2), (range(0, 5, 2), 3), (range(3, 0, -1), 3), (np.arange(4), 4), ([(1, 2)], 1)],
)  # fmt: skip
def test_make(given_values, count):
    assert len(make("A", given_values)) == count


@pytest.mark.parametrize("ambiguous", [(1, 2), {1: 2}, {1}, iter([1]), np.eye(2), np.array(1), {1: 2}.values()])
def test_make_refuses_what_could_be_one_value_or_several(ambiguous):
    with pytest.raises(UsageError, match=r"\[value\].*list\(values\)"):
        make("A", ambiguous)


def test_rows_cannot_be_changed():
    items = [np.zeros(2), (np.zeros(2),)]
    dataset = make("A", items)
    items.clear()
    assert not dataset[0][0].flags.writeable
    assert not dataset[1][0][0].flags.writeable


def test_rename_lets_a_table_be_used_twice():
    sizes = make("Size", [1, 2])
    assert (sizes * sizes.rename(Size="Other")).columns == ("Size", "Other")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: zip(make("A", [1, 2]), make("B", [1])), "A has 2, B has 1"),
        (lambda: zip([1], [2]), "builtins.zip"),
        (lambda: combine(), "takes datasets"),
        (lambda: concat(make("A", 1), make("B", 1)), "same columns"),
        (lambda: make("InputInfo", 1) * make("input_info", 2), "appears twice"),
        (lambda: make("Rng", 1), "reserved"),
        (lambda: make("Two words", 1), "identifier"),
        (lambda: table(["A", "B"], [(1, 2), (3,)]), "row 2"),
        (lambda: make("A", 1).rename(B="C"), "no column B"),
        (lambda: make("A", 1).filter(lambda b: b), "`b` of the filter"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(UsageError, match=message):
        build()


@pytest.mark.parametrize(
    ("column", "parameter"),
    [
        ("InputInfo", "input_info"),
        ("In", "in_"),
        ("ROIS", "rois"),
        ("Input1Info", "input1_info"),
        ("ROIInfo", "roi_info"),
    ],
)
def test_parameter_names(column, parameter):
    assert parameter_name(column) == parameter


@dataclasses.dataclass
class Tile:
    rows: int
    kind: type


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (False, "false"),
        (0.5, "0.500000"),
        (1e-9, "1e-09"),
        (np.float32(0.1), "0.100000"),
        (np.int64(3), "3"),
        (DataType.F32, "F32"),
        ([1.0] * 6, "[1.000000, 1.000000, 1.000000, 1.000000, 1.000000, ...]"),
        (np.float16, "float16"),
        (np.dtype("float32"), "float32"),
        (np.exp, "exp"),
        (functools.partial(np.clip, a_min=0), "clip(a_min=0)"),
        (np.zeros((3, 4), np.uint8), "uint8[3x4]"),
        (Tile(4, np.int8), "{rows=4,kind=int8}"),
        (frozenset("cab"), "{a, b, c}"),
        (object(), "object"),
        ("two\nlines", r"'two\nlines'"),
    ],
)
def test_labels(value, text):
    assert label(value) == text


@given(st.floats(allow_nan=False))
def test_a_float_reads_back_equal(number):
    assert float(label(number)) == number
