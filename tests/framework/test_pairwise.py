import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerncheck.framework import combine, make, zip
from kerncheck.framework.declare.pairwise import pairwise_rows
from kerncheck.framework.model.errors import UsageError


def pairs(rows):
    return {pair for row in rows for size in (1, 2) for pair in itertools.combinations(enumerate(row), size)}


def product(sizes, first=0):
    return combine(*(make(f"C{first + index}", range(size)) for index, size in enumerate(sizes)))


sizes = st.lists(st.integers(1, 4), min_size=1, max_size=3)


@given(sizes, sizes, st.sampled_from(["product", "zip", "concat", "filter", "inner filter", "filtered concat"]))
def test_every_pair_of_the_table_still_occurs(left, right, shape):
    first, second = product(left), product(right, 10)
    dataset = {
        "product": lambda: first * second.rename(C10="Other"),
        "zip": lambda: zip(first, make("Z", range(len(first)))) * second,
        "concat": lambda: (first + product(left[::-1])) * second,
        "filter": lambda: (first * second).filter(lambda **row: sum(row.values()) % 3 != 1),
        "filtered concat": lambda: (first * second + first * second).filter(lambda c0: c0 != 1),
        "inner filter": lambda: first.filter(lambda **row: sum(row.values()) != 2) * second,
    }[shape]()
    rows = list(pairwise_rows(dataset))
    assert rows == sorted(set(rows))
    assert pairs(dataset[row] for row in rows) == pairs(dataset)


@pytest.mark.parametrize(("columns", "most"), [(6, 200), (18, 300)])
def test_few_rows_are_enough_and_the_table_is_not_expanded(columns, most):
    dataset = product([10] * columns)
    rows = pairwise_rows(dataset)
    assert len(rows) <= most
    assert len(pairs(dataset[row] for row in rows)) == 10 * columns + 100 * columns * (columns - 1) // 2


def test_too_many_pairs_are_refused():
    with pytest.raises(UsageError, match="at most 1,000,000"):
        pairwise_rows(product([10**5, 10**5]))


@pytest.mark.slow
def test_names_and_ids_are_kept(project):
    project.write('test_case("T", dataset=combine(*(make(c, range(3)) for c in "ABCD")))(lambda **row: expect(True))')
    whole, part, again = (
        project.cli("list", "suite.py", *flag).stdout for flag in ([], ["--pairwise"], ["--pairwise"])
    )
    assert set(part.splitlines()) < set(whole.splitlines())
    assert part == again


def test_a_filter_over_a_concat_is_reduced():
    assert len(pairwise_rows((product([5] * 5) + product([5] * 5)).filter(lambda c0: c0 != 1))) < 100
