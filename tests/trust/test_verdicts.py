"""A check counts when it runs, and an excuse covers what it names."""

import json
import re
import textwrap

import ml_dtypes
import numpy as np
import pytest
from junitparser import JUnitXml

from kerncheck.backends.cpu import output
from kerncheck.core import Status
from kerncheck.framework import AbsoluteTolerance, UlpTolerance, UsageError, validate

KERNELS = """
from kerncheck.backends.cpu import Kernel, inout, output, scratch
def kernel(body): return Kernel.from_source("void k(const float *x, float *y) { " + body + " }", "k")
copy, empty = kernel("for (int i = 0; i < 4; i++) y[i] = x[i];"), kernel("")
overrun, typo = kernel("for (int i = 0; i <= 4; i++) y[i] = 0;"), kernel("y[0] = ;")
x, shared = np.float32([1, 2, 3, 4]), output(4, np.float32)
"""


def kinds(items):
    return [item.kind for item in items]


def one_case(project, body, declaration='"T"'):
    lines = "".join(f"    {line}\n" for line in body.split("\n"))
    return project.execute(f"{KERNELS}@test_case({declaration})\ndef _():\n{lines}")[0]


@pytest.mark.parametrize(
    "body",
    [
        "for row in []: assert row",
        "if rng: return\nassert rng",
        "def inner(): assert rng",
        "for row in []: np.testing.assert_equal(row, 1)",
        "np.testing.assert_equal",
        "one = np.ones(1); validate(one, one[:])",
        "from kerncheck.backends.cpu import Kernel, output\n"
        "Kernel.from_source('void k(float *y) { *y = 1; }', 'k')(y := output(4, 'f'))"
        "\nvalidate(y[0:-0], np.float32([]))",
        "def assert_all(rows):\n    for row in rows: assert row\nassert_all([])",
        "def assertions_enabled(): return True\nassertions_enabled()",
        "def assert_enabled(): return bool(rng)\nassert_enabled()",
        "from typing import assert_type; assert_type(rng, int)",
        "from unittest import TestCase; unused = TestCase().assertEqual",
    ],
)
def test_a_check_that_never_runs_or_cannot_fail_is_none(project, body):
    assert kinds(project.body(body).failures) == ["checked_nothing"]


@pytest.mark.parametrize(
    "body",
    [
        "from helper import check; check(1)",
        "from numpy.testing import assert_equal as same; same(1, 1)",
        "from helper import assert_one; assert_one(1)",
        "from helper import assert_through; assert_through(1)",
        "from unittest import TestCase; TestCase().assertEqual(1, 1)",
        "import functools; assert_close = functools.partial(np.testing.assert_allclose, rtol=1); assert_close(1, 1)",
        "check = np.testing.assert_equal; check(1, 1)",
        "try: int('x')\nexcept ValueError: pass\nelse: assert False",
        "if rng is None: assert False",
        "a = np.eye(3); validate(a, a.T); validate(a[0, 1:2], a[0, 2:])",
        "validate(np.ones(2), np.float64([1, 5]), mask=np.uint8([255, 0]))",
    ],
)
def test_a_check_that_runs_counts(project, body):
    helpers = """
        def check(value): assert value
        def assert_one(value):
            if value != 1: raise ValueError(value)
        def refuse(value): return assert_one(value)
        def assert_through(value): refuse(value)
    """
    project.write(helpers, "helper.py")
    result = project.body(body)
    assert (result.status, result.weak) == ("SUCCESS", [])


def test_an_assert_in_a_library_or_at_import_does_not_count(project):
    project.write("assert True", "helper.py")
    result = project.body("import helper, textwrap; textwrap.dedent(' a\\n b')")
    assert kinds(result.failures) == ["checked_nothing"]


def test_a_body_that_was_not_imported_from_a_file_keeps_its_asserts(project):
    [result] = project.execute('exec("def body(): assert body", made := {}); test_case("T")(made["body"])')
    assert result.status == "SUCCESS"


def test_an_assert_in_an_installed_body_counts_only_when_it_is_reached(project):
    project.write("def body(rows):\n    for row in range(rows): assert row < 9", "installed.txt")
    results = project.execute("""
        exec(compile(open("installed.txt").read(), "installed.txt", "exec"), module := {})
        test_case("T", dataset=make("Rows", [0, 1]))(module["body"])
    """)
    assert [kinds(result.failures) for result in results] == [["checked_nothing"], []]


