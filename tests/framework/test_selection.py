import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerncheck.framework.declare.collect import collect
from kerncheck.framework.declare.selection import Selection, parse_ids
from kerncheck.framework.model.errors import UsageError


def below_ten(text):
    return [number for span in parse_ids(text) for number in span[:10] if number < 10]


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("7,3", [3, 7]),
        ("3-5", [3, 4, 5]),
        ("3,...,5", [3, 4, 5]),
        ("...,2", [0, 1, 2]),
        ("8,...", [8, 9]),
        ("1, 3, ..., 5, 8", [1, 3, 4, 5, 8]),
        ("2-4,3,4-5", [2, 3, 4, 5]),
    ],
)
def test_id_lists(text, ids):
    assert below_ten(text) == ids


@pytest.mark.parametrize("text", ["", "word", "3...7", "7,...,3", "7-3", "-1", "1,,2", "1.5"])
def test_bad_id_lists(text):
    with pytest.raises(UsageError, match="--filter-id"):
        parse_ids(text)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9), st.sampled_from(["-", ",...,"])), min_size=1))
def test_an_id_list_is_the_union_of_its_ranges(ranges):
    text = ",".join(f"{min(a, b)}{dash}{max(a, b)}" for a, b, dash in ranges)
    assert below_ten(text) == sorted({number for a, b, _ in ranges for number in range(min(a, b), max(a, b) + 1)})


@given(st.text("0123456789,.- x"))
def test_any_text_is_read_or_refused(text):
    with contextlib.suppress(UsageError):
        assert parse_ids(text)


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ({}, [2, 3, 6, 7]),
        ({"mode": "nightly"}, [4, 5, 6, 7]),
        ({"mode": "all"}, [2, 3, 4, 5, 6, 7]),
        ({"mode": "disabled"}, [0, 1]),
        ({"filter": "N=1"}, [3, 7]),
        ({"exclude": ("^ALL", "N=0")}, [3]),
        ({"filter_id": "3-6"}, [3, 6]),
        ({"cases": ("NIGHTLY@N=1", "DISABLED@N=0")}, [0, 5]),
    ],
)
def test_selection(project, options, ids):
    path = project.write("for mode in DatasetMode: test_case(mode.name, mode, make('N', [0, 1]))(lambda n: 0)")
    assert list(Selection(**options).ids(collect([str(path)]))) == ids
