import sys

import pytest

from kerncheck.framework.declare.collect import collect
from kerncheck.framework.model.errors import UsageError


def names(*paths):
    catalog = collect(list(map(str, paths)))
    return [catalog.case(case_id).name for case_id in range(len(catalog))]


def case_named(expression):
    return f"test_case({expression})(lambda: expect(True))\n"


def test_names_nest_and_repeats_are_numbered(project):
    path = project.write("""
        def declare():
            test_case("Shared")(lambda: expect(True))

        with test_suite("A"), test_suite("B"):
            test_case("T", DatasetMode.ALL, make("X", [1, 1]) * make("Shape", TensorShape(2, 3)))(lambda x, shape: 0)
        with test_suite("A"):
            declare()
    """)
    assert names(path) == ["A/B/T@X=1:Shape=2,3", "A/B/T@X=1#2:Shape=2,3", "A/Shared"]


def test_ids_do_not_depend_on_the_order_of_paths(project):
    first, second = (project.write(case_named(repr(name)), f"{name}.py") for name in "ab")
    assert names(second, first, project.folder) == ["a", "b"]


def test_files_and_their_neighbours_may_share_names_across_folders(project):
    for folder in "één map", "two":
        project.write(f"NAME = {folder!r}", f"{folder}/helper.py")
        project.write("import helper\n" + case_named("helper.NAME"), f"{folder}/suite.py")
    assert sorted(names(project.folder)) == ["two", "één map"]


def test_a_suite_that_a_neighbour_imports_is_declared_once_and_only_if_selected(project):
    first = project.write("import z\n" + case_named("'a'"), "a.py")
    project.write(case_named("'z'"), "z.py")
    assert names(project.folder) == ["a", "z"]
    assert names(first) == ["a"]


def test_packages_and_awkward_file_names(project):
    project.write("NAME = 'relative'", "package/__init__.py")
    project.write("from . import NAME\n" + case_named("NAME"), "package/suite.py")
    project.write("import copy\n" + case_named("copy.copy('standard')"), "copy.py")
    project.write(case_named("'dotted'"), "v1.2 draft.py")
    project.write("raise SystemExit", "_private.py")
    assert names(project.folder) == ["standard", "relative", "dotted"]


def test_a_case_is_found_by_name_without_expanding_the_product(project):
    path = project.write("""
        rows = make("A", range(10**9)) * make("Q", [QuantizationInfo(1, 2)] * 2) * make("B", range(10**6))
        test_case("T", DatasetMode.ALL, rows)(lambda a, q, b: 0)
    """)
    catalog = collect([str(path)])
    assert catalog.find("T@A=7:Q=Scale:1~Offset:2#2:B=3") == 7 * 2 * 10**6 + 10**6 + 3
    assert catalog.find("T@A=07:Q=Scale:1~Offset:2:B=3") is None


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('test_case("T")(lambda size: 0)', "`size` of the body of T has no column"),
        ('test_case("T")(lambda fixture: 0)', "`fixture` of the body of T has no column"),
        ('test_case("T", DatasetMode.ALL, make("A", 1))(lambda: 0)', "Nothing in T takes the column A"),
        ('test_case("T", DatasetMode.ALL, make("A", []))(lambda a: 0)', "has no rows"),
        ('test_case("T", make("A", 1))', "The mode comes second"),
        ('test_case("T", fixture=Fixture)', "an instance"),
        ('test_case("T", expected_failure=True)', "takes the reason"),
        ('test_case("T")(lambda: (yield))', "would never run"),
        ("test_case(lambda: 0)", "takes a name"),
        ('test_case("T")(lambda: 0); test_case("T")(lambda: 0)', "already declared at suite.py:2"),
        ('zip(make("A", [1, 2]), make("B", 1))', "the lengths differ"),
        (
            'test_case("T", DatasetMode.ALL, zip(make("A", 0).filter(lambda a: a), make("B", 1)))(lambda a, b: 0)',
            "A has 0",
        ),
    ],
)
def test_a_bad_declaration_is_an_error_with_file_and_line(project, source, message):
    with pytest.raises(UsageError, match=f"^suite.py:2: .*{message}"):
        names(project.write(source))


def test_an_annotation_may_name_what_only_a_type_checker_imports(project):
    annotation = "NDArray" if sys.version_info >= (3, 14) else repr("NDArray")
    [result] = project.execute(f"""
        from typing import TYPE_CHECKING
        if TYPE_CHECKING:
            from numpy.typing import NDArray

        @test_case("Annotated", DatasetMode.ALL, make("Values", [np.ones(2)]))
        def _(values: {annotation}) -> None:
            expect(values.all())
    """)
    assert result.status == "SUCCESS"