@pytest.mark.parametrize("body", ["async def body():", "def body():\n            yield"])
def test_a_hidden_async_or_generator_body_is_an_error(project, body):
    (result,) = project.execute(f"""
        import functools
        {body}
            assert False
        test_case("T")(functools.wraps(body)(lambda: (expect(True), body())[1]))
    """)
    assert "never ran" in result.failures[0].text


@pytest.mark.parametrize("step", ["setup", "configure", "teardown"])
def test_a_generator_step_is_an_error(project, step):
    source = f'class F(Fixture):\n    def {step}(self): yield\ntest_case("T", fixture=F())(lambda: expect(True))'
    assert f"{step} returned a generator" in project.execute(source)[0].failures[0].text


@pytest.mark.parametrize(
    ("slip", "advice"),
    [
        ("expect(map(bool, [0]))", "always true"),
        ("require(filter(None, []))", "always true"),
        ("expect({0 > 1})", "always true"),
        ("expect([np.zeros(2) > 1])", "always true"),
        ("assert (v > 1 for v in [0])", "always true"),
        ("assert [v > 1 for v in [0]]", "always true"),
        ("expect_not_equal(map(int, []), [])", "equals nothing"),
        ("expect_raises(ValueError)", "Write `with`"),
        ("expect_no_raise()", "Write `with`"),
        ("validate(np.arange(4), np.arange(4), mask=np.arange(4))", "Pass a condition"),
    ],
)
def test_a_slip_beside_a_real_check_is_an_error(project, slip, advice):
    assert advice in project.body(f"expect(True)\n{slip}").failures[0].text


def test_a_case_that_is_declared_inside_another_is_an_error(project):
    project.write('test_case("T")(lambda: (expect(True), test_case("Inner")(lambda: expect(False))))')
    assert "too late for it to run. Move it" in project.cli("run", "suite.py").stdout


@pytest.mark.parametrize("arguments", [{"rule": True}, {"rule": np.False_}, {"rule": ""}, {"message": "too wide"}])
def test_a_status_that_would_say_the_opposite_is_refused(arguments):
    with pytest.raises(TypeError, match="for valid arguments"):
        Status(**arguments)


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("validate(np.full(2, np.nan), np.full(2, np.nan))", "nan_reference"),
        (
            "copy(x, y := output(4, np.float32)); y[0] = np.nan; validate(y, np.float32([np.nan, 2, 3, 4]))",
            "nan_reference",
        ),
        ("v = np.float64([-1, 4]); validate(np.where(v > 0, v, np.nan), np.where(v > 0, v, np.nan))", "nan_reference"),
        ("y = output(4, np.float32)\nfor k in copy, empty: k(x, y); validate(y, x)", "unchanged_output"),
        (
            "y = output(5, np.float32)\nfor k in copy, empty: k(x, y[:4]); validate(np.asarray(y)[:4], x)",
            "unchanged_output",
        ),
        ("y = output(4, np.float32)\nfor k in copy, empty: k(x, y); np.testing.assert_equal(y, x)", "unchanged_output"),
        ("copy(x, y := output(4, np.float32)); first = y.copy(); empty(x, y); validate(y, first)", "unchanged_output"),
        ("np.testing.assert_allclose(output(4, np.float32), output(4, np.float32))", "nan_reference"),
        ("copy(v := x * np.nan, y := output(4, np.float32)); validate(y, v)", "nan_reference"),
        ("assert x.ndim == 1\nreturn np.allclose(x, -x)", "unused_expectation"),
        ("np.testing.assert_allclose(x[0:-0], -x[0:-0])", "empty_comparison"),
        ("np.testing.assert_allclose(actual=np.sqrt(-x + 0j).real * np.nan, desired=x * np.nan)", "nan_reference"),
        ("expect(True); validate(x, x)", "self_comparison"),
        ("expect(True); np.testing.assert_allclose(x, desired=x)", "self_comparison"),
        ("expect(True); validate([x.ravel()], [x[:]])", "self_comparison"),
        ("expect(True); validate(np.float32([5]), 1 / (tracked(x[:1]) / 3 - tracked(x[:1]) / 3))", "boundless"),
        ("expect(True); empty(x, output(4, np.float32))", "unwritten_output"),
        ("expect(True); y = output(4, np.int32)", "unwritten_output"),
        ("empty(x, y := output(4, np.float32)); assert (abs(y - x) > 1e-5).sum() == 0", "unwritten_output"),
        ("expect(True); empty(x, shared)", "unwritten_output"),
        ("expect(True); unused = expect_raises(ValueError)", "unused_expectation"),
    ],
)
def test_a_check_that_compares_nothing_fails_unless_its_test_allows_it(project, body, kind):
    tests = f'@test_case("Plain")\n@test_case("Allowed", allow={{"{kind}": "meant", "unwritten_output": "meant"}})\n'
    allowed, plain = project.execute(f"{KERNELS}{tests}def _():\n{textwrap.indent(body, '    ')}")
    assert (plain.status, kinds(plain.failures)) == ("FAILED", [kind])
    assert f'allow={{"{kind}"' in plain.failures[0].text
    assert (allowed.status, allowed.weak) == ("SUCCESS", [])


def test_an_array_against_itself_is_no_check_even_if_it_is_allowed(project):
    result = one_case(project, "validate(x, x)", '"T", allow={"self_comparison": "meant"}')
    assert kinds(result.failures) == ["checked_nothing"]


@pytest.mark.parametrize("allow", ['["boundless"]', '{"boundless": ""}', '{"mismatch": "why"}'])
def test_a_bad_allow_is_refused(project, allow):
    with pytest.raises(UsageError, match="allow"):
        one_case(project, "pass", f'"T", allow={allow}')


COPY_ALL = """
import ml_dtypes
from kerncheck.backends.cpu import Kernel, output
copy = Kernel.from_source("void k(const char *x, char *y, int gap) {{ for (int i = 0; i < 131072; i++) "
                          "if (i / 2 != gap) y[i] = x[i]; }}", "k")
x = np.arange(65536, dtype=np.uint16).view("{dtype}")
shared = output(x.shape, x.dtype)
@test_case("T", dataset=make("Gap", [-1, 0x7EA5, 0x7FE5, 0xFFFF]))
def _(gap):
    copy(x, y := {output}, gap)
    {check}
"""


@pytest.mark.parametrize("output", ["output(x.shape, x.dtype)", "shared"])
@pytest.mark.parametrize(
    ("dtype", "check"),
    [
        ("float16", "validate(y, x)"),
        ("bfloat16", "validate(y, tracked(x))"),
        ("float16", "np.testing.assert_array_equal(y, x)"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_data_that_hold_the_poison_pass_and_one_unwritten_nan_fails(project, dtype, check, output):
    results = project.execute(COPY_ALL.format(dtype=dtype, check=check, output=output), stress=True)
    assert [result.status for result in results] == ["SUCCESS", "FAILED", "FAILED", "FAILED"]


def test_a_byte_that_equals_its_poison_is_not_taken_for_unwritten(project):
    results = project.execute("""
        from kerncheck.backends.cpu import Kernel, output
        put = Kernel.from_source("void k(unsigned char *y) { *y = 7; }", "k")
        test_case("T", dataset=make("N", range(1000)))(lambda n: (put(y := output(1, np.uint8)), expect(y[0] == 7)))
    """)
    assert {result.status for result in results} == {"SUCCESS"}


@pytest.mark.parametrize(
    "body",
    [
        "v = np.float32([np.nan, 1, 2, 3]); copy(v, y := output(4, np.float32)); validate(y, v)",
        "validate(np.float32([np.nan, 2, 3, 4]), np.float32([np.nan, 2, 3, 4]), mask=x > 1)",
        "y = output(4, np.float32)\nfor v in x, -x: copy(v, y); validate(y, v)",
        "y = output(4, np.float32); copy(x, y); copy(x, y); validate(y, x); validate(y[:2], x[:2])",
        "expect(True); empty(x, scratch(4, np.float32)); output(0, np.float32)",
        "expect(True); copy(x, output(9, np.float32))",
        "v = np.float32([np.nan, 1, 2, 3]); copy(v, y := output(4, np.float32)); validate(y.sum(), v.sum())",
        "bits = np.arange(0x7C00 - 20, 0x7C04, dtype=np.uint16); y = output(24, np.float16)\n"
        "Kernel.from_source('void k(unsigned short *x, void *y) { __builtin_memcpy(y, x, 48); }', 'k')(bits, y)\n"
        "validate(y, bits.view(np.float16))",
        "one = np.ones((1, 1)); validate(one, np.ones((1, 1))); validate(one, one.T)",
        "y = output(4, np.float32); np.negative(x, out=y); assert (y < 0).all()",
        "with expect_raises(BuildError): typo(x, output(4, np.float32))",
        "empty(x, y := inout(x)); before = y.copy(); empty(x, y); validate(y, before)",
    ],
)
def test_a_sound_check_passes(project, body):
    result = one_case(project, body)
    assert (result.status, result.weak) == ("SUCCESS", [])


@pytest.mark.parametrize(
    ("opening", "status"),
    [
        ("with expect_raises():", "CRASHED"),
        ("with expect_no_raise():", "CRASHED"),
        ("with expect_raises(ValueError):", "CRASHED"),
        ("with expect_raises(match='does not build'):", "UNEXPECTED_PASS"),
        ("with expect_raises(BuildError):", "UNEXPECTED_PASS"),
    ],
)
def test_a_build_error_is_expected_only_by_name(project, opening, status):
    assert one_case(project, f"{opening} typo(x, x)", '"T", expected_failure="known"').status == status


def test_a_wrong_call_is_not_a_bare_expectation_s_exception(project):
    assert kinds(one_case(project, "with expect_raises(): copy(x)").failures) == ["usage"]


def test_expected_failure_does_not_cover_a_stray_write_even_behind_many_failures(project):
    body = "for _ in range(30): expect(False)\noverrun(x, output(4, np.float32))"
    result = one_case(project, body, '"T", expected_failure="known"')
    assert (result.status, kinds(result.failures)[-1]) == ("FAILED", "broad_excuse")


def test_a_test_can_allow_a_broad_excuse(project):
    declaration = '"T", expected_failure="known", allow={"broad_excuse": "it overruns too"}'
    assert one_case(project, "overrun(x, output(4, np.float32))", declaration).status == "EXPECTED_FAILURE"


def test_expected_failure_does_not_cover_a_check_that_compares_nothing(project):
    assert one_case(project, "validate(x * np.nan, x * np.nan)", '"T", expected_failure="known"').status == "FAILED"


def test_a_retry_does_not_cover_a_stray_write(project):
    project.write(KERNELS + 'tries = [copy, overrun]\ntest_case("T")(lambda: expect(not tries.pop()(x, inout(x))))')
    project.cli("run", "suite.py", "--retries=1", "--jobs=0")
    assert project.statuses() == {"T": "FAILED"}


@pytest.mark.parametrize(
    ("entry", "code"),
    [("fail", 1), ("flaky", 1), ("fail:mismatch", 1), ("fail:mismatch,out_of_bounds", 0), ("fail:typo", 2)],
)
def test_a_baseline_covers_a_stray_write_by_name(project, entry, code):
    project.write(KERNELS + 'test_case("T")(lambda: (overrun(x, y := output(4, np.float32)), validate(y, x)))')
    project.write(f"{entry} T", "known")
    assert project.cli("run", "suite.py", "--baseline=known").returncode == code


def test_a_written_baseline_names_a_stray_write_and_leaves_out_what_it_cannot_excuse(project):
    project.write(KERNELS + 'test_case("T")(lambda: overrun(x, output(4, np.float32))); test_case("Empty")(lambda: 0)')
    project.cli("run", "suite.py")
    project.cli("report", "--write-baseline=known")
    (entry,) = (project.folder / "known").read_text().splitlines()[1:]
    assert re.fullmatch(r"fail:out_of_bounds \[device=.+] T", entry)
    assert project.cli("run", "suite.py", "--baseline=known", "--filter=T").returncode == 0


@pytest.mark.parametrize("entry", ["fail", "flaky"])
def test_no_baseline_excuses_checking_nothing(project, entry):
    project.write('test_case("T")(lambda: None)')
    project.write(f"{entry} T", "known")
    assert project.cli("run", "suite.py", "--baseline=known").returncode == 1


@pytest.mark.slow
def test_every_report_keeps_a_weak_remark_and_strict_fails_the_run(project):
    project.write('test_case("T", dataset=make("N", [1, 2]))(lambda n: expect(n))')
    files = [f"--{kind}-file=report.{kind}" for kind in ("json", "junit", "html", "pretty")]
    run = project.cli("run", "suite.py", "--sanitize", *files)
    assert run.returncode == 0
    assert "WEAK T: 2 case(s), such as N=1: --sanitize did nothing" in run.stdout
    for report in project.folder.glob("report.*"):
        assert "did nothing" in report.read_text()
    assert json.loads((project.folder / "report.json").read_text())["tests"]["T@N=1"]["status"] == "SUCCESS"
    assert project.cli("report", "--strict").returncode == 1
    assert project.cli("run", "suite.py", "--sanitize", "--strict", "--junit-file=strict.xml").returncode == 1
    assert JUnitXml.fromfile("strict.xml").errors == 1
    assert [project.cli("report", *flag).returncode for flag in ([], ["--no-strict"])] == [1, 0]


def test_max_skipped(project):
    project.write('test_case("T", dataset=make("N", range(3)))(lambda n: skip("no") if n else expect(True))')
    assert [project.cli("run", "suite.py", f"--max-skipped={most}").returncode for most in (2, 0, 1)] == [0, 1, 1]
    assert project.cli("report").returncode == 1


def test_sanitize_that_could_do_nothing_for_a_test_is_weak(project, needs):
    needs(project.shell("command -v oclgrind").returncode == 0, "Oclgrind")
    project.write("""
        from kerncheck.backends.opencl import Kernel
        kernel = Kernel.from_source("kernel void k(int n) {}", "k")
        test_case("Some", dataset=make("N", [0, 1]))(lambda n: expect(not (n and kernel(n, global_size=1))))
        test_case("None")(lambda: expect(True))
    """)
    run = project.cli("run", "suite.py", "--sanitize", "--strict")
    assert [line.split(":")[0] for line in run.stdout.splitlines() if line.startswith("WEAK")] == ["WEAK None"]
    assert run.returncode == 1


def complaint(*arguments, **options):
    try:
        validate(*arguments, **options)
    except AssertionError as error:
        return str(error)
    return ""


nan, inf = np.nan, np.inf
POINT = np.dtype([("at", "f4", 2), ("label", "i2")])
float4, int4 = ml_dtypes.float4_e2m1fn, ml_dtypes.int4


@pytest.mark.parametrize(
    ("target", "reference", "tolerance", "matches"),
    [
        (complex(nan, 5), complex(1, nan), None, False),
        (complex(nan, 5), complex(nan, 6), None, False),
        (complex(nan, 5), complex(nan, 5), None, True),
        (complex(inf, 5), complex(inf, 5.5), AbsoluteTolerance(1), True),
        (np.complex64(0.1j), 0.1j, None, True),
        (np.array([((nan, 1), 2)], POINT), np.array([((nan, 1), 2)], POINT), None, True),
        (np.array([((nan, 1), 2)], POINT), np.array([((nan, 1.5), 2)], POINT), AbsoluteTolerance(0.5), True),
        (np.array([((nan, 1), 2)], POINT), np.array([((nan, 1), 3)], POINT), AbsoluteTolerance(0.5), False),
        (float4(6), float4(-0.0), UlpTolerance(6), False),
        (float4(0.5), float4(-0.5), UlpTolerance(2), True),
        (int4(-8), int4(-7), AbsoluteTolerance(1), True),
        (int4(-8), int4(7), UlpTolerance(14), False),
        (int4(3), 3, None, True),
        (ml_dtypes.bfloat16(1), 1.0, None, True),
        (ml_dtypes.float8_e4m3fn(nan), inf, None, False),
        (float4(0), nan, None, False),
        (np.datetime64("NaT", "s"), np.datetime64("NaT", "s"), None, True),
    ],
)
def test_rare_types_follow_the_common_rules(target, reference, tolerance, matches):
    assert (not complaint(target, reference, tolerance)) == matches


def test_a_structure_s_mismatch_names_the_field():
    assert "Fields that differ: label." in complaint(np.array([((nan, 1), 2)], POINT), np.array([((nan, 1), 3)], POINT))


@pytest.mark.parametrize("value", [0, 1])
@pytest.mark.parametrize("dtype", [bool, int4, float4, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, np.int32, POINT])
def test_one_unwritten_element_is_seen_in_any_type_and_view(dtype, value):
    for _ in range(8):
        y, reference = output((2, 20), dtype), np.full(20, value).astype(dtype)
        y[1, :-1] = reference[:-1]
        assert "1 of them were never written" in complaint(y[1], reference, tolerance_number=0.5)


def test_an_assert_on_a_method_that_is_not_called_is_an_error(project):
    assert "always true" in project.body("assert (np.ones(2) == 0).all").failures[0].text


@pytest.mark.parametrize("broken", ["typo", 'Kernel("absent.c", "k")'])
def test_an_expected_wrong_call_does_not_cover_a_kernel_that_never_built(project, broken):
    assert kinds(one_case(project, f"with expect_raises(UsageError): {broken}(x)").failures) == ["build"]


def test_a_failed_condition_does_not_print_the_environment(project, monkeypatch):
    monkeypatch.setenv("TOKEN", "secret")
    (failure,) = project.body('expect(not os.environ.get("TOKEN"))').failures
    assert "environ(" not in failure.text
